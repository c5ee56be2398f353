import { LRUCache } from "lru-cache";
import { MINUTE } from "../time.ts";

/** Since when the pods of a namespace have held each source, according to a list that was made `at` some time. */
export interface FirstStarts {
  at: number;
  /** By source, the earliest start in a pod that holds it, of a container that reads it, and of one that cannot do without. */
  bySource: Map<string, Record<"held" | "read" | "required", number>>;
}

/** By namespace. No pod can come to have started earlier, so a list goes on showing that none is older than a source from before it. */
export function firstStarts(): LRUCache<string, FirstStarts> {
  return new LRUCache({
    maxSize: 20_000,
    sizeCalculation: ({ bySource }) => 1 + bySource.size,
    ttl: 10 * MINUTE,
  });
}
