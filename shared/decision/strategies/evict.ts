import type { Rollout } from "../../record/state.ts";
import { SECOND, wholeSecond } from "../../time.ts";
import { CRON_JOB, KNATIVE_SERVICE } from "../../workloads/kinds.ts";
import { causesOf, timelineOf } from "../facts.ts";
import { freeze } from "../gates/freeze.ts";
import type { PodEvidence } from "../inputs.ts";
import { newPodsOf, troubleOf } from "../pod-health.ts";
import { podHas, podTag } from "../proof.ts";
import { podsOf } from "../questions.ts";
import { pausedBy, RESTARTS, type Strategy } from "./strategy.ts";

/** A record names no more pods than this. */
const MOST_SKIPPED = 200;

/** A later roll takes over what is left of a forced one. */
const forcedAtOf = (open: Rollout): number | undefined => (open.phase === "None" ? undefined : open.forcedAt);

const isForcedOut = ({ createdAt, spared }: PodEvidence, forcedAt: number | undefined): boolean =>
  forcedAt !== undefined && createdAt <= wholeSecond(forcedAt) && !spared;

/**
 * Leaves the template alone, and evicts the older pods one at a time. It keeps no count of its progress, so it goes on
 * after any crash, and instances that race choose the same pod.
 */
export const evict: Strategy<"evict", "Evicting"> = {
  name: "evict",
  fits: (kind) => kind !== CRON_JOB && kind !== KNATIVE_SERVICE,
  words: RESTARTS,
  reasons: { Evicting: { words: "evicting the pod § after the change to …" } },
  actsOnPods: true,
  unseenByController: true,
  picks(facts) {
    const forcedAt = facts.forced ? facts.now : forcedAtOf(facts.state.rollout);
    const hasAll = (pod: PodEvidence): boolean =>
      facts.tracked.every((each) => podHas(pod, each, timelineOf(facts, each), facts.now) === "present");
    // The account of node copies relies on it that a pod which stops first does stop.
    const pods = facts.workload.stopsFirst ? [] : (podsOf(facts) ?? []);
    const skipped = pods.filter((pod) => pod.ready && !isForcedOut(pod, forcedAt) && hasAll(pod));
    return {
      ...(forcedAt && { forcedAt }),
      ...(facts.forced && freeze.check(facts, facts.tracked) && { passesFreeze: true }),
      ...(skipped.length > 0 && { skipped: skipped.slice(0, MOST_SKIPPED).map(podTag) }),
    };
  },
  insistsOn: (pod, open) => isForcedOut(pod, forcedAtOf(open)),
  start: ({ now }) => ({ due: wholeSecond(now) + SECOND }),
  advance(facts, open) {
    const { pacing, now, state } = facts;
    const all = podsOf(facts);
    if (!all) return { phase: "Stale" };
    const cutoff = wholeSecond(open.at);
    // The pods that an operator makes can each have sources of their own.
    const reads = ({ uses }: PodEvidence): boolean =>
      open.causes.length === 0 ||
      open.causes.some((source) => source in uses) ||
      causesOf(facts, open).some(({ declared }) => declared);
    const isOlder = (pod: PodEvidence): boolean =>
      isForcedOut(pod, open.forcedAt) ||
      (pod.createdAt <= cutoff && reads(pod) && !open.skipped?.includes(podTag(pod)));
    const anyOlder = all.some(isOlder);
    if (pacing.strategy !== evict.name) return { phase: anyOlder ? "Stale" : "None" };

    const pods = all
      .map((pod) => ({ ...pod, older: isOlder(pod) && !pod.spared }))
      // A StatefulSet's own order: the highest ordinal first.
      .sort((a, b) => b.name.length - a.name.length || (a.name < b.name ? 1 : -1));
    const unready = pods.filter((pod) => !pod.ready);
    if (pods.length < pacing.desired || unready.some((pod) => !pod.older)) return { phase: "Running" };
    // Pods that do not read the changed sources stay. `nextProof` judges what they have.
    if (!pods.some(({ older }) => older)) return { phase: "None" };

    const pod =
      unready[0] ?? (pacing.available >= pacing.desired ? pods.find((each) => each.older) : undefined);
    // A replacement made within the roll's own second would count as older.
    if (!pod || wholeSecond(now) <= cutoff) return { phase: "Running" };
    const frozen = !open.passesFreeze && freeze.check(facts, causesOf(facts, open));
    if (frozen) return { phase: "Running", ...pausedBy(frozen) };
    const { crashing } = troubleOf(facts, newPodsOf(facts, open, false));
    if (crashing > state.health.before.crashing) return { phase: "Running" };
    const effect = { type: "EvictPod", pod: { name: pod.name, uid: pod.uid } } as const;
    return {
      phase: "Running",
      next: { action: "evict", reason: "Evicting", effect, on: pod.name, due: now + SECOND },
    };
  },
};
