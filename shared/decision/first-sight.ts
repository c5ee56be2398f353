import { HOUR } from "../time.ts";
import type { Facts } from "./facts.ts";
import type { DependencyFacts, PodEvidence } from "./inputs.ts";
import { allPods, hasOf } from "./pods.ts";
import { isInDoubt } from "./proof.ts";
import { podsOf } from "./questions.ts";

export interface FirstSight {
  reason: "FirstSight" | "PossiblyStale" | "ChangedBeforeFirstSight";
  dependencies: DependencyFacts[];
}

const YOUNG = HOUR;

/** Strictly before: applying a source and its workload together often puts both in one second. */
function predates(pods: PodEvidence[], { writtenAt }: DependencyFacts): boolean {
  return writtenAt !== null && pods.some((pod) => pod.starts.some((start) => start < writtenAt));
}

/**
 * Judges the dependencies that have no baseline. They are recorded without a roll, unless a change
 * beat us to a new workload. Each condition on that one roll keeps a fleet from restarting: on
 * install or loss of the key, on late opt-in, and when a record is lost.
 */
export function firstSight(facts: Facts): FirstSight | undefined {
  const { unseen, workload, keyCreatedAt, now, state } = facts;
  if (unseen.length === 0) return undefined;
  const plain: FirstSight = { reason: "FirstSight", dependencies: unseen };
  const suspects = unseen.filter((each) => allPods(facts).some((pod) => isInDoubt(hasOf(facts, pod, each))));
  if (suspects.length === 0) return plain;

  const writtenAfter = (time: number): DependencyFacts[] => suspects.filter((d) => (d.writtenAt ?? 0) > time);
  if (workload.optedInLate || writtenAfter(keyCreatedAt).length === 0)
    return { reason: "PossiblyStale", dependencies: suspects };

  const inTemplate = workload.lastRoll?.at ?? 0;
  const inState = state.rollout.phase === "None" ? 0 : state.rollout.at;
  const lastRoll = Math.max(inTemplate, inState, state.lastRollAt);
  const young = (podsOf(facts) ?? []).filter((pod) => pod.current && now - pod.createdAt < YOUNG);
  const due = writtenAfter(Math.max(keyCreatedAt, lastRoll)).filter((d) => !d.pin && predates(young, d));
  return due.length > 0
    ? { reason: "ChangedBeforeFirstSight", dependencies: due }
    : { reason: "PossiblyStale", dependencies: suspects };
}
