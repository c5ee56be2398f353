import type { NamespaceSettings } from "../decision/levels.ts";
import { readNamespace } from "../decision/levels.ts";
import { hasStatus, unless } from "../kube/api-error.ts";
import { type Metadata, metadataOnly } from "../kube/metadata.ts";
import { NAMESPACES } from "../kube/resources.ts";
import { ENABLED } from "../names.ts";
import { parseBoolean } from "../policy/annotations.ts";
import type { Cluster } from "./cluster.ts";
import { once } from "./once.ts";

/** `null` where we may not read it. */
type Found = Metadata | undefined | null;

/** The namespaces' metadata, as one pass sees it. */
export class Namespaces {
  readonly #cluster: Cluster;
  readonly #read = new Map<string, Promise<Found>>();
  readonly #settings = new Map<string, NamespaceSettings>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  get(name: string): Promise<Found> {
    return once(this.#read, name, () => this.#get(name));
  }

  /** A namespace and reroll's own, which has any freeze of the cluster. With a ClusterRole, that is one call. */
  withHome(name: string): Promise<[Found, Found]> {
    const { api, options } = this.#cluster;
    const names = [...new Set([name, options.keyNamespace])];
    if (names.length > 1 && options.namespaces.length === 0 && !names.some((each) => this.#read.has(each))) {
      const query = { labelSelector: `kubernetes.io/metadata.name in (${names.join()})` };
      const both = unless(
        [403],
        api.list({ resource: NAMESPACES }, metadataOnly, { metadataOnly: true, query, lane: name }),
      );
      for (const each of names)
        this.#read.set(
          each,
          both.then((all) => (all ? all.find((found) => found.name === each) : this.#get(each))),
        );
    }
    return Promise.all([this.get(name), this.get(options.keyNamespace)]);
  }

  /** What a namespace says to its workloads and sources, over the installation's settings. */
  async settings(name: string): Promise<NamespaceSettings> {
    const metadata = await this.get(name);
    const settings = this.#settings.get(name) ?? readNamespace(metadata, this.#cluster.options);
    this.#settings.set(name, settings);
    return settings;
  }

  /** A namespace's opt-in label, or `null` when we may not read it. */
  async optIn(name: string): Promise<boolean | undefined | null> {
    const metadata = await this.get(name);
    if (metadata === null) return null;
    const label = metadata?.labels[ENABLED];
    const enabled = parseBoolean(label);
    if (enabled === undefined && (label ?? metadata?.annotations[ENABLED]) !== undefined)
      this.#cluster.log.warn('A namespace opts in with a label that is "true" or "false"', {
        namespace: name,
        fix: `kubectl label namespace ${name} ${ENABLED}=true --overwrite`,
      });
    return enabled;
  }

  #get(name: string): Promise<Found> {
    const { api, log, options } = this.#cluster;
    return api
      .get({ resource: NAMESPACES, name }, metadataOnly, { metadataOnly: true, lane: name })
      .catch((error: unknown) => {
        if (!hasStatus(error, 403)) throw error;
        const fields = { namespace: name, error: error.message };
        if (!options.inferAll) log.warn("Cannot read a namespace's settings, so rolls wait", fields);
        return null;
      });
  }
}
