import type { Rolling } from "../state/causes.ts";
import { ROLLOUT } from "../names.ts";
import { SECOND, wholeSecond } from "../time.ts";
import type { Comparison } from "./compare.ts";
import { type Inspection, inspect } from "./decision.ts";
import { evictions } from "./evict.ts";
import type { PodEvidence } from "./snapshot.ts";

export interface FollowThrough {
  verdict: "Rolling" | "Stale" | "Completed" | "Reverted" | "StillReverted" | "AbsorbUndone";
  /** The marker to leave on the workload. */
  rolling: Rolling | undefined;
  /** What there is to do for it to go on. */
  step?:
    | { action: "evict"; reason: "Evicting"; pod: { name: string; uid: string } }
    | { action: "evict"; reason: "Restarting"; restartAt: number }
    | { action: "record"; reason: "JobStarted"; job: string };
}

function startedBy(pod: PodEvidence, time: number): boolean {
  return pod.starts.some((start) => start <= time);
}

/** Argo restarts the pods that are older than this, and keeps whole seconds. */
export function restartTime(at: number): number {
  return wholeSecond(at) + SECOND;
}

/** Where the baselines are on another object than the Rollout, `restartAt` takes a write of its own. */
function restart({ workload, signposts }: Comparison, rolling: Rolling): FollowThrough {
  const restartAt = restartTime(rolling.at);
  if ((workload.restartAt ?? 0) >= restartAt)
    return workload.olderPods
      ? { verdict: "Rolling", rolling }
      : { verdict: "Completed", rolling: undefined };
  if (signposts?.[ROLLOUT])
    return { verdict: "Rolling", rolling, step: { action: "evict", reason: "Restarting", restartAt } };
  return { verdict: "Reverted", rolling: { ...rolling, after: "revert" } };
}

/** The Job is named after the roll, so that racing instances and retries make the same one. */
function job({ workload, pacing }: Comparison, rolling: Rolling): FollowThrough {
  if (pacing?.strategy !== "run-job") return { verdict: "Completed", rolling: undefined };
  if (workload.blocker === "Suspended") return { verdict: "Rolling", rolling };
  return {
    verdict: "Completed",
    rolling: undefined,
    step: { action: "record", reason: "JobStarted", job: rolling.at.toString(36) },
  };
}

/** How the rollout that a roll or an absorb relies on is doing. */
export function followThrough(state: Comparison, rolling: Rolling): FollowThrough | Inspection {
  if (rolling.after === "evict") return evictions(state, rolling);
  if (rolling.after === "restart") return restart(state, rolling);
  if (rolling.after === "job") return job(state, rolling);
  const { workload, evidence } = state;
  const intact =
    rolling.after === "absorb"
      ? workload.template === rolling.template
      : workload.lastRoll?.at === rolling.at;

  if (!intact || rolling.after === "revert") {
    if (evidence.pods === undefined) return inspect("pods");
    const pods = evidence.pods ?? [];
    if (rolling.after === "revert") {
      // A pod of the roll's own second may be older or newer. The doubt must not end a halt.
      const cutoff = state.flight ? rolling.at : wholeSecond(rolling.at) - 1;
      const remain = pods.some((pod) => startedBy(pod, cutoff));
      return remain ? { verdict: "StillReverted", rolling } : { verdict: "Completed", rolling: undefined };
    }
    // A newer release replaces the older pods as well. Only a template that was put back keeps them.
    const putBack = pods.some((pod) => pod.current && startedBy(pod, rolling.at));
    if (rolling.after === "absorb" && putBack) return { verdict: "AbsorbUndone", rolling };
    if (rolling.after === "roll" && (putBack || workload.template === rolling.template)) {
      return { verdict: "Reverted", rolling: { ...rolling, after: "revert" } };
    }
  }

  // These controllers count a pod as updated although it has not restarted.
  if (workload.blocker === "InPlace" || workload.blocker === "NoTrigger") {
    if (evidence.pods === undefined) return inspect("pods");
    if (evidence.pods?.some((pod) => startedBy(pod, rolling.at)) ?? true)
      return { verdict: "Stale", rolling };
  }
  if (!workload.olderPods) return { verdict: "Completed", rolling: undefined };
  return { verdict: workload.blocker ? "Stale" : "Rolling", rolling };
}
