import type { Decision } from "../decision/decide.ts";
import type { Snapshot } from "../decision/snapshot.ts";
import type { Cluster, Options } from "../facts/cluster.ts";
import { firstUses } from "../facts/first-uses.ts";
import { ApiClient } from "../kube/client.ts";
import type { Transport } from "../kube/transport.ts";
import { type Metrics, NO_METRICS } from "../metrics.ts";
import { DryRunStore } from "../record/dry-run-store.ts";
import type { Milestone, WorkloadName } from "../record/record.ts";
import { RecordStore } from "../record/store.ts";
import { KeyStore } from "../sources/key.ts";
import { recentSources } from "../sources/recent.ts";
import type { Spans } from "../trace.ts";
import { NO_SPANS } from "../trace.ts";
import { Catalog } from "../workloads/catalog.ts";
import type { RerollEvent } from "./event.ts";

export const WRITE_RESULTS = ["none", "written", "dry-run", "lost-race", "failed"] as const;

/** One decision about one workload. docs/reference/journal.md describes each field. */
export interface JournalEntry {
  cluster?: string | undefined;
  workload: WorkloadName;
  trigger: RerollEvent;
  traces?: string[] | undefined;
  snapshot: Snapshot;
  decision: Decision;
  write: { result: (typeof WRITE_RESULTS)[number]; error?: string | undefined };
  /** What is worth a notification, once the decision has been written. */
  milestones?: Milestone[] | undefined;
}

/** A cluster, and what the host does with the results. */
export interface Context extends Cluster {
  metrics: Metrics;
  spans: Spans;
  /** Takes each entry, at once. It must neither wait nor throw. */
  journal(entry: JournalEntry): void;
  /** What the installation sends notifications of. */
  notifyOn: readonly Milestone["kind"][];
  /** Whether the host has room for about so many more calls. What it has none for goes to the queue. */
  admits(calls: number): boolean;
}

export function createContext(
  transport: Transport,
  options: Options,
  host: Pick<Context, "log"> &
    Partial<Pick<Context, "metrics" | "spans" | "journal" | "notifyOn" | "admits" | "prometheus" | "fleet">>,
): Context {
  const { log, metrics = NO_METRICS, journal = () => undefined, notifyOn = [], admits = () => true } = host;
  const api = new ApiClient(transport, metrics, options.qps);
  const stored = new RecordStore(api);
  return {
    api,
    kinds: new Catalog(api, options),
    records: options.dryRun ? new DryRunStore(stored) : stored,
    keys: new KeyStore(api, options.keyNamespace, options.dryRun),
    recentSources: recentSources(),
    firstStarts: firstUses(),
    firstRevisions: firstUses(),
    log,
    options,
    metrics,
    spans: host.spans ?? NO_SPANS,
    journal,
    notifyOn,
    admits,
    prometheus: host.prometheus,
    fleet: host.fleet,
  };
}
