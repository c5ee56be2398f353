import type { V1ConfigMap } from "@kubernetes/client-node";
import * as z from "zod";
import type { ApiClient } from "../../../shared/kube/client.ts";
import { CONFIG_MAPS, SECRETS } from "../../../shared/kube/resources.ts";

export interface SourceName {
  secret: boolean;
  name: string;
}

export type Source = Pick<V1ConfigMap, "data" | "binaryData" | "immutable">;

interface Entry {
  /** The UIDs of the pods that refer to the source. */
  pods: Set<string>;
  copy?: Source;
}

const idOf = (namespace: string, { secret, name }: SourceName): string =>
  `${namespace}/${secret ? "secret" : "configmap"}/${name}`;

/**
 * A node's view of the sources. Once a pod has read an immutable one, the kubelet never asks for it again, and
 * serves its copy until no pod on the node refers to that name.
 */
export class SourceCache {
  readonly #api: ApiClient;
  readonly #entries = new Map<string, Entry>();

  constructor(api: ApiClient) {
    this.#api = api;
  }

  hold(pod: string, namespace: string, sources: SourceName[]): void {
    for (const id of sources.map((source) => idOf(namespace, source))) {
      const entry = this.#entries.get(id) ?? { pods: new Set() };
      entry.pods.add(pod);
      this.#entries.set(id, entry);
    }
  }

  release(pod: string): void {
    for (const [id, { pods }] of this.#entries) {
      if (pods.delete(pod) && pods.size === 0) this.#entries.delete(id);
    }
  }

  async read(namespace: string, source: SourceName): Promise<Source | undefined> {
    const entry = this.#entries.get(idOf(namespace, source));
    if (entry?.copy) return entry.copy;
    const target = { resource: source.secret ? SECRETS : CONFIG_MAPS, namespace, name: source.name };
    const live = await this.#api.get(target, z.custom<Source>());
    if (entry && live?.immutable) entry.copy ??= live;
    return entry?.copy ?? live;
  }
}
