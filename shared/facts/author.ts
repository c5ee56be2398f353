import * as z from "zod";
import type { DependencyFacts } from "../decision/inputs.ts";
import type { RecordedChange, RecordedDependency } from "../record/record.ts";
import { describeKeys } from "../sources/key-changes.ts";
import { lastWrite, MISSING, type Source, soleOwner } from "../sources/read.ts";
import { SECOND } from "../time.ts";
import type { Past, Stamp } from "./past.ts";

// An audit record says who wrote to a source, and not what. It may have been a label. So a user is named only if their
// record fits the very write that changed the keys, and no other write to the source.

export const writeSchema = z.object({
  actor: z
    .string()
    .max(256)
    .regex(/^[^\p{Cc}\p{Cf}]*$/u),
  /** When the answer went out, and when the request came in. */
  at: z.number(),
  began: z.number().optional(),
  /** The request's field manager. GKE gives only the first word of its user agent, such as `kubectl` for `kubectl-edit`. */
  manager: z.string().max(128).optional(),
  agent: z.string().max(128).optional(),
  deleted: z.boolean().optional(),
  trace: z
    .string()
    .regex(/^[0-9a-f]{32}$/)
    .optional(),
});

export type Write = z.infer<typeof writeSchema>;
type Made = NonNullable<Past["write"]>;
export type Author = Pick<DependencyFacts, "actor" | "disputed" | "trace">;

/** Where a record does not say how long its request took: at most this to fit the value's write, and this to fit any other. */
const [QUICK, SLOW] = [250, 2 * SECOND];

/** Whether a request can have left a stamp. A write that left none can be any request's. */
function fits({ manager, agent, at, began }: Write, stamp: Stamp | undefined, longest: number): boolean {
  if (!stamp) return true;
  const isBy =
    (manager ?? stamp.manager) === stamp.manager &&
    (agent === undefined || `${stamp.manager}-`.toLowerCase().startsWith(`${agent}-`.toLowerCase()));
  return isBy && stamp.at <= at && stamp.at + SECOND > (began ?? at - longest);
}

/** The requests that can have made a write. Removing a key or a source leaves no stamp, and so has none. */
function fitting(writes: Write[], made: Past["write"]): Write[] {
  return writes.filter((write) => !write.deleted && made?.stamp && fits(write, made.stamp, QUICK));
}

/** The one of those that can have made no other write. */
function certainOf(possible: Write[], made: Past["write"]): Write | undefined {
  return possible.find((write) => !made?.others.some((other) => fits(write, other, SLOW)));
}

/** Whether a write has brought all of a change. One that made the source may have copied values from who knows where. */
function isWholeChange({ changes }: DependencyFacts, entry: RecordedDependency, made: Made): boolean {
  const byIt = new Set(Object.values(made.changes ?? {}).flat());
  const keys = changes && Object.values(changes).flat();
  return made.replaced === entry.digest || Boolean(keys?.every((key) => byIt.has(key)));
}

/**
 * The field manager that has written all of the change that a workload is owed. `managedFields` only tells who owns the
 * keys now, and whoever makes the source anew owns them all.
 */
export function managerOf(
  facts: DependencyFacts,
  entry: RecordedDependency,
  made: Past["write"],
  source: Source,
): string | undefined {
  const { digest, changes, origin } = facts;
  const { owed, timeline } = entry;
  if (owed?.digest === digest) return owed.manager;
  if (!changes) return undefined;
  if (made && isWholeChange(facts, entry, made)) return made.stamp?.manager;
  const isRemade =
    timeline?.version === MISSING ||
    origin?.previous === MISSING ||
    source.createdAt > (timeline?.seenAt ?? 0);
  if (isRemade && entry.keyCount > 0) return undefined;

  // With no `origin`, the watch has said that there was one write since the last look. A removal leaves no name.
  if (changes.removed.length > 0 && (origin || owed)) return undefined;
  const keys = [...changes.added, ...changes.changed];
  const owner = soleOwner(source, keys, origin ? 0 : lastWrite(source, keys)?.at);
  // The digest also moves when the workload starts to read other keys.
  const replacesOwed =
    keys.length === 1 && owed?.keys === describeKeys(changes) && entry.basis === facts.basis;
  return !owed || owed.manager === owner || replacesOwed ? owner : undefined;
}

/** Who has made the change that a workload is owed, by the `writes` at hand and what its record has from earlier ones. */
export function authorOf(
  facts: DependencyFacts,
  entry: RecordedDependency,
  made: Past["write"],
  writes: Write[],
): Author {
  const { owed } = entry;
  const known = owed?.digest === facts.digest ? owed : undefined;
  const possible = fitting(writes, made);
  const certain = certainOf(possible, made);

  // The write may be only the last part of the change. Then the earlier parts must be the same user's.
  const isWhole = !made || isWholeChange(facts, entry, made);
  const earlier = isWhole || known?.actor ? [] : (owed?.digest === made?.replaced && owed?.actor) || "";

  const names = new Set([known?.actor ?? [], earlier, possible.map(({ actor }) => actor)].flat());
  const disputed = known?.disputed || names.size > 1 || undefined;
  return {
    actor: disputed ? undefined : (known?.actor ?? certain?.actor),
    disputed,
    trace: known?.trace ?? (certain ?? possible[0])?.trace,
  };
}

/** What `writes` that come after a roll have to add. A request that changed nothing can fit as well as the author's does. */
export function lateAuthorOf(
  rolled: RecordedChange | undefined,
  made: Past["write"],
  writes: Write[],
): Author {
  const possible = fitting(writes, made);
  if (!rolled || !made || rolled.disputed || possible.every(({ actor }) => actor === rolled.actor)) return {};
  if (new Set([rolled.actor ?? [], possible.map(({ actor }) => actor)].flat()).size > 1)
    return { disputed: true };
  const isWhole = made.changes ? rolled.keys === describeKeys(made.changes) : rolled.manager !== undefined;
  const actor = isWhole ? certainOf(possible, made)?.actor : undefined;
  return actor ? { actor, trace: rolled.trace } : {};
}
