import type { LRUCache } from "lru-cache";
import type { GateDefaults } from "../decision/gates/gate.ts";
import type { InstallationSettings } from "../decision/levels.ts";
import type { ApiClient } from "../kube/client.ts";
import type { Requirement } from "../kube/selector.ts";
import type { Logger } from "../log.ts";
import type { CheckOptions } from "../policy/checks.ts";
import type { SourceOptions } from "../policy/source-policy.ts";
import type { Records } from "../record/store.ts";
import type { KeyStore } from "../sources/key.ts";
import type { recentSources } from "../sources/recent.ts";
import type { Catalog, KindOptions } from "../workloads/catalog.ts";
import type { FirstRevisions, FirstStarts } from "./first-uses.ts";
import type { Prometheus } from "./prometheus.ts";

export interface Options
  extends SourceOptions,
    KindOptions,
    CheckOptions,
    InstallationSettings,
    Omit<GateDefaults, "delay"> {
  /** The namespaces to act in. Empty is the whole cluster. */
  namespaces: string[];
  namespacesToIgnore?: string[] | undefined;
  namespaceSelector?: Requirement[] | undefined;
  /** Follow a source in another namespace, if it allows that. */
  crossNamespace?: boolean | undefined;
  /** The most requests to the API server in a second. Unless it is above 0, there is no limit. */
  qps?: number | undefined;
  /** The context of the kubeconfig, if a flag names it. */
  context?: string | undefined;
  /** Apply Bundles. */
  bundles?: boolean | undefined;
  /** The pins of a workload that does not say, and whose namespace does not. */
  pin?: string | undefined;
  /** The pin function refuses any pod that it cannot pin. */
  requirePins?: boolean | undefined;
  /** Opt in every workload that does not opt out. */
  all: boolean;
  /** For commands, which cannot know how reroll was installed: take a record as a sign of `all`. */
  inferAll?: boolean;
  /** Milliseconds of quiet that a roll waits for. */
  settle: number;
  /** Milliseconds for which new pods must stay up. */
  soak: number;
  kubeletDelay: number;
  keyNamespace: string;
  dryRun: boolean;
}

/** The clusters that share a key, so that they can compare their values. */
export interface Fleet {
  key: Uint8Array;
  reach(cluster: string): Promise<ApiClient>;
}

/** A cluster, as one installation sees it. */
export interface Cluster {
  api: ApiClient;
  kinds: Catalog;
  records: Records;
  keys: Pick<KeyStore, "cached" | "read">;
  recentSources: ReturnType<typeof recentSources>;
  firstStarts: LRUCache<string, FirstStarts>;
  firstRevisions: LRUCache<string, FirstRevisions>;
  log: Logger;
  options: Options;
  prometheus?: Prometheus | undefined;
  fleet?: Fleet | undefined;
}

export function inScope({ options }: Pick<Cluster, "options">, namespace: string): boolean {
  const listed = options.namespaces.length === 0 || options.namespaces.includes(namespace);
  return listed && !options.namespacesToIgnore?.includes(namespace);
}

/** Where to list in order to see every workload: in each namespace, or with `undefined` in all at once. */
export function everywhere({ options }: Pick<Cluster, "options">): (string | undefined)[] {
  return options.namespaces.length > 0 ? options.namespaces : [undefined];
}
