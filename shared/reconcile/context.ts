import { KeyStore } from "../digest/key.ts";
import type { ApiClient } from "../kube/client.ts";
import type { Logger } from "../log.ts";
import { dryRunStore } from "../workloads/dry-run-store.ts";
import { createWorkloadStore, type WorkloadStore } from "../workloads/store.ts";

export interface Options {
  /** The namespaces to act in. Empty is the whole cluster. */
  namespaces: string[];
  /** Opt in every workload that does not opt out. */
  all: boolean;
  /** Milliseconds of quiet that a roll waits for. */
  settle: number;
  keyNamespace: string;
  dryRun: boolean;
}

/** The clients and options that every function is made from. */
export interface Context {
  api: ApiClient;
  workloads: WorkloadStore;
  keys: KeyStore;
  log: Logger;
  options: Options;
  /** Aborts when the host wants to stop. Work in hand is finished, and long waits are left pending. */
  stopping: AbortSignal;
}

export function createContext(api: ApiClient, log: Logger, options: Options, stopping: AbortSignal): Context {
  const store = createWorkloadStore(api);
  const keys = new KeyStore(api, options.keyNamespace, options.dryRun);
  return { api, workloads: options.dryRun ? dryRunStore(store) : store, keys, log, options, stopping };
}

export function inScope({ options }: Context, namespace: string): boolean {
  return options.namespaces.length === 0 || options.namespaces.includes(namespace);
}
