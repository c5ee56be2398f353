import { LRUCache } from "lru-cache";
import { SECOND } from "../time.ts";
import type { Source } from "./read.ts";

/** Roughly what a source takes in memory, with its entries and their digests. */
export function sizeOf({ size, entries }: Source): number {
  return 1000 + size + 400 * entries.length;
}

/**
 * The large sources that were just read, by name and version. All who read one version share one copy, and so its
 * digests. Whatever does not fit is dropped, and is read again if need be.
 */
export function recentSources(): LRUCache<string, Source> {
  return new LRUCache({
    maxSize: 16 * 1024 * 1024,
    sizeCalculation: sizeOf,
    ttl: 3 * SECOND,
    ttlAutopurge: true,
    updateAgeOnGet: true,
  });
}
