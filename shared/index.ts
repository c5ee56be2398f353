/** The pure core: what a workload consumes, its digests, and the decision. Beside it, the loop behind Bundles. */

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
export { type Decision, decide, type Inspection } from "./decision/decide.ts";
export type { DependencyState, PodEvidence, WorkloadState } from "./decision/facts.ts";
export type {
  Evidence,
  Pacing,
  PacingEvidence,
  Snapshot,
} from "./decision/snapshot.ts";
export { ApiError } from "./kube/api-error.ts";
export { dependenciesOf, type OptIn } from "./policy/policy.ts";
export {
  BUNDLE_CHANGED,
  type RerollEvent,
  SOURCE_CHANGED,
  SWEEP,
  WORKLOAD_CHANGED,
} from "./reconcile/event.ts";
export { consumedEntries, type Dependency, missingParts, selectionOf } from "./sources/dependency.ts";
export { basisOf, digestOf } from "./sources/digest.ts";
export type { SourceEntry, SourceRef } from "./sources/source.ts";
export { indexLabel } from "./state/index-labels.ts";
