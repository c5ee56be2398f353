import type { StringMap } from "../../kube/metadata.ts";
import { BY_FORCE, CAUSE, CONFIG_HASH, ROLLED_AT } from "../../names.ts";
import type { Freeze } from "../../policy/freeze.ts";
import type { OpenRollout } from "../../record/state.ts";
import { ABSORB, needsFix } from "../../record/state.ts";
import { SECOND, wholeSecond } from "../../time.ts";
import { CRON_JOB } from "../../workloads/kinds.ts";
import { causesOf, configHash, type Facts } from "../facts.ts";
import { freeze } from "../gates/freeze.ts";
import type { PodEvidence, PodHealth } from "../inputs.ts";
import { healthOf, isCrashing, isWorse, newPodsOf } from "../pod-health.ts";
import { podsOf } from "../questions.ts";
import { newlyRolledBack, rolledBack } from "../rollback.ts";
import { type Advance, pausedBy, RESTARTS, type Strategy } from "./strategy.ts";

function startedBy(pod: PodEvidence, time: number): boolean {
  return pod.starts.some((start) => start <= time);
}

/** Whether an earlier template was put back. A newer release is no undo, since it replaces the older pods as well. */
function isUndone(facts: Facts, { at, template }: OpenRollout): boolean {
  const { workload } = facts;
  if (workload.lastRoll?.at === at) return false;
  const olderPodIsCurrent = podsOf(facts)?.some((pod) => pod.current && startedBy(pod, at));
  return olderPodIsCurrent || workload.template === template;
}

/** How long an older pod may be unready, as while it starts, before it counts as stuck. */
const PATIENCE = 30 * SECOND;

/**
 * A StatefulSet replaces no pod while one is not ready, not even that one. So a pod that a bad value has broken keeps
 * the fix out. The controller waits at the lowest ordinal.
 */
function stuckPod(facts: Facts, { at }: OpenRollout, undone: boolean): PodHealth | undefined {
  const { state, now } = facts;
  const [first] = healthOf(facts)
    .filter((pod) => pod.state !== "ready" || (!pod.current && isCrashing(facts, pod)))
    .sort((a, b) => a.name.length - b.name.length || (a.name < b.name ? -1 : 1));
  if (!first || first.current || first.state === "terminating") return undefined;
  if (undone) return first;
  // Where the new value breaks pods too, an older one that it has reached is no better off for being replaced.
  if (first.createdAt > at || isWorse(facts, newPodsOf(facts, { at }, true))) return undefined;
  if (isCrashing(facts, first)) return first;
  // No roll of ours broke a pod that was unready before it, and that pod may be recovering.
  const { broken, crashing } = state.health.before;
  if (first.state === "unready" && broken > crashing) return undefined;
  return (first.since <= at && now >= first.since + PATIENCE) || needsFix(state) ? first : undefined;
}

function unblock(
  facts: Facts<Freeze>,
  open: OpenRollout,
  phase: "Running" | "Reverted",
): Advance<"Unblocking"> {
  const { ordered, olderPods, blocker } = facts.workload;
  const stuck = ordered && olderPods && !blocker && stuckPod(facts, open, phase === "Reverted");
  if (!stuck) return { phase };
  const { name, uid } = stuck;
  const frozen = freeze.check(facts, causesOf(facts, open));
  if (frozen) return { phase, blockedBy: name, ...pausedBy(frozen) };
  const effect = { type: "DeletePod", pod: { name, uid } } as const;
  return { phase, blockedBy: name, next: { action: "evict", reason: "Unblocking", effect, on: name } };
}

export function rollAnnotations(facts: Facts, cause: string): StringMap {
  return { [CONFIG_HASH]: configHash(facts), [CAUSE]: cause, [ROLLED_AT]: new Date(facts.now).toISOString() };
}

/** Changes the pod template's annotations, and leaves the rest to the workload's controller. */
export const rollout: Strategy<"rollout", "Unblocking"> = {
  name: "rollout",
  makesRevision: true,
  fits: (kind) => kind !== CRON_JOB,
  words: RESTARTS,
  reasons: { Unblocking: { words: "the older pod § is not ready, and so blocks the rollout for …" } },
  start(facts, sources) {
    // The pin function, and a record that is behind, have only this to tell them that the roll was forced.
    const annotations = rollAnnotations(facts, (facts.forced ? [...sources, BY_FORCE] : sources).join(", "));
    const { pins, lastRoll } = facts.workload;
    return {
      effects: [
        ...(pins && !lastRoll ? [{ type: "MarkRoll" } as const] : []),
        { type: "PatchTemplate", annotations },
      ],
    };
  },
  advance(facts, open) {
    const { workload, state } = facts;
    // A roll for one source leaves the older values of another as they are.
    if ((open.phase === "Reverted" ? rolledBack : newlyRolledBack)(facts).length > 0)
      return unblock(facts, open, "Reverted");
    if (open.phase === "Reverted") {
      // With pins, the rollback lasts until a later revision has the present values.
      const pins = causesOf(facts, open).map(({ pin }) => pin);
      if (workload.pins && workload.olderPods)
        return { phase: pins.includes("present") ? "Running" : "Reverted" };
      if (pins.includes("unknown")) return { phase: "Reverted" };
      if (pins.length > 0 && pins.every((pin) => pin === "present")) return { phase: "None" };
      // A pod of the roll's own second may be older or newer. The doubt must not end a halt.
      const cutoff = state.slot.phase === "None" ? wholeSecond(open.at) - 1 : open.at;
      return { phase: podsOf(facts)?.some((pod) => startedBy(pod, cutoff)) ? "Reverted" : "None" };
    }
    if (open.by !== ABSORB && isUndone(facts, open)) return { phase: "Reverted" };
    // These controllers count a pod as updated although it has not restarted.
    const restartsNothing = workload.blocker === "InPlace" || workload.blocker === "NoTrigger";
    if (restartsNothing && (podsOf(facts)?.some((pod) => startedBy(pod, open.at)) ?? true))
      return { phase: "Stale" };
    if (!workload.olderPods) return { phase: "None" };
    if (workload.blocker) return { phase: "Stale" };
    return unblock(facts, open, "Running");
  },
};
