import type { Decision } from "../decision/decide.ts";
import type { GateDefaults } from "../decision/gates/gate.ts";
import type { Snapshot } from "../decision/snapshot.ts";
import { ApiClient } from "../kube/client.ts";
import type { Requirement } from "../kube/selector.ts";
import type { Transport } from "../kube/transport.ts";
import type { Logger } from "../log.ts";
import { type Metrics, NO_METRICS } from "../metrics.ts";
import type { SourceOptions } from "../policy/source-policy.ts";
import { KeyStore } from "../sources/key.ts";
import { recentSources } from "../sources/recent.ts";
import { Catalog, type KindOptions } from "../workloads/catalog.ts";
import type { RerollEvent } from "./event.ts";
import { Looks } from "./looks.ts";
import { RecordStore } from "./records.ts";
import type { Task } from "./tasks.ts";
import { WorkloadReader } from "./workload-reader.ts";

export interface Options extends SourceOptions, KindOptions, Omit<GateDefaults, "delay"> {
  /** The namespaces to act in. Empty is the whole cluster. */
  namespaces: string[];
  namespacesToIgnore?: string[] | undefined;
  namespaceSelector?: Requirement[] | undefined;
  /** Follow a source in another namespace, if it allows that. */
  crossNamespace?: boolean | undefined;
  /** The most requests to the API server in a second. Unless it is above 0, there is no limit. */
  qps?: number | undefined;
  /** Goes into every decision and notification. */
  clusterName?: string | undefined;
  /** Apply Bundles. */
  bundles?: boolean | undefined;
  /** The pin function refuses a pod that it cannot pin. */
  requirePins?: boolean | undefined;
  /** Opt in every workload that does not opt out. */
  all: boolean;
  /** For commands, which cannot know how reroll was installed: take our labels on a workload as a sign of `all`. */
  inferAll?: boolean;
  /** Milliseconds of quiet that a roll waits for. */
  settle: number;
  /** Milliseconds for which new pods must stay up. */
  soak: number;
  kubeletDelay: number;
  keyNamespace: string;
  dryRun: boolean;
}

export const WRITE_RESULTS = ["none", "written", "dry-run", "lost-race", "failed"] as const;

/** One step of one workload, for the journal. docs/journal.md describes each field. */
export interface JournalEntry {
  cluster?: string | undefined;
  workload: { apiVersion: string; kind: string; namespace: string; name: string; uid: string };
  trigger: RerollEvent;
  snapshot: Snapshot;
  decision: Decision;
  write: { result: (typeof WRITE_RESULTS)[number]; error?: string | undefined };
}

/** The clients and options that every function is made from. */
export interface Context {
  api: ApiClient;
  kinds: Catalog;
  workloads: WorkloadReader;
  records: RecordStore;
  /** By UID, how often in a row labels had to be put back on a workload that has no record to count in. */
  relabels: Map<string, { count: number; at: number }>;
  looks: Looks;
  recentSources: ReturnType<typeof recentSources>;
  keys: Pick<KeyStore, "cached" | "read">;
  /** Takes each entry, at once. It must neither wait nor throw. */
  journal(entry: JournalEntry): void;
  log: Logger;
  metrics: Metrics;
  options: Options;
  /** Aborts when the host wants to stop. Work in hand is finished, and long waits are left pending. */
  stopping: AbortSignal;
  /** Whether the host has room for a task now. One that it has none for is returned as unfinished. */
  admits(task: Task): boolean;
  /** Is told when a request has nothing to do but wait, so that its place can go to another. */
  onRest(event: RerollEvent): void;
}

export function createContext(
  transport: Transport,
  options: Options,
  host: Pick<Context, "log"> & Partial<Pick<Context, "metrics" | "journal" | "stopping" | "admits">>,
): Context {
  const { log, metrics = NO_METRICS } = host;
  const api = new ApiClient(transport, metrics, options.qps);
  return {
    api,
    kinds: new Catalog(api, options),
    workloads: new WorkloadReader(api, log, options.dryRun),
    records: new RecordStore(api, options.inferAll ? undefined : log),
    relabels: new Map(),
    looks: new Looks(),
    recentSources: recentSources(),
    keys: new KeyStore(api, options.keyNamespace, options.dryRun),
    journal: host.journal ?? (() => undefined),
    log,
    metrics,
    options,
    stopping: host.stopping ?? new AbortController().signal,
    admits: host.admits ?? (() => true),
    onRest: () => undefined,
  };
}

export function inScope({ options }: Context, namespace: string): boolean {
  const listed = options.namespaces.length === 0 || options.namespaces.includes(namespace);
  return listed && !options.namespacesToIgnore?.includes(namespace);
}

/** Whether a slot that is freed in one namespace can be another's. */
export function hasOneQueue({ options }: Context): boolean {
  return Boolean(options.maxInFlight || options.sharedSources?.length);
}

/** Where to list in order to see every workload: in each namespace, or with `undefined` in all at once. */
export function everywhere({ options }: Context): (string | undefined)[] {
  return options.namespaces.length > 0 ? options.namespaces : [undefined];
}
