import type { StructuredEvent } from "../events/encode.ts";
import type { JournalEntry } from "../reconcile/context.ts";
import { workloadId } from "../workloads/workload.ts";

export const DECISION = "dev.reroll.decision";

/** Adding a field keeps the version. Anything that an older reader would get wrong needs a new one. */
export const JOURNAL_VERSION = 1;

export function decisionEvent(entry: JournalEntry): StructuredEvent {
  const { workload, snapshot } = entry;
  return {
    specversion: "1.0",
    id: crypto.randomUUID(),
    source: "/reroll",
    type: DECISION,
    time: new Date(snapshot.now).toISOString(),
    subject: `${workload.namespace}/${workloadId(workload)}`,
    datacontenttype: "application/json",
    data: { version: JOURNAL_VERSION, ...entry },
  };
}
