import { KeyStore } from "../digest/key.ts";
import type { RerollEvent } from "../events/types.ts";
import type { Journal } from "../journal/record.ts";
import { ApiClient } from "../kube/client.ts";
import type { Transport } from "../kube/transport.ts";
import type { Logger } from "../log.ts";
import { type Metrics, NO_METRICS } from "../metrics.ts";
import { dryRunStore } from "../workloads/dry-run-store.ts";
import { createWorkloadStore, type WorkloadStore } from "../workloads/store.ts";

export interface Options {
  /** The namespaces to act in. Empty is the whole cluster. */
  namespaces: string[];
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
  const api = new ApiClient(transport, metrics);
  const real = createWorkloadStore(api);
  const store = options.dryRun ? dryRunStore(real) : real;
  const keys = new KeyStore(api, options.keyNamespace, options.dryRun);
  return {
    api,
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
  return options.namespaces.length === 0 || options.namespaces.includes(namespace);
}
