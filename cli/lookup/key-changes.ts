import type { StringMap } from "../../shared/kube/metadata.ts";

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

/** Such as `password, +user, -host`. */
export function describeKeys({ added, changed, removed }: KeyChanges): string {
  return [...changed, ...added.map((key) => `+${key}`), ...removed.map((key) => `-${key}`)].join(", ");
}
