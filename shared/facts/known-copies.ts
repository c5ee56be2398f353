import type { WorkloadRecord } from "../record/record.ts";
import { type SourceRecord, wasCopied } from "../record/source-record.ts";
import type { Copies } from "../record/state.ts";
import { type Dependency, selectionOf } from "../sources/dependency.ts";
import type { Source } from "../sources/read.ts";
import { sourceId } from "../sources/source.ts";
import { SECOND } from "../time.ts";
import type { Reads } from "./reads.ts";
import { stateOf } from "./tracked.ts";

// A node's copy is the same for all pods on it. So whoever meets a source later goes by what its consumers' records have found.

export type Notes = Record<"cached" | "unproven", Copies[]>;

export interface KnownCopies extends Notes {
  /** The notes name every node that may keep a copy. */
  complete: boolean;
  /** Some node has kept one, according to the source's own record. */
  copied: boolean;
}

export function notesOn(source: string, records: WorkloadRecord[]): Notes {
  const noted = (kind: keyof Notes): Copies[] =>
    records.flatMap((record) => {
      const copies = stateOf(record).nodeCopies[kind];
      return copies?.causes.includes(source) ? { ...copies, causes: [source] } : [];
    });
  return { cached: noted("cached"), unproven: noted("unproven") };
}

/** A word from the second in which the source was made may be about the one before. */
export function isVouched(own: SourceRecord | null | undefined, createdAt: number): boolean {
  return own ? !wasCopied(own) && (own.spec.vouch?.at ?? 0) >= createdAt + SECOND : false;
}

/** Whether a record has followed a source up to this version, and would have noted any copy that matters to `dependency`. */
function isWitness(record: WorkloadRecord, dependency: Dependency, source: Source): boolean {
  const id = sourceId(dependency);
  const entry = record.status?.dependencies.find((each) => each.source === id);
  if (entry?.timeline?.version !== source.version || entry.ignored || entry.pinned) return false;
  if (!stateOf(record).nodeCopies.immutable?.includes(id)) return true;
  // It notes a replacement only when it rolls, and only for its own keys.
  const seesAll = ["any:*", selectionOf(dependency).join()].includes(entry.selection?.join() ?? "");
  return Boolean(source.immutable) && entry.digest === entry.timeline.digest && seesAll;
}

export async function readKnownCopies(
  reads: Reads,
  namespace: string,
  dependency: Dependency,
  source: Source,
): Promise<KnownCopies> {
  const id = sourceId(dependency);
  const [noting, consumers, own] = await Promise.all([
    reads.recordsOfCopies(namespace),
    reads.someConsumers(namespace, dependency),
    reads.sourceRecord({ namespace, source: id }),
  ]);
  return {
    ...notesOn(id, [...noting, ...consumers]),
    complete:
      isVouched(own, source.createdAt) || consumers.some((each) => isWitness(each, dependency, source)),
    copied: own ? wasCopied(own) : false,
  };
}
