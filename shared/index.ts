/** The pure core: what a workload consumes, its digests, and the decision. Nothing here does I/O. */

export { decide } from "./decision/decide.ts";
export type { Decision, Inspection } from "./decision/decision.ts";
export type {
  DependencyState,
  Evidence,
  Pacing,
  PacingEvidence,
  PodEvidence,
  Snapshot,
  WorkloadState,
} from "./decision/snapshot.ts";
export { consumedEntries, type Dependency, missingParts, selectionOf } from "./dependencies/dependency.ts";
export { dependenciesOf, type OptIn } from "./dependencies/policy.ts";
export { basisOf, digestOf } from "./digest/digest.ts";
export { type RerollEvent, SOURCE_CHANGED, SWEEP, WORKLOAD_CHANGED } from "./events/types.ts";
export { indexLabel } from "./labels/baseline.ts";
export type { SourceEntry, SourceRef } from "./sources/source.ts";
