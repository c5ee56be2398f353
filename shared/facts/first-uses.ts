import { LRUCache } from "lru-cache";
import { MINUTE } from "../time.ts";

/** Since when the pods or the revisions of a namespace have used each source, according to a list that was made `at` some time. */
export interface FirstUses<T> {
  at: number;
  bySource: Map<string, T>;
}

/** The earliest start in a pod that holds a source, of a container that reads it, and of one that cannot do without. */
export type FirstStarts = FirstUses<Record<"held" | "read" | "required", number>>;
export const NEVER = { held: Infinity, read: Infinity, required: Infinity };
/** When the oldest revision that names a source was made. */
export type FirstRevisions = FirstUses<number>;

/** By namespace. Nothing can come to be older, so a list stays good for every source from before it. */
export function firstUses<T extends FirstUses<unknown>>(): LRUCache<string, T> {
  return new LRUCache({
    maxSize: 20_000,
    sizeCalculation: ({ bySource }) => 1 + bySource.size,
    ttl: 10 * MINUTE,
  });
}
