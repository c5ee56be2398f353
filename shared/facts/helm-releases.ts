import * as z from "zod";
import { toBase64, utf8 } from "../bytes.ts";
import type { ApiClient } from "../kube/client.ts";
import type { StringMap } from "../kube/metadata.ts";
import {
  type Manifest,
  objectIn,
  type PendingRevision,
  readManifest,
  readPendingRevision,
} from "../sources/helm-release.ts";
import type { Source } from "../sources/read.ts";
import type { SourceRef } from "../sources/source.ts";
import { targetOf, valueAt, type Workload } from "../workloads/workload.ts";
import { once } from "./once.ts";

// Wait only for a write that is sure to be visible. Otherwise reroll could wait for Helm while Helm waits for the pods.

/** Whether `next` sets an entry of a plain map that is still as `previous` had it. */
function entriesLag(previous: unknown, next: unknown, live: unknown): boolean {
  return Object.entries(Object(next)).some(([key, value]) => {
    const before = valueAt(previous, [key]) ?? undefined;
    return value && value !== before && valueAt(live, [key]) === before;
  });
}

/**
 * Whether `next` changes a field, or lengthens a list, that is still as `previous` had it. A new field does not count, since
 * the API server may drop it. Nor does `resources`, whose quantities it respells.
 */
function fieldsLag(previous: unknown, next: unknown, live: unknown): boolean {
  if (live === undefined) return false;
  if (typeof next !== "object" || next === null)
    return Boolean(next) && next !== previous && live === previous;
  const [before = 0, after = 0, present] = [previous, next, live].map((each) =>
    Array.isArray(each) ? each.length : 0,
  );
  const lengthened = before > 0 && after > before && present === before;
  return (
    lengthened ||
    Object.entries(next).some(
      ([field, value]) =>
        field !== "resources" && fieldsLag(valueAt(previous, [field]), value, valueAt(live, [field])),
    )
  );
}

function templateLags(...versions: [previous: unknown, next: unknown, live: unknown]): boolean {
  const lags = (compare: typeof fieldsLag, ...path: string[]): boolean => {
    const [previous, next, live] = versions.map((each) => valueAt(each, path));
    return compare(previous, next, live);
  };
  return (
    lags(entriesLag, "metadata", "labels") ||
    lags(entriesLag, "metadata", "annotations") ||
    lags(fieldsLag, "spec")
  );
}

/** The values that a manifest gives a source, by key, in base64. */
function statedValues({ kind }: SourceRef, object: unknown): StringMap {
  const entriesOf = (field: string, encoded: boolean): [string, string][] =>
    Object.entries(Object(valueAt(object, [field]))).flatMap(([key, value]) =>
      typeof value === "string" ? [[key, encoded ? value.replace(/\s/g, "") : toBase64(utf8(value))]] : [],
    );
  return Object.fromEntries([
    ...entriesOf("data", kind === "Secret"),
    ...entriesOf("binaryData", true),
    ...entriesOf("stringData", false),
  ]);
}

/** The pending Helm releases, as one pass sees them. No value gets past this file. */
export class HelmReleases {
  readonly #api: ApiClient;
  readonly #pending = new Map<string, Promise<PendingRevision | undefined>>();
  readonly #manifests = new Map<string, Promise<Manifest[]>>();

  constructor(api: ApiClient) {
    this.#api = api;
  }

  pending(release: string): Promise<PendingRevision | undefined> {
    return once(this.#pending, release, () => readPendingRevision(this.#api, release));
  }

  /** Whether a pending release has yet to write a change to a workload's pod template, or to one of its `sources`. */
  async isWriting(
    release: string,
    workload: Workload,
    sources: SourceRef[],
    read: (source: SourceRef) => Promise<Source | undefined>,
  ): Promise<boolean> {
    const manifests = await this.#previousAndNext(release);
    const versionsOf = (kind: string, name: string): unknown[] =>
      manifests.map((manifest) => objectIn(manifest, kind, name));
    const { kind, name } = workload;
    const [previous, next] = versionsOf(kind.kind, name).map((each) => valueAt(each, kind.templatePath));
    const live = next && valueAt(await this.#api.get(targetOf(workload), z.unknown()), kind.templatePath);
    if (templateLags(previous, next, live)) return true;

    for (const source of sources) {
      const [before, after] = versionsOf(source.kind, source.name).map((each) => statedValues(source, each));
      const entries = (await read(source))?.entries ?? [];
      const present = Object.fromEntries(entries.map(({ key, value }) => [key, toBase64(value)]));
      if (entriesLag(before, after, present)) return true;
    }
    return false;
  }

  #previousAndNext(release: string): Promise<Manifest[]> {
    return once(this.#manifests, release, async () => {
      const revision = await this.pending(release);
      const numbers = revision ? [revision.number - 1, revision.number] : [];
      return Promise.all(numbers.map((number) => readManifest(this.#api, release, number)));
    });
  }
}
