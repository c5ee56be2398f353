import { HOUR } from "../time.ts";
import type { DependencyState, PodEvidence } from "./facts.ts";
import { ask, podsOf } from "./questions.ts";
import { configHash, type Situation } from "./situation.ts";

export interface FirstSight {
  reason: "FirstSight" | "PossiblyStale" | "Reverted" | "ChangedBeforeFirstSight";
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
export function firstSight(situation: Situation): FirstSight | undefined {
  const { unseen, workload, keyCreatedAt, now, state } = situation;
  if (unseen.length === 0) return undefined;
  const plain: FirstSight = { reason: "FirstSight", dependencies: unseen };
  if (unseen.every((dependency) => dependency.writtenAt === null)) return plain;
  if (workload.lastRoll?.configHash === configHash(situation)) return plain;

  const pods = (podsOf(situation) ?? []).filter((pod) => pod.current);
  const suspects = unseen.filter((dependency) => !dependency.pin && predates(pods, dependency));
  if (suspects.length === 0) return plain;

  const writtenAfter = (time: number): DependencyState[] => suspects.filter((d) => (d.writtenAt ?? 0) > time);
  if (workload.optedInLate || writtenAfter(keyCreatedAt).length === 0)
    return { reason: "PossiblyStale", dependencies: suspects };

  const inTemplate = workload.lastRoll?.at ?? 0;
  const inState = state.rollout.phase === "None" ? 0 : state.rollout.at;
  const lastRoll = Math.max(inTemplate, inState, ask(situation, { evidence: "lastRollAt" }) ?? 0);
  const young = pods.filter((pod) => now - pod.createdAt < YOUNG);
  const due = writtenAfter(Math.max(keyCreatedAt, lastRoll)).filter((d) => predates(young, d));
  if (due.length > 0) return { reason: "ChangedBeforeFirstSight", dependencies: due };

  const undone =
    state.rollout.phase === "None" && lastRoll > inTemplate && writtenAfter(lastRoll).length === 0;
  return { reason: undone ? "Reverted" : "PossiblyStale", dependencies: suspects };
}
