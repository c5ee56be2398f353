import { HOUR } from "../time.ts";
import { type Comparison, configHash } from "./compare.ts";
import { type Inspection, inspect } from "./decision.ts";
import type { DependencyState, PodEvidence } from "./snapshot.ts";

export interface FirstSight {
  verdict: "FirstSight" | "PossiblyStale" | "Reverted" | "ChangedBeforeFirstSight";
  dependencies: DependencyState[];
}

const YOUNG = HOUR;

/** Strictly before: applying a source and its workload together often puts both in one second. */
function predates(pods: PodEvidence[], { writtenAt }: DependencyState): boolean {
  return writtenAt !== null && pods.some((pod) => pod.starts.some((start) => start < writtenAt));
}

/**
 * Judges the dependencies that have no baseline. They are recorded without a roll, unless a change
 * beat us to a new workload. Each condition on that one roll keeps a fleet from restarting: on
 * install or loss of the key, on late opt-in, and when an owner wipes our labels.
 */
export function firstSight(state: Comparison): FirstSight | Inspection {
  const { unseen, evidence, workload } = state;
  const plain: FirstSight = { verdict: "FirstSight", dependencies: unseen };
  if (unseen.every((dependency) => dependency.writtenAt === null)) return plain;
  if (workload.lastRoll?.configHash === configHash(state)) return plain;

  if (evidence.pods === undefined) return inspect("pods");
  const pods = (evidence.pods ?? []).filter((pod) => pod.current);
  const suspects = unseen.filter((dependency) => predates(pods, dependency));
  if (suspects.length === 0) return plain;

  const writtenAfter = (time: number): DependencyState[] => suspects.filter((d) => (d.writtenAt ?? 0) > time);
  if (writtenAfter(state.keyCreatedAt).length === 0)
    return { verdict: "PossiblyStale", dependencies: suspects };

  if (evidence.lastRollAt === undefined) return inspect("lastRollAt");
  const inTemplate = workload.lastRoll?.at ?? 0;
  const lastRoll = Math.max(inTemplate, state.rolling?.at ?? 0, evidence.lastRollAt ?? 0);
  const young = pods.filter((pod) => state.now - pod.createdAt < YOUNG);
  const due = writtenAfter(Math.max(state.keyCreatedAt, lastRoll)).filter((d) => predates(young, d));
  if (due.length > 0) return { verdict: "ChangedBeforeFirstSight", dependencies: due };

  const undone = !state.rolling && lastRoll > inTemplate && writtenAfter(lastRoll).length === 0;
  return { verdict: undone ? "Reverted" : "PossiblyStale", dependencies: suspects };
}
