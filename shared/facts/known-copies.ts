import type { RecordedDependency, WorkloadRecord } from "../record/record.ts";
import { type SourceRecord, wasCopied } from "../record/source-record.ts";
import type { Copies } from "../record/state.ts";
import { type Dependency, selectionOf } from "../sources/dependency.ts";
import { MISSING, type Source } from "../sources/read.ts";
import { sourceId } from "../sources/source.ts";
import { SECOND } from "../time.ts";
import type { Reads } from "./reads.ts";
import { stateOf } from "./tracked.ts";

// A node's copy is the same for all pods on it. So whoever meets a source later goes by what its consumers' records have found.

export type Notes = Record<"cached" | "unproven", Copies[]>;

export interface KnownCopies extends Notes {
  /** The notes name every node that may keep a copy. */
  complete: boolean;
  /** Where a record shows that an immutable source had this name before: the resource version by which that had gone. */
  goneBy: number | undefined;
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

function entryIn(record: WorkloadRecord, id: string): RecordedDependency | undefined {
  return record.status?.dependencies.find((each) => each.source === id);
}

/** Whether a record has followed a source up to this version, and would have noted any copy that matters to `dependency`. */
function isWitness(record: WorkloadRecord, dependency: Dependency, source: Source | undefined): boolean {
  const id = sourceId(dependency);
  const entry = entryIn(record, id);
  if (entry?.timeline?.version !== (source?.version ?? MISSING) || entry.ignored || entry.pinned)
    return false;
  if (!stateOf(record).nodeCopies.immutable?.includes(id)) return true;
  // It notes a replacement only when it rolls, and only for its own keys.
  const seesAll = ["any:*", selectionOf(dependency).join()].includes(entry.selection?.join() ?? "");
  return Boolean(source?.immutable) && entry.digest === entry.timeline.digest && seesAll;
}

/** Whether a record shows that an immutable source by this name has gone. That may have been nothing to its own pods. */
function showsEarlier(record: WorkloadRecord, id: string, source: Source | undefined): boolean {
  const wasImmutable = stateOf(record).nodeCopies.immutable?.includes(id) ?? false;
  return (wasImmutable && !source?.immutable) || entryIn(record, id)?.timeline?.wasImmutable === true;
}

export async function readKnownCopies(
  reads: Reads,
  namespace: string,
  dependency: Dependency,
  source: Source | undefined,
): Promise<KnownCopies> {
  const id = sourceId(dependency);
  const [noting, consumers, own] = await Promise.all([
    reads.recordsOfCopies(namespace),
    reads.someConsumers(namespace, dependency),
    reads.sourceRecord({ namespace, source: id }),
  ]);
  const since =
    source?.createdAt ?? Math.max(0, ...consumers.map((each) => entryIn(each, id)?.timeline?.since ?? 0));
  const showing = [
    ...(own && wasCopied(own) ? [own] : []),
    ...consumers.filter((each) => showsEarlier(each, id, source)),
  ].map(({ metadata }) => Number(metadata.resourceVersion));
  return {
    ...notesOn(id, [...noting, ...consumers]),
    complete: isVouched(own, since) || consumers.some((each) => isWitness(each, dependency, source)),
    goneBy: showing.length > 0 ? Math.max(...showing) : undefined,
  };
}
