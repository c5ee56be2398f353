import type { StringMap } from "../kube/metadata.ts";
import type { GateReason } from "../labels/pacing.ts";
import type { Pool } from "./snapshot.ts";

export type SkipReason =
  | "Unchanged"
  | "NotEnabled"
  | "OutOfScope"
  | "Owned"
  | "Deleting"
  | "NamespaceUnreadable"
  | "NewerFormat"
  | "AdmissionAltersTemplate"
  | "BackingOff"
  | "Rolling"
  | "Stale"
  | "StillReverted"
  | "StillFailed"
  | "Cached";

export type RecordReason =
  | "FirstSight"
  | "PossiblyStale"
  | "Absorbed"
  | "ChangedBack"
  | "Resumed"
  | "Completed"
  | "Reverted"
  | "Failed"
  | "Overdue"
  | "Reindexed"
  | "Cached"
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
    /** First start the Job with this suffix. */
    | { action: "record"; reason: "JobStarted"; job: string }
    | { action: "hold"; reason: "Missing" }
    /** Look again at `until`. Without it, the next event or sweep will. */
    | { action: "wait"; reason: "Settling" | "Deferred"; until: number | null }
    /**
     * A gate is closed. `on` says what it waits for, `until` when time will open it, and `recheckAt`
     * when the sources will have settled.
     */
    | { action: "wait"; reason: GateReason; until: number | null; on?: string; recheckAt?: number }
    /** Take a slot in each of `pools` first. Only the strategy `rollout` sets annotations. */
    | { action: "roll"; reason: RollReason; annotations: StringMap; pools?: Pool[]; restartAt?: number }
    /** Set `spec.restartAt` on the Rollout that runs this template. */
    | { action: "evict"; reason: "Restarting"; restartAt: number }
    | { action: "evict"; reason: "Evicting"; pod: { name: string; uid: string } }
  );

type PlainEvidence = "pods" | "lastRollAt" | "relabels" | "namespace";

type Question =
  | { evidence: PlainEvidence }
  | { evidence: "queues" | "upstreams" | "holders"; sources: string[] }
  | { evidence: "fullPool"; pools: Pool[] }
  | { evidence: "admissionAltersTemplate"; labels: StringMap };

/** No decision yet: add this evidence to the snapshot and ask again. */
export type Inspection = { action: "inspect"; reason: "NeedsEvidence" } & Question;

export function inspect(question: PlainEvidence | Question): Inspection {
  const asked = typeof question === "string" ? { evidence: question } : question;
  return { action: "inspect", reason: "NeedsEvidence", ...asked };
}

export function isInspection(value: object | undefined): value is Inspection {
  return value !== undefined && "evidence" in value;
}
