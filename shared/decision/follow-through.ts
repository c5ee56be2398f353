import type { Rolling } from "../labels/markers.ts";
import { wholeSecond } from "../time.ts";
import type { Comparison } from "./compare.ts";
import { type Inspection, inspect } from "./decision.ts";
import { evictions } from "./evict.ts";
import type { PodEvidence } from "./snapshot.ts";

export interface FollowThrough {
  verdict: "Rolling" | "Stale" | "Completed" | "Reverted" | "StillReverted" | "AbsorbUndone";
  /** The marker to leave on the workload. */
  rolling: Rolling | undefined;
  /** The pod whose turn it is. */
  evict?: { name: string; uid: string };
}

function startedBy(pod: PodEvidence, time: number): boolean {
  return pod.starts.some((start) => start <= time);
}

/** How the rollout that a roll or an absorb relies on is doing. */
export function followThrough(state: Comparison, rolling: Rolling): FollowThrough | Inspection {
  if (rolling.after === "evict") return evictions(state, rolling);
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

  if (!workload.olderPods) return { verdict: "Completed", rolling: undefined };
  return { verdict: workload.blocker ? "Stale" : "Rolling", rolling };
}
