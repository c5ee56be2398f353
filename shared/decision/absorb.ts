import { type Comparison, changedAt, contentOf } from "./compare.ts";
import type { DependencyState, PodEvidence } from "./snapshot.ts";

/**
 * Whether the rollout under way will bring the new values by itself. A scheduled pod must be no older
 * than the write, because the kubelet fills volumes before it pulls images. Without evidence the
 * answer is no: an extra restart is better than a stale pod.
 */
export function canAbsorb(state: Comparison, dependencies: DependencyState[], pods: PodEvidence[]): boolean {
  const current = pods.filter((pod) => pod.current);
  const written = Math.max(...dependencies.map((d) => changedAt(state, d) ?? Number.POSITIVE_INFINITY));
  // A release writes its sources first. Pods of an earlier change's rollout can be on either side of the write.
  const earliest = state.rolling && state.pacing ? written + 1 : written;
  return (
    current.length > 0 &&
    current.every((pod) => pod.starts.length === 0 && (!pod.scheduled || pod.createdAt >= earliest))
  );
}

/**
 * Whether pods that were made while the roll waited at a gate have the new values. The `waiting` label
 * proves that a release came after the content that it names, even within one second.
 */
export function carriedWhileWaiting(
  state: Comparison,
  owed: DependencyState[],
  pods: PodEvidence[],
): boolean {
  const { waiting, workload } = state;
  if (!waiting || workload.blocker) return false;
  const named = waiting.content === contentOf(owed);
  const undated = named ? waiting.at : Number.POSITIVE_INFINITY;
  const written = Math.max(...owed.map((dependency) => changedAt(state, dependency) ?? undated));
  const released = named && waiting.template !== workload.template && written <= waiting.at;
  const current = pods.filter((pod) => pod.current);
  return (
    current.length > 0 &&
    current.every((pod) => !pod.scheduled || (released ? pod.createdAt >= written : pod.createdAt > written))
  );
}
