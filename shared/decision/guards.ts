import { isIndexLabel } from "../state/index-labels.ts";
import { sameLabels } from "../state/ownership.ts";
import { MINUTE, SECOND } from "../time.ts";
import { type Decision, type Inspection, inspect, type SkipReason } from "./decision.ts";
import type { Evidence, Snapshot } from "./snapshot.ts";

const FREE_RELABELS = 5;
const FIRST_DELAY = 30 * SECOND;
const LONGEST_DELAY = 5 * MINUTE;
const FORGET_AFTER = 15 * MINUTE;

export function skip({ workload }: Snapshot, reason: SkipReason, sources: string[] = []): Decision {
  return { action: "skip", reason, sources, labels: workload.labels };
}

/** Whether a decision writes to the workload. */
export function writes({ workload }: Snapshot, decision: Decision): boolean {
  return decision.action === "roll" || !sameLabels(workload.labels, decision.labels);
}

/** Whether it adds an index label or overwrites another writer's label: the writes that can become a fight. */
export function relabels({ workload }: Snapshot, { labels }: Decision): boolean {
  return (
    Object.keys(labels).some((key) => isIndexLabel(key) && !(key in workload.labels)) ||
    Object.keys(workload.foreign).some((key) => labels[key] !== workload.labels[key])
  );
}

export function recentRelabels(history: Evidence["relabels"] | undefined, now: number): number {
  return history && now - history.at < FORGET_AFTER ? history.count : 0;
}

function backingOff(history: Evidence["relabels"], now: number): boolean {
  const excess = recentRelabels(history, now) - FREE_RELABELS;
  return (
    history !== null && excess >= 0 && now < history.at + Math.min(FIRST_DELAY * 2 ** excess, LONGEST_DELAY)
  );
}

/** The last checks before a write of labels alone: that it feeds no loop, and rolls nothing by accident. */
export function guard(snapshot: Snapshot, decision: Decision): Decision | Inspection {
  const { evidence, workload } = snapshot;
  if (!writes(snapshot, decision)) return decision;
  const relabel = relabels(snapshot, decision);

  if (relabel && evidence.relabels === undefined) return inspect("relabels");
  if (decision.action === "roll" || decision.reason === "JobStarted") return decision;
  if (relabel && backingOff(evidence.relabels ?? null, snapshot.now)) {
    return decision.action === "wait"
      ? { ...decision, labels: workload.labels }
      : skip(snapshot, "BackingOff");
  }

  // These belong to a roll, which puts the template through admission in any case.
  const partOfRoll = ["Settling", "Deferred", "Completed", "Failed", "Overdue"].includes(decision.reason);
  if (partOfRoll && !relabel) return decision;
  if (evidence.admissionAltersTemplate === undefined)
    return inspect({ evidence: "admissionAltersTemplate", labels: decision.labels });
  return evidence.admissionAltersTemplate ? skip(snapshot, "AdmissionAltersTemplate") : decision;
}
