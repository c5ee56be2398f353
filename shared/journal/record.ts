import type { Decision } from "../decision/decision.ts";
import type { Snapshot } from "../decision/snapshot.ts";
import type { StructuredEvent } from "../events/encode.ts";
import type { RerollEvent } from "../reconcile/event.ts";
import { type Workload, workloadId } from "../workloads/workload.ts";

export const DECISION = "dev.reroll.decision";

/** Adding a field keeps the version. Anything that an older reader would get wrong needs a new one. */
export const JOURNAL_VERSION = 1;

export const WRITE_RESULTS = ["none", "written", "dry-run", "lost-race", "failed"] as const;

/** One evaluation. docs/journal.md describes each field. */
export interface DecisionRecord {
  version: typeof JOURNAL_VERSION;
  workload: { apiVersion: string; kind: string; namespace: string; name: string; uid: string };
  trigger: RerollEvent;
  snapshot: Snapshot;
  decision: Decision;
  write: { result: (typeof WRITE_RESULTS)[number]; error?: string | undefined };
}

/** Takes each record, at once. It must neither wait nor throw. */
export type Journal = (record: DecisionRecord) => void;

export function recordOf(
  workload: Workload,
  parts: Omit<DecisionRecord, "version" | "workload">,
): DecisionRecord {
  const { kind, namespace, name, metadata } = workload;
  return {
    version: JOURNAL_VERSION,
    workload: { apiVersion: kind.apiVersion, kind: kind.kind, namespace, name, uid: metadata.uid },
    ...parts,
    trigger: { ...parts.trigger, consumers: undefined },
  };
}

export function decisionEvent(data: DecisionRecord): StructuredEvent {
  const { workload, snapshot } = data;
  return {
    specversion: "1.0",
    id: crypto.randomUUID(),
    source: "/reroll",
    type: DECISION,
    time: new Date(snapshot.now).toISOString(),
    subject: `${workload.namespace}/${workloadId(workload)}`,
    datacontenttype: "application/json",
    data,
  };
}
