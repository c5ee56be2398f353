import { CAUSE, CONFIG_HASH, ROLLED_AT } from "../../names.ts";
import type { OpenRollout } from "../../state/state.ts";
import { wholeSecond } from "../../time.ts";
import { CRON_JOB } from "../../workloads/kinds.ts";
import type { PodEvidence } from "../facts.ts";
import { podsOf } from "../questions.ts";
import { configHash, type Situation } from "../situation.ts";
import { RESTARTS, type Strategy } from "./strategy.ts";

/** The marker of somebody else's rollout that carries the change. It is followed like one of ours. */
export const ABSORB = "absorb";

function startedBy(pod: PodEvidence, time: number): boolean {
  return pod.starts.some((start) => start <= time);
}

/** Whether an earlier template was put back. A newer release is no undo, since it replaces the older pods as well. */
export function isUndone(situation: Situation, { by, at, template }: OpenRollout): boolean {
  const { workload } = situation;
  if (by === ABSORB ? workload.template === template : workload.lastRoll?.at === at) return false;
  const olderPodIsCurrent = podsOf(situation)?.some((pod) => pod.current && startedBy(pod, at));
  return olderPodIsCurrent || workload.template === template;
}

/** Changes the pod template's annotations, and leaves the rest to the workload's controller. */
export const rollout: Strategy<"rollout", never> = {
  name: "rollout",
  marker: "roll",
  fits: (kind) => kind !== CRON_JOB,
  words: RESTARTS,
  reasons: {},
  start(situation, sources) {
    const annotations = {
      [CONFIG_HASH]: configHash(situation),
      [CAUSE]: sources.join(", ") || "reroll sync --force",
      [ROLLED_AT]: new Date(situation.now).toISOString(),
    };
    return { patch: { type: "PatchWorkload", annotations } };
  },
  advance(situation, open) {
    const { workload, state } = situation;
    if (open.phase === "Reverted") {
      // A pod of the roll's own second may be older or newer. The doubt must not end a halt.
      const cutoff = state.slot.phase === "None" ? wholeSecond(open.at) - 1 : open.at;
      return { phase: podsOf(situation)?.some((pod) => startedBy(pod, cutoff)) ? "Reverted" : "None" };
    }
    if (open.by !== ABSORB && isUndone(situation, open)) return { phase: "Reverted" };
    // These controllers count a pod as updated although it has not restarted.
    const restartsNothing = workload.blocker === "InPlace" || workload.blocker === "NoTrigger";
    if (restartsNothing && (podsOf(situation)?.some((pod) => startedBy(pod, open.at)) ?? true))
      return { phase: "Stale" };
    if (!workload.olderPods) return { phase: "None" };
    return { phase: workload.blocker ? "Stale" : "Running" };
  },
};
