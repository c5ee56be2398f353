import type { StringMap } from "../kube/metadata.ts";
import type { Evidence } from "./snapshot.ts";

export type SkipReason =
  | "Unchanged"
  | "NotEnabled"
  | "Owned"
  | "Deleting"
  | "NamespaceUnreadable"
  | "NewerFormat"
  | "AdmissionAltersTemplate"
  | "BackingOff"
  | "Rolling"
  | "Stale"
  | "StillReverted";

export type RecordReason =
  | "FirstSight"
  | "PossiblyStale"
  | "Absorbed"
  | "ChangedBack"
  | "Resumed"
  | "Completed"
  | "Reverted"
  | "Reindexed"
  | "OptedOut";

export type RollReason =
  "Changed" | "ChangedBeforeFirstSight" | "WasPending" | "StartedInBetween" | "AbsorbUndone" | "Forced";

interface Base {
  /** The sources that it is about, such as `secret/db`. For a hold, what is missing. */
  sources: string[];
  /** The state labels that the workload should have. Where it has them already, nothing is written. */
  labels: StringMap;
}

/** What to do with one workload. docs/reference.md lists the reasons. */
export type Decision = Base &
  (
    | { action: "skip"; reason: SkipReason }
    | { action: "record"; reason: RecordReason }
    | { action: "hold"; reason: "Missing" }
    /** Look again at `until`. Without it, the next event or sweep will. */
    | { action: "wait"; reason: "Settling" | "Deferred"; until: number | null }
    | { action: "roll"; reason: RollReason; annotations: StringMap }
  );

/** No decision yet: add this evidence to the snapshot and ask again. */
export type Inspection =
  | {
      action: "inspect";
      reason: "NeedsEvidence";
      evidence: Exclude<keyof Evidence, "admissionAltersTemplate">;
    }
  | { action: "inspect"; reason: "NeedsEvidence"; evidence: "admissionAltersTemplate"; labels: StringMap };

export function inspect(evidence: Exclude<keyof Evidence, "admissionAltersTemplate">): Inspection {
  return { action: "inspect", reason: "NeedsEvidence", evidence };
}

export function isInspection(value: object | undefined): value is Inspection {
  return value !== undefined && "evidence" in value;
}
