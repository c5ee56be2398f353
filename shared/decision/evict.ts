import type { Rolling } from "../state/causes.ts";
import { wholeSecond } from "../time.ts";
import type { Comparison } from "./compare.ts";
import { type Inspection, inspect } from "./decision.ts";
import type { FollowThrough } from "./follow-through.ts";

/**
 * The next step of a roll by eviction. The pods are its only state, so it goes on after any crash, and
 * instances that race choose the same pod.
 */
export function evictions(state: Comparison, rolling: Rolling): FollowThrough | Inspection {
  const { pacing, evidence, now } = state;
  if (evidence.pods === undefined) return inspect("pods");
  if (!evidence.pods || !pacing) return { verdict: "Stale", rolling };
  const cutoff = wholeSecond(rolling.at);
  const anyOlder = evidence.pods.some((pod) => pod.createdAt <= cutoff);
  if (pacing.strategy !== "evict")
    return anyOlder ? { verdict: "Stale", rolling } : { verdict: "Completed", rolling: undefined };

  const pods = evidence.pods
    .flatMap(({ evictable, createdAt }) => (evictable ? { ...evictable, older: createdAt <= cutoff } : []))
    // A StatefulSet's own order: the highest ordinal first.
    .sort((a, b) => b.name.length - a.name.length || (a.name < b.name ? 1 : -1));
  const going: FollowThrough = { verdict: "Rolling", rolling };
  const unready = pods.filter((pod) => !pod.ready);
  if (pods.length < pacing.desired || unready.some((pod) => !pod.older)) return going;
  if (!anyOlder) return { verdict: "Completed", rolling: undefined };

  // A replacement made within the roll's own second would count as older.
  if (wholeSecond(now) <= cutoff || pacing.frozen) return going;
  const pod =
    unready[0] ?? (pacing.available >= pacing.desired ? pods.find((each) => each.older) : undefined);
  if (!pod) return going;
  if (evidence.namespace === undefined) return inspect("namespace");
  return evidence.namespace?.frozen
    ? going
    : { ...going, step: { action: "evict", reason: "Evicting", pod: { name: pod.name, uid: pod.uid } } };
}
