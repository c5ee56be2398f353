/** The pure core: what a workload consumes, its digests, and the decision. Beside it, the loop behind Bundles. */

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
export { BUNDLE_CHANGED, type RerollEvent, SOURCE_CHANGED, SWEEP, WORKLOAD_CHANGED } from "./events/types.ts";
export { ApiError } from "./kube/api-error.ts";
export { indexLabel } from "./labels/baseline.ts";
export { specHash } from "./owned/intent.ts";
export {
  InvalidObjectError,
  type KubernetesObject,
  type ObjectClient,
  UnknownKindError,
} from "./owned/object-client.ts";
export {
  type Applied,
  type ApplyOptions,
  type ApplyResult,
  applyOwned,
  type DeleteOutcome,
  deleteOwned,
} from "./owned/owned.ts";
export type { SourceEntry, SourceRef } from "./sources/source.ts";
