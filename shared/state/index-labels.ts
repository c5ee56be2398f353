import { FORMAT } from "../sources/digest.ts";
import { fingerprint } from "../fingerprint.ts";
import type { StringMap } from "../kube/metadata.ts";
import { isObjectName } from "../kube/resources.ts";
import type { SourceKind, SourceRef } from "../sources/source.ts";
import { SECOND } from "../time.ts";

/** What the pods last got of one dependency. */
export interface Baseline {
  basis: string;
  digest: string;
  /** How many consumed keys there were. A drop shows a removal, which `managedFields` does not date. */
  keyCount: number;
  /** It was recorded at first sight, and pods that started before this second may not have it. */
  doubtBefore?: number | undefined;
}

/** Why an index label holds no digest. */
export type Placeholder = "missing" | "ignored" | "held";

/**
 * The label that says "I consume this source". No object name holds the `_` of a shortened one.
 *
 * @example indexLabel({ kind: "Secret", name: "db" }) // "secret.reroll.dev/db"
 */
export function indexLabel({ kind, name, from }: SourceRef): string {
  const prefix = `${kind.toLowerCase()}.reroll.dev/`;
  if (from) return `${prefix}${from.slice(0, 20)}_${name.slice(0, 25)}_${fingerprint([from, name], 16)}`;
  if (name.length <= 63 && isObjectName(name)) return prefix + name;
  const start = /^[a-z0-9][-a-z0-9.]{0,45}/.exec(name)?.[0] ?? "invalid";
  return `${prefix}${start}_${fingerprint(name, 16)}`;
}

export function isIndexLabel(key: string): boolean {
  return /^(configmap|secret|secretproviderclass)\.reroll\.dev\//.test(key);
}

/** Whether an index label names a source in another namespace. */
export function isCrossNamespace(label: string): boolean {
  return label.split("_").length === 3;
}

/** The index label that says "a new source of this kind may match a pattern of mine". */
export function patternLabel(kind: SourceKind): string {
  return `${kind.toLowerCase()}.reroll.dev/by_pattern`;
}

/**
 * A write that changes nothing takes no field from its manager. So where `differentFrom` is the same
 * baseline, it is spelled with a leading zero, and the label becomes ours.
 */
export function formatBaseline(
  { basis, digest, keyCount, doubtBefore }: Baseline,
  differentFrom?: string,
): string {
  const rest = doubtBefore ? `${keyCount}-${(doubtBefore / SECOND).toString(36)}` : keyCount;
  const value = `${basis}.${digest}-${rest}`;
  return value === differentFrom ? `${basis}.${digest}-0${rest}` : value;
}

export function formatPlaceholder(basis: string, placeholder: Placeholder): string {
  return `${basis}.${placeholder}`;
}

/** Gives `undefined` for a placeholder and for anything else that is no baseline. */
export function parseBaseline(value: string | undefined): Baseline | undefined {
  const [, basis, digest, keyCount, doubt] =
    /^([^.]+)\.([0-9a-f]{32})-(\d+)(?:-([0-9a-z]+))?$/.exec(value ?? "") ?? [];
  const doubtBefore = doubt ? Number.parseInt(doubt, 36) * SECOND : undefined;
  return basis && digest ? { basis, digest, keyCount: Number(keyCount), doubtBefore } : undefined;
}

/** Only an index label states its format. Others hold words that users choose, such as a Rollout named `v2-api`. */
export function isNewerFormat(labels: StringMap): boolean {
  return Object.entries(labels).some(
    ([key, value]) => isIndexLabel(key) && Number(/^v(\d+)-/.exec(value)?.[1]) > FORMAT,
  );
}
