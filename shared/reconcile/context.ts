import type { SourceOptions } from "../policy/source-policy.ts";
import { KeyStore } from "../sources/key.ts";
import type { RerollEvent } from "./event.ts";
import type { Journal } from "../journal/record.ts";
import { ApiClient } from "../kube/client.ts";
import type { Requirement } from "../kube/selector.ts";
import type { Transport } from "../kube/transport.ts";
import type { Logger } from "../log.ts";
import { type Metrics, NO_METRICS } from "../metrics.ts";
import { Catalog, type KindOptions } from "../workloads/catalog.ts";
import { dryRunStore } from "../workloads/dry-run-store.ts";
import { createWorkloadStore, type WorkloadStore } from "./apply.ts";

export interface Options extends SourceOptions, KindOptions {
  /** The namespaces to act in. Empty is the whole cluster. */
  namespaces: string[];
  namespacesToIgnore?: string[] | undefined;
  namespaceSelector?: Requirement[] | undefined;
  /** Follow a source in another namespace, if it allows that. */
  crossNamespace?: boolean | undefined;
  /** The most requests to the API server in a second. Unless it is above 0, there is no limit. */
  qps?: number | undefined;
  /** Apply Bundles. */
  bundles?: boolean | undefined;
  /** Opt in every workload that does not opt out. */
  all: boolean;
  /** For commands, which cannot know how reroll was installed: take our labels on a workload as a sign of `all`. */
  inferAll?: boolean;
  /** Milliseconds of quiet that a roll waits for. */
  settle: number;
  keyNamespace: string;
  dryRun: boolean;
  /** How many rolls may be in flight at once. Unless it is above 0, there is no cap, and no Lease is read or written. */
  maxInFlight?: number | undefined;
  maxInFlightPerNamespace?: number | undefined;
  /** On unless `false`. */
  circuitBreaker?: boolean | undefined;
}

/** The clients and options that every function is made from. */
export interface Context {
  api: ApiClient;
  kinds: Catalog;
  /** All the workloads, to look at those beside the one at hand. */
  neighbours: Pick<WorkloadStore, "get">;
  /** The workloads, as the handling of an event sees them. A host that limits calls shows only a share. */
  workloadsFor(event: RerollEvent): WorkloadStore;
  keys: Pick<KeyStore, "cached" | "read">;
  journal: Journal;
  log: Logger;
  metrics: Metrics;
  options: Options;
  /** Aborts when the host wants to stop. Work in hand is finished, and long waits are left pending. */
  stopping: AbortSignal;
}

/** The context of one event's handling. */
export interface EventContext extends Context {
  event: RerollEvent;
  workloads: WorkloadStore;
}

export function createContext(
  transport: Transport,
  options: Options,
  host: Pick<Context, "log"> & Partial<Pick<Context, "metrics" | "journal" | "stopping">>,
): Context {
  const {
    log,
    metrics = NO_METRICS,
    journal = (): void => undefined,
    stopping = new AbortController().signal,
  } = host;
  const api = new ApiClient(transport, metrics, options.qps);
  const real = createWorkloadStore(api, log);
  const store = options.dryRun ? dryRunStore(real) : real;
  const keys = new KeyStore(api, options.keyNamespace, options.dryRun);
  return {
    api,
    kinds: new Catalog(api, options),
    neighbours: store,
    workloadsFor: () => store,
    keys,
    journal,
    log,
    metrics,
    options,
    stopping,
  };
}

export function inScope({ options }: Context, namespace: string): boolean {
  const listed = options.namespaces.length === 0 || options.namespaces.includes(namespace);
  return listed && !options.namespacesToIgnore?.includes(namespace);
}

/** Where to list in order to see every workload: in each namespace, or with `undefined` in all at once. */
export function everywhere({ options }: Context): (string | undefined)[] {
  return options.namespaces.length > 0 ? options.namespaces : [undefined];
}
