import type * as z from "zod";
import { hasStatus } from "../kube/api-error.ts";
import { PODS, type Target } from "../kube/resources.ts";
import { SOURCE_SCHEMAS, type Source } from "../sources/read.ts";
import { SOURCE_RESOURCES, type SourceRef } from "../sources/source.ts";
import { podSchema } from "../workloads/pods.ts";
import type { Cluster } from "./cluster.ts";

/** An object as it once was. It is `null` if there was none, and `undefined` if the API server cannot tell. */
export type Remembered<T> = T | null | undefined;

const podThenSchema = podSchema.transform(({ metadata, spec, status }) => ({
  uid: metadata.uid,
  version: Number(metadata.resourceVersion),
  scheduled: Boolean(spec.nodeName),
  started: status.starts.length > 0,
}));

type PodThen = z.infer<typeof podThenSchema>;

/** The API server can show the cluster as it was at an earlier resource version, until etcd drops that after five to ten minutes. */
export class History {
  readonly #cluster: Cluster;
  readonly #sources = new Map<string, Promise<Remembered<Source>>>();
  readonly #pods = new Map<string, PodThen | null>();
  /** This version has been dropped, and so have all before it. */
  #forgotten = 0;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  async source(namespace: string, ref: SourceRef, version: number): Promise<Remembered<Source>> {
    const { recentSources } = this.#cluster;
    const target = { resource: SOURCE_RESOURCES[ref.kind], namespace: ref.from ?? namespace };
    const id = `${target.namespace}/${ref.kind}/${ref.name} as of ${version}`;
    const recent = recentSources.get(id);
    if (recent) return recent;
    const reading = this.#sources.get(id) ?? this.#read(target, ref.name, version, SOURCE_SCHEMAS[ref.kind]);
    this.#sources.set(id, reading);
    const source = await reading;
    // Content is kept only where its size is limited.
    if (source && this.#sources.delete(id)) recentSources.set(id, source);
    return source;
  }

  async pod(namespace: string, name: string, version: number): Promise<Remembered<PodThen>> {
    const id = `${namespace}/${name} as of ${version}`;
    if (this.#pods.has(id)) return this.#pods.get(id);
    const pod = await this.#read({ resource: PODS, namespace }, name, version, podThenSchema);
    if (pod !== undefined) this.#pods.set(id, pod);
    return pod;
  }

  async #read<T>(
    target: Target,
    name: string,
    version: number,
    schema: z.ZodType<T>,
  ): Promise<Remembered<T>> {
    if (!(version > this.#forgotten)) return undefined;
    // Only a list can ask for an exact version.
    const query = {
      fieldSelector: `metadata.name=${name}`,
      resourceVersion: version,
      resourceVersionMatch: "Exact",
    };
    try {
      return (await this.#cluster.api.page(target, schema, { query })).items[0] ?? null;
    } catch (error) {
      // A version that cannot be decrypted any more gives a 500. That must not keep a roll back.
      if (!hasStatus(error, 400, 403, 410, 500)) throw error;
      if (error.status === 410) this.#forgotten = Math.max(this.#forgotten, version);
      return undefined;
    }
  }
}
