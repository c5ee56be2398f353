import type { StringMap } from "../kube/metadata.ts";

export interface KeyChanges {
  added: string[];
  changed: string[];
  removed: string[];
}

/** Compares two maps of key names to digests. */
export function keyChanges(before: StringMap, after: StringMap): KeyChanges {
  const [old, now] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return {
    added: [...now.keys()].filter((key) => !old.has(key)).sort(),
    changed: [...now.keys()].filter((key) => old.has(key) && old.get(key) !== now.get(key)).sort(),
    removed: [...old.keys()].filter((key) => !now.has(key)).sort(),
  };
}

/** Such as `password, +user, -host`. Beyond `most` names, the rest are counted. */
export function describeKeys(
  { added, changed, removed }: KeyChanges,
  most = Number.POSITIVE_INFINITY,
): string {
  const names = [...changed, ...added.map((key) => `+${key}`), ...removed.map((key) => `-${key}`)];
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}
