import * as z from "zod";
import { fromBase64, utf8 } from "../bytes.ts";
import { fingerprint } from "../fingerprint.ts";
import type { ApiClient } from "../kube/client.ts";
import {
  type ManagedFieldsEntry,
  metadataOnly,
  metadataSchema,
  owns,
  type StringMap,
  stringMap,
} from "../kube/metadata.ts";
import { isObjectName } from "../kube/resources.ts";
import { isAddressedToUs } from "../names.ts";
import { type Delivery, deliveryOf } from "./delivery.ts";
import { SOURCE_RESOURCES, type SourceEntry, type SourceKind, type SourceRef } from "./source.ts";

/** A source's content. It goes to the digest and nowhere else. */
export interface Source {
  version: string;
  entries: SourceEntry[];
  /** The characters of its keys and values. */
  size: number;
  labels: StringMap;
  /** Those that can be settings. The others are dropped, since they can hold the content. */
  annotations: StringMap;
  createdAt: number;
  immutable?: boolean | undefined;
  delivery?: Delivery | undefined;
  writers: ManagedFieldsEntry[];
  /** Stands for all of its labels and annotations. It has no key, so it goes to the digest and nowhere else. */
  metadataHash?: string;
}

/** Stands for the version of a source that does not exist. */
export const MISSING = "none";

export function sourceSettings(annotations: StringMap): StringMap {
  return Object.fromEntries(
    Object.entries(annotations).filter(([key, value]) => isAddressedToUs(key) || value === "true"),
  );
}

function sourceSchema(kind: SourceKind): z.ZodType<Source> {
  return z
    .object({
      metadata: metadataSchema,
      data: stringMap,
      binaryData: stringMap,
      immutable: z.boolean().optional(),
    })
    .transform(({ metadata, data, binaryData, immutable }) => ({
      version: metadata.resourceVersion,
      entries: sourceEntries(kind, { data, binaryData }),
      size: [data, binaryData]
        .flatMap(Object.entries)
        .reduce((sum, [key, text]) => sum + key.length + text.length, 0),
      labels: metadata.labels,
      annotations: sourceSettings(metadata.annotations),
      createdAt: metadata.creationTimestamp,
      immutable,
      delivery: deliveryOf(metadata.annotations),
      writers: metadata.managedFields,
      metadataHash: fingerprint([metadata.labels, metadata.annotations, metadata.uid], 32),
    }));
}

/** Most readers want a few keys, or have the digests already. So a value is decoded only when it is asked for. */
class Entry implements SourceEntry {
  readonly key: string;
  readonly binary: boolean;
  readonly #text: string;
  readonly #decode: (text: string) => Uint8Array;

  constructor(key: string, text: string, decode: (text: string) => Uint8Array, binary: boolean) {
    this.key = key;
    this.binary = binary;
    this.#text = text;
    this.#decode = decode;
  }

  get value(): Uint8Array {
    return this.#decode(this.#text);
  }
}

function entriesOf(map: StringMap, decode: (text: string) => Uint8Array, binary: boolean): SourceEntry[] {
  return Object.entries(map).map(([key, text]) => new Entry(key, text, decode, binary));
}

export function sourceEntries(
  kind: SourceKind,
  { data, binaryData }: Record<"data" | "binaryData", StringMap>,
): SourceEntry[] {
  return [
    ...entriesOf(data, kind === "Secret" ? fromBase64 : utf8, false),
    ...entriesOf(binaryData, fromBase64, true),
  ];
}

/** Reads a ConfigMap or Secret as the API server gives it. */
export const SOURCE_SCHEMAS: Record<SourceKind, z.ZodType<Source>> = {
  ConfigMap: sourceSchema("ConfigMap"),
  Secret: sourceSchema("Secret"),
  SecretProviderClass: sourceSchema("SecretProviderClass"),
};

/** Resolves to `undefined` for a missing source. A template can name one that could never exist. */
export async function readSource(
  api: ApiClient,
  namespace: string,
  ref: SourceRef,
): Promise<Source | undefined> {
  if (!isObjectName(ref.name)) return undefined;
  return api.get(
    { resource: SOURCE_RESOURCES[ref.kind], namespace: ref.from ?? namespace, name: ref.name },
    SOURCE_SCHEMAS[ref.kind],
  );
}

export async function readSourceVersion(
  api: ApiClient,
  namespace: string,
  ref: SourceRef,
): Promise<string | undefined> {
  if (!isObjectName(ref.name)) return undefined;
  const target = { resource: SOURCE_RESOURCES[ref.kind], namespace: ref.from ?? namespace, name: ref.name };
  return (await api.get(target, metadataOnly, { metadataOnly: true }))?.resourceVersion;
}

/** The second of the last edit that has a date, whatever that was to. */
export function lastEditOf({ writers, createdAt }: Source): number | undefined {
  return writers.length > 0 ? Math.max(createdAt, ...writers.map(({ time }) => time ?? 0)) : undefined;
}

function ownsKey(writer: ManagedFieldsEntry, key: string): boolean {
  return ["data", "binaryData", "stringData"].some((field) => owns(writer, field, key));
}

/** Whether a key's date may be too early. With server-side apply, a manager can take over another's value and keep its own date. */
export function isApplied({ writers }: Source, key: string): boolean {
  return !writers.some((writer) => writer.operation === "Update" && ownsKey(writer, key));
}

/**
 * Who last wrote one of `keys`, and in which second, as far as `managedFields` tells. The time also moves when the same
 * manager edits something else, and not when a key is removed. A key that no manager owns has no date.
 */
export function lastWrite(
  { writers, createdAt }: Source,
  keys: string[],
): { at: number; manager: string } | undefined {
  if (!keys.every((key) => writers.some((writer) => ownsKey(writer, key)))) return undefined;
  const [last] = writers
    .filter((writer) => keys.some((key) => ownsKey(writer, key)))
    .sort((a, b) => (b.time ?? 0) - (a.time ?? 0));
  return last && { at: Math.max(createdAt, last.time ?? 0), manager: last.manager };
}

/** The one field manager that owns any of `keys` and has written `since` a time. Another can come to share a key by applying the value that it has. */
export function soleOwner(source: Source, keys: string[], since = 0): string | undefined {
  const owners = source.writers.filter(
    (writer) => (writer.time ?? 0) >= since && keys.some((key) => ownsKey(writer, key)),
  );
  const last = lastWrite(source, keys)?.manager;
  return owners.every(({ manager }) => manager === last) ? last : undefined;
}
