import { type Comparison, changedAt } from "./compare.ts";
import type { DependencyState, PodEvidence } from "./snapshot.ts";

/**
 * Whether the rollout under way will bring the new values by itself. A scheduled pod must be no older
 * than the write, because the kubelet fills volumes before it pulls images. Without evidence the
 * answer is no: an extra restart is better than a stale pod.
 */
export function canAbsorb(state: Comparison, dependencies: DependencyState[], pods: PodEvidence[]): boolean {
  const current = pods.filter((pod) => pod.current);
  const written = Math.max(...dependencies.map((d) => changedAt(state, d) ?? Number.POSITIVE_INFINITY));
  return (
    current.length > 0 &&
    current.every((pod) => pod.starts.length === 0 && (!pod.scheduled || pod.createdAt >= written))
  );
}
