import type { DependencyState, PodEvidence } from "./facts.ts";
import { podsOf } from "./questions.ts";
import { changedAt, contentOf, type Situation } from "./situation.ts";
import { strategyOf } from "./strategies/index.ts";

/**
 * Whether the rollout under way will bring the new values by itself. A scheduled pod must be no older
 * than the write, because the kubelet fills volumes before it pulls images.
 */
function willCarry(situation: Situation, owed: DependencyState[], pods: PodEvidence[]): boolean {
  const written = Math.max(...owed.map((each) => changedAt(situation, each) ?? Number.POSITIVE_INFINITY));
  // A release writes its sources first. Pods of an earlier change's rollout can be on either side of the write.
  const earliest = situation.state.rollout.phase === "None" ? written : written + 1;
  return (
    situation.workload.rolloutUnderWay &&
    pods.every((pod) => pod.starts.length === 0 && (!pod.scheduled || pod.createdAt >= earliest))
  );
}

/**
 * Whether pods that were made while the roll waited at a gate have the new values. What was noted at the gate
 * proves that a release came after the content that it names, even within one second.
 */
function carriedWhileGated(situation: Situation, owed: DependencyState[], pods: PodEvidence[]): boolean {
  const { state, workload } = situation;
  const { gate } = state.change;
  if (!gate || workload.blocker) return false;
  const named = gate.content === contentOf(owed);
  const undated = named ? gate.at : Number.POSITIVE_INFINITY;
  const written = Math.max(...owed.map((each) => changedAt(situation, each) ?? undated));
  const released = named && gate.template !== workload.template && written <= gate.at;
  return pods.every(
    (pod) => !pod.scheduled || (released ? pod.createdAt >= written : pod.createdAt > written),
  );
}

/**
 * Whether pods that have the new values, or are about to get them, can stand in for the roll. Without evidence the
 * answer is no: an extra restart is better than a stale pod.
 */
export function canAbsorb(situation: Situation, owed: DependencyState[]): boolean {
  // No rollout replaces the older pods, whereas the roll will.
  if (situation.workload.blocker && strategyOf(situation).removesPods) return false;
  const pods = (podsOf(situation) ?? []).filter((pod) => pod.current);
  return pods.length > 0 && (willCarry(situation, owed, pods) || carriedWhileGated(situation, owed, pods));
}
