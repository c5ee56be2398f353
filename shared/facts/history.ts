import type * as z from "zod";
import { hasStatus } from "../kube/api-error.ts";
import { PODS, type Target } from "../kube/resources.ts";
import { SOURCE_SCHEMAS, type Source } from "../sources/read.ts";
import { SOURCE_RESOURCES, type SourceRef, sourceId } from "../sources/source.ts";
import { referencesOf } from "../workloads/pod-spec.ts";
import { podSchema } from "../workloads/pods.ts";
import type { Cluster } from "./cluster.ts";

/** So many of a source's writes are gone back over. */
export const MOST_VERSIONS = 8;

const podThenSchema = podSchema.transform(({ metadata, spec, status }) => ({
  uid: metadata.uid,
  version: Number(metadata.resourceVersion),
  scheduled: Boolean(spec.nodeName),
  started: status.starts.length > 0,
  sources: referencesOf(spec).map(sourceId),
}));

type PodThen = z.infer<typeof podThenSchema>;

/**
 * The API server can show the cluster as it was at an earlier resource version, until etcd drops that after five to ten
 * minutes. Each answer is `undefined` where the server cannot tell.
 */
export class History {
  readonly #cluster: Cluster;
  readonly #sources = new Map<string, Promise<Source[] | undefined>>();
  readonly #pods = new Map<string, PodThen[] | undefined>();
  /** This version has been dropped, and so have all before it. */
  #forgotten = 0;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /** It is `null` if there was none. */
  async source(namespace: string, ref: SourceRef, version: number): Promise<Source | null | undefined> {
    const { recentSources } = this.#cluster;
    const target = { resource: SOURCE_RESOURCES[ref.kind], namespace: ref.from ?? namespace };
    const id = `${target.namespace}/${ref.kind}/${ref.name} as of ${version}`;
    const recent = recentSources.get(id);
    if (recent) return recent;
    const reading =
      this.#sources.get(id) ??
      this.#list(target, `metadata.name=${ref.name}`, version, SOURCE_SCHEMAS[ref.kind]);
    this.#sources.set(id, reading);
    const found = await reading;
    // Content is kept only where its size is limited.
    if (found?.[0] && this.#sources.delete(id)) recentSources.set(id, found[0]);
    return found && (found[0] ?? null);
  }

  /** What had a source's name before it was made at `version`. This looks back in growing steps, so it can pass over a short-lived one. */
  async predecessor(namespace: string, ref: SourceRef, version: number): Promise<Source | undefined> {
    for (let distance = 2; ; distance *= 2) {
      const source = await this.source(namespace, ref, version - distance);
      if (source !== null) return source;
    }
  }

  async pods(namespace: string, fieldSelector: string, version: number): Promise<PodThen[] | undefined> {
    const id = `${namespace}/${fieldSelector} as of ${version}`;
    const target = { resource: PODS, namespace };
    const pods = this.#pods.get(id) ?? (await this.#list(target, fieldSelector, version, podThenSchema));
    this.#pods.set(id, pods);
    return pods;
  }

  /** Only a list can ask for an exact version. */
  async #list<T>(
    target: Target,
    fieldSelector: string,
    version: number,
    schema: z.ZodType<T>,
  ): Promise<T[] | undefined> {
    if (!(version > this.#forgotten)) return undefined;
    const query = {
      fieldSelector,
      resourceVersion: version,
      resourceVersionMatch: "Exact",
      limit: undefined,
    };
    try {
      return (await this.#cluster.api.page(target, schema, { query })).items;
    } catch (error) {
      // A version that cannot be decrypted any more gives a 500. That must not keep a roll back.
      if (!hasStatus(error, 400, 403, 410, 500)) throw error;
      if (error.status === 410) this.#forgotten = Math.max(this.#forgotten, version);
      return undefined;
    }
  }
}
