import type * as z from "zod";
import { hasStatus } from "../kube/api-error.ts";
import { PODS, type Target } from "../kube/resources.ts";
import { SOURCE_SCHEMAS, type Source } from "../sources/read.ts";
import { SOURCE_RESOURCES, type SourceRef } from "../sources/source.ts";
import { heldBy, podSchema, startsBySource } from "../workloads/pods.ts";
import type { Cluster } from "./cluster.ts";
import { type Lifetime, readLifetimes } from "./lifetimes.ts";
import { once } from "./once.ts";

/** So many of a source's writes are gone back over. */
const MOST_VERSIONS = 8;

/** The search for pods' starts goes back so many versions at first, and makes so many lists for one workload. */
const [FIRST_STEP, MOST_STEPS] = [16, 10];

export type Selector = { fieldSelector: string } | { labelSelector: string };

const podThenSchema = podSchema.transform((pod) => ({
  uid: pod.metadata.uid,
  version: Number(pod.metadata.resourceVersion),
  createdAt: pod.metadata.creationTimestamp,
  scheduled: Boolean(pod.spec.nodeName),
  started: pod.status.starts.length > 0,
  holds: heldBy(pod),
  read: [...startsBySource(pod.spec, pod.status.runs)].flatMap(([source, starts]) =>
    starts.length > 0 ? source : [],
  ),
}));

export type PodThen = z.infer<typeof podThenSchema>;

interface Predecessor {
  source: Source;
  /** Another source may have had the name for a short while after it. */
  isGuess?: boolean | undefined;
}

/** The cluster's version at which a predecessor was last there. */
type LastThere = Pick<Predecessor, "isGuess"> & { version: number };

export interface Version extends Predecessor {
  /** The version just before. It is `null` if the source was made with this one. */
  before: Source | null | undefined;
}

/**
 * The API server can show the cluster as it was at an earlier resource version, until etcd drops that after five to ten
 * minutes. Each answer is `undefined` where the server cannot tell.
 */
export class History {
  readonly #cluster: Cluster;
  readonly #sources = new Map<string, Promise<Source[] | undefined>>();
  readonly #pods = new Map<string, Promise<PodThen[] | undefined>>();
  readonly #lastThere = new Map<string, Promise<LastThere | undefined>>();
  /** By selector, the versions that searches have gone back to. */
  readonly #searched = new Map<string, Map<number, PodThen[] | undefined>>();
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
    const found = await once(this.#sources, id, () =>
      this.#list(target, { fieldSelector: `metadata.name=${ref.name}` }, version, SOURCE_SCHEMAS[ref.kind]),
    );
    // Content is kept only where its size is limited.
    if (found?.[0] && this.#sources.delete(id)) recentSources.set(id, found[0]);
    return found && (found[0] ?? null);
  }

  /** The last version of what had a source's name before it was made at `version`. */
  async predecessor(namespace: string, ref: SourceRef, version: number): Promise<Predecessor | undefined> {
    const id = JSON.stringify([namespace, ref, version]);
    const last = await once(this.#lastThere, id, () => this.#findLastThere(namespace, ref, version));
    const source = last && (await this.source(namespace, ref, last.version));
    return source ? { source, isGuess: last.isGuess } : undefined;
  }

  async #findLastThere(namespace: string, ref: SourceRef, made: number): Promise<LastThere | undefined> {
    if ((await this.source(namespace, ref, made - 2)) !== null) return { version: made - 2 };
    const byWatch = async (from?: number): Promise<LastThere | undefined> => {
      const last = (await readLifetimes(this.#cluster.api, namespace, ref, { from, until: made }))?.at(-1);
      return last && { version: last.deleted - 1 };
    };
    const watched = await byWatch();
    if (watched) return watched;
    // Lists may go back further, and show a version from which a watch can start.
    const version = await this.#seek(namespace, ref, made);
    return version ? ((await byWatch(version)) ?? { version, isGuess: true }) : undefined;
  }

  /** Goes back in growing steps, so it may pass over a short-lived source. */
  async #seek(namespace: string, ref: SourceRef, made: number): Promise<number | undefined> {
    let [there, missing] = [made - 2, made - 1];
    let source = await this.source(namespace, ref, there);
    while (source === null) {
      [there, missing] = [2 * there - made, there];
      source = await this.source(namespace, ref, there);
    }
    while (source && missing - there > 1) {
      const between = Math.floor((there + missing) / 2);
      const then = await this.source(namespace, ref, between);
      if (then === null) missing = between;
      else [there, source] = [between, then];
    }
    return source ? there : undefined;
  }

  /** A source's versions, latest first, up to one that is `enough`. They go on with the sources that had its name before. */
  async *versions(
    namespace: string,
    ref: SourceRef,
    present: Source | undefined,
    enough: (source: Source) => boolean,
  ): AsyncGenerator<Version> {
    let next: Predecessor | undefined = present && { source: present };
    for (let count = 0; next; count++) {
      const { source }: Predecessor = next;
      const version = Number(source.version);
      const isLast = count === MOST_VERSIONS || enough(source);
      const before = isLast ? undefined : await this.source(namespace, ref, version - 1);
      yield { ...next, before };
      next = before === null ? await this.predecessor(namespace, ref, version) : before && { source: before };
    }
  }

  /** When a source that is missing has been there: since the version `from`, or for as long as the server remembers. */
  lifetimes(namespace: string, ref: SourceRef, from?: number): Promise<Lifetime[] | undefined> {
    return readLifetimes(this.#cluster.api, namespace, ref, { from });
  }

  pods(namespace: string, selector: Selector, version: number): Promise<PodThen[] | undefined> {
    return once(this.#pods, JSON.stringify([namespace, selector, version]), () =>
      this.#list({ resource: PODS, namespace }, selector, version, podThenSchema),
    );
  }

  /** The last version from `from` on, and before `to`, at which the pods were still as `wanted`. They have never been since. */
  async search(
    namespace: string,
    selector: Selector,
    [from, to]: [number, number],
    wanted: (pods: PodThen[]) => boolean,
  ): Promise<number | undefined> {
    let found: number | undefined;
    // The steps grow, and are halved once they reach such a version, or what the server has forgotten.
    for (let [high, step] = [to, 2]; ; step *= 2) {
      const version = this.#stepBack(high, step, found === undefined ? from : found + 1);
      if (version === undefined) return found;
      const pods = await this.pods(namespace, selector, version);
      if (!pods && version > this.#forgotten) return undefined;
      if (pods && wanted(pods)) found = version;
      else if (pods) high = version;
    }
  }

  /**
   * The same where any such version will do. This search takes long steps, and goes on where the last one for the
   * selector has ended. So many pods cost no more than one.
   */
  async searchStart(
    namespace: string,
    selector: Selector,
    to: number,
    wanted: (pods: PodThen[]) => boolean,
  ): Promise<number | undefined> {
    const id = JSON.stringify([namespace, selector]);
    const lists = this.#searched.get(id) ?? new Map<number, PodThen[] | undefined>();
    this.#searched.set(id, lists);
    for (;;) {
      const seen = [...lists].flatMap(([version, pods]) => (pods && version <= to ? { version, pods } : []));
      const found = seen.filter(({ pods }) => wanted(pods)).map(({ version }) => version);
      if (found.length > 0) return Math.max(...found);
      const high = Math.min(to, ...seen.map(({ version }) => version));
      const version = this.#stepBack(high, FIRST_STEP * 4 ** seen.length, 1);
      if (version === undefined || lists.has(version) || lists.size >= MOST_STEPS) return undefined;
      lists.set(version, await this.pods(namespace, selector, version));
    }
  }

  /** A version before `high`, if one is left that the server may remember. */
  #stepBack(high: number, step: number, from: number): number | undefined {
    const low = Math.max(from - 1, this.#forgotten);
    // A source that is only planned has no number for a version.
    return high - low > 1 ? Math.max(high - step, Math.floor((low + high) / 2)) : undefined;
  }

  /** Only a list can ask for an exact version. */
  async #list<T>(
    target: Target,
    selector: Selector,
    version: number,
    schema: z.ZodType<T>,
  ): Promise<T[] | undefined> {
    if (!(version > this.#forgotten)) return undefined;
    const query = {
      ...selector,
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
