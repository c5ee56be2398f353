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
export { consumedEntries, type Dependency, missingParts, selectionOf } from "./sources/dependency.ts";
export { dependenciesOf, type OptIn } from "./policy/policy.ts";
export { basisOf, digestOf } from "./sources/digest.ts";
export { BUNDLE_CHANGED, type RerollEvent, SOURCE_CHANGED, SWEEP, WORKLOAD_CHANGED } from "./reconcile/event.ts";
export { ApiError } from "./kube/api-error.ts";
export { indexLabel } from "./state/index-labels.ts";
export { specHash } from "./bundles/intent.ts";
export {
  InvalidObjectError,
  type KubernetesObject,
  type ObjectClient,
  UnknownKindError,
} from "./bundles/object-client.ts";
export {
  type Applied,
  type ApplyOptions,
  type ApplyResult,
  applyOwned,
  type DeleteOutcome,
  deleteOwned,
} from "./bundles/owned.ts";
export type { SourceEntry, SourceRef } from "./sources/source.ts";
