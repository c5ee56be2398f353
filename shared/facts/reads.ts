import { hasStatus, lostRace, unless } from "../kube/api-error.ts";
import { metadataOnly } from "../kube/metadata.ts";
import type { OldHalt } from "../migration/halts.ts";
import { listOldHalts } from "../migration/halts.ts";
import { NODE_COPIES, PIN_OF } from "../names.ts";
import { NoRecordKind } from "../record/crds.ts";
import { indexLabel } from "../record/index-labels.ts";
import type { WorkloadRecord } from "../record/record.ts";
import type { SourceRecord } from "../record/source-record.ts";
import type { QueueRef } from "../record/source-store.ts";
import { readSourceRecord } from "../record/source-store.ts";
import { listRecords } from "../record/store.ts";
import { type Mount, mountSchema, POD_STATUS_KIND, POD_STATUSES } from "../sources/csi.ts";
import type { DigestKey } from "../sources/key.ts";
import { readSource, readSourceVersion, type Source } from "../sources/read.ts";
import { sizeOf } from "../sources/recent.ts";
import {
  CSI_API,
  PROVIDER_CLASS,
  SOURCE_RESOURCES,
  type SourceKind,
  type SourceRef,
  sourceId,
} from "../sources/source.ts";
import { type WorkloadRef, workloadId } from "../workloads/workload.ts";
import type { Cluster } from "./cluster.ts";
import { listFirstRevisions, SOURCE_LAG } from "./first-revisions.ts";
import type { FirstRevisions } from "./first-uses.ts";
import { HelmReleases } from "./helm-releases.ts";
import { History } from "./history.ts";
import { Namespaces } from "./namespaces.ts";
import { once } from "./once.ts";
import { PodAccess } from "./pod-access.ts";
import { readTracked, type Tracked } from "./tracked.ts";

export interface SourceReading {
  source: Source | undefined;
  version: string | undefined;
  /** When it was read. */
  seenAt: number;
}

/** Bytes of sources that a pass keeps to itself. */
const ROOM_FOR_SOURCES = 512 * 1024;

const placeOf = (namespace: string, { from, kind, name }: SourceRef): string =>
  `${from ?? namespace}/${kind}/${name}`;

/** The reads that the workloads of one pass share. The workloads and their records must have been read before. */
export class Reads {
  readonly access: PodAccess;
  readonly history: History;
  readonly namespaces: Namespaces;
  readonly releases: HelmReleases;
  readonly kubeletDelay: number;
  readonly #cluster: Cluster;
  readonly #sources = new Map<string, Promise<SourceReading>>();
  readonly #moved = new Map<string, Promise<boolean>>();
  readonly #large = new Map<string, Omit<SourceReading, "source">>();
  readonly #firstVersions = new Map<string, string | undefined>();
  readonly #names = new Map<string, Promise<string[] | undefined>>();
  readonly #mounts = new Map<string, Promise<Mount[]>>();
  readonly #company = new Map<string, Promise<boolean>>();
  readonly #records = new Map<string, Promise<WorkloadRecord[]>>();
  readonly #sourceRecords = new Map<string, Promise<SourceRecord | undefined | null>>();
  readonly #neighbours = new Map<string, Promise<Tracked | undefined>>();
  readonly #revisions = new Map<string, Promise<FirstRevisions>>();
  readonly #read: typeof readSource;
  #key: Promise<DigestKey> | undefined;
  #oldHalts: Promise<OldHalt[]> | undefined;
  #room = ROOM_FOR_SOURCES;

  /** `read` can show sources as they would be. */
  constructor(cluster: Cluster, read = readSource, history = new History(cluster)) {
    this.access = new PodAccess(cluster.api);
    this.history = history;
    this.namespaces = new Namespaces(cluster);
    this.releases = new HelmReleases(cluster.api);
    this.kubeletDelay = cluster.options.kubeletDelay;
    this.#read = read;
    this.#cluster = cluster;
  }

  /** A large source is not kept for the pass, so asking again can give a later version. */
  async source(namespace: string, ref: SourceRef): Promise<SourceReading> {
    const id = placeOf(namespace, ref);
    const { recentSources, api } = this.#cluster;
    const earlier = this.#large.get(id);
    const recent = earlier && recentSources.get(`${id}@${earlier.version}`);
    if (recent) return { ...earlier, source: recent };
    return once(this.#sources, id, async () => {
      const read = await this.#read(api, namespace, ref);
      const seen = { version: read?.version, seenAt: api.now() };
      if (!this.#firstVersions.has(id)) this.#firstVersions.set(id, read?.version);
      const size = read ? sizeOf(read) : 0;
      if (!read || size <= this.#room) {
        this.#room -= size;
        return { ...seen, source: read };
      }
      const source = recentSources.get(`${id}@${read.version}`) ?? read;
      recentSources.set(`${id}@${read.version}`, source);
      this.#large.set(id, seen);
      this.#sources.delete(id);
      return { ...seen, source };
    });
  }

  /** A source as it was at `version`. If that has gone, whatever was concluded from it has lost a race. */
  async sourceAt(
    namespace: string,
    ref: SourceRef,
    version: string | undefined,
  ): Promise<Source | undefined> {
    const reading = await this.source(namespace, ref);
    if (reading.version !== version) throw lostRace();
    return reading.source;
  }

  /** The names of a kind's sources, or `undefined` when we may not list them. */
  sourceNames(namespace: string, kind: SourceKind): Promise<string[] | undefined> {
    // A class matters only through the pods that mount it, so those that the template names are all there is.
    if (kind === PROVIDER_CLASS) return Promise.resolve([]);
    const names = metadataOnly.transform(({ name }) => name);
    const options = { metadataOnly: true, query: { labelSelector: `!${PIN_OF}`, limit: 500 } };
    return once(this.#names, `${namespace}/${kind}`, () =>
      unless([403], this.#cluster.api.list({ resource: SOURCE_RESOURCES[kind], namespace }, names, options)),
    );
  }

  /** What the Secrets Store CSI driver has mounted in a namespace. */
  mounts(namespace: string): Promise<Mount[]> {
    const { api, kinds, log } = this.#cluster;
    return once(this.#mounts, namespace, async () => {
      if (!(await kinds.discovery().find(CSI_API, POD_STATUS_KIND))) return [];
      const mounts = await unless(
        [403],
        api.list({ resource: POD_STATUSES, namespace }, mountSchema, { query: { limit: 500 } }),
      );
      if (!mounts)
        log.warn("Cannot follow CSI rotations", {
          namespace,
          fix: `Grant "list" on "${POD_STATUSES.plural}"`,
        });
      return mounts ?? [];
    });
  }

  /** Whether a source has moved since this pass read it. Ask only after its last write. */
  moved(namespace: string, ref: SourceRef): Promise<boolean> {
    return once(
      this.#moved,
      `${namespace}/${sourceId(ref)}`,
      async () =>
        this.#firstVersions.get(placeOf(namespace, ref)) !==
        (await readSourceVersion(this.#cluster.api, namespace, ref)),
    );
  }

  versionNow(namespace: string, ref: SourceRef): Promise<string | undefined> {
    return readSourceVersion(this.#cluster.api, namespace, ref);
  }

  /** The key as it is in the cluster now. */
  freshKey(): Promise<DigestKey> {
    this.#key ??= this.#cluster.keys.read();
    return this.#key;
  }

  /** Whether a source has more than one consumer in a namespace. */
  hasCompany(namespace: string, source: SourceRef): Promise<boolean> {
    const selector = indexLabel(source);
    return once(
      this.#company,
      `${namespace}/${selector}`,
      async () => (await this.#cluster.records.page({ namespace, selector }, 2)).items.length > 1,
    );
  }

  /** The records of a namespace which have it that a node may keep a replaced source. */
  recordsOfCopies(namespace: string): Promise<WorkloadRecord[]> {
    return once(this.#records, namespace, () =>
      listRecords(this.#cluster.records, { namespace, selector: NODE_COPIES }),
    );
  }

  /** When the oldest revision was made that names a source, by lists from no earlier than `since`. */
  async firstNamed(namespace: string, source: string, since: number): Promise<number> {
    const { api, firstRevisions } = this.#cluster;
    const known = firstRevisions.get(namespace);
    if (known && known.at >= since) return known.bySource.get(source) ?? Infinity;
    const found = await once(this.#revisions, namespace, () => listFirstRevisions(api, namespace));
    firstRevisions.set(namespace, found);
    return found.bySource.get(source) ?? Infinity;
  }

  /** By when pods that may have gone since have read the name of a source, which was made at `createdAt`. */
  async firstRead(namespace: string, source: string, createdAt: number): Promise<number> {
    return (await this.firstNamed(namespace, source, createdAt)) + SOURCE_LAG;
  }

  /** The first few records of a source's consumers. */
  someConsumers(namespace: string, source: SourceRef): Promise<WorkloadRecord[]> {
    const selector = indexLabel(source);
    return once(
      this.#records,
      `${namespace}/${selector}`,
      async () => (await this.#cluster.records.page({ namespace, selector }, 10)).items,
    );
  }

  /** `null` where we may not read it. To a command, a cluster that has not been upgraded yet looks the same. */
  sourceRecord(ref: QueueRef): Promise<SourceRecord | undefined | null> {
    const { api, options } = this.#cluster;
    return once(this.#sourceRecords, `${ref.namespace}/${ref.source}`, () =>
      readSourceRecord(api, ref).catch((error: unknown) => {
        if (hasStatus(error, 403) || (error instanceof NoRecordKind && options.dryRun)) return null;
        throw error;
      }),
    );
  }

  oldHalts(): Promise<OldHalt[]> {
    this.#oldHalts ??= listOldHalts(this.#cluster.api, this.#cluster.options.keyNamespace);
    return this.#oldHalts;
  }

  neighbour(ref: WorkloadRef): Promise<Tracked | undefined> {
    return once(this.#neighbours, `${ref.namespace}/${workloadId(ref)}`, () =>
      readTracked(this.#cluster, ref),
    );
  }
}
