import * as z from "zod";
import type { DependencyFacts } from "../decision/inputs.ts";
import type { RecordedDependency } from "../record/record.ts";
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
  /** The request's field manager, or else the first word of its user agent. */
  manager: z.string().max(128).optional(),
  deleted: z.boolean().optional(),
  trace: z
    .string()
    .regex(/^[0-9a-f]{32}$/)
    .optional(),
});

export type Write = z.infer<typeof writeSchema>;
export type Author = Pick<DependencyFacts, "actor" | "disputed" | "trace">;

/** How long a request is taken to have lasted, where its record does not say. */
const USUAL_REQUEST = 2 * SECOND;

/** Whether a request can have left a stamp. A write that left none can be any request's. */
function fits({ manager, at, began = at - USUAL_REQUEST }: Write, stamp: Stamp | undefined): boolean {
  if (!stamp) return true;
  const isBy =
    manager === undefined || `${stamp.manager}-`.toLowerCase().startsWith(`${manager}-`.toLowerCase());
  return isBy && stamp.at <= at && stamp.at + SECOND > began;
}

/** A source that is gone has no past to look at. But a request to delete it can have done nothing else. */
function deletions(
  { digest, seenAt }: DependencyFacts,
  { timeline }: RecordedDependency,
  writes: Write[],
): Write[] {
  const isSeen = timeline?.digest === digest;
  const from = (isSeen ? timeline.since - USUAL_REQUEST : timeline?.seenAt) ?? 0;
  const until = isSeen ? timeline.since : seenAt;
  return writes.filter(({ deleted, at }) => deleted && at >= from - SECOND && at <= until + USUAL_REQUEST);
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
  const fitting =
    facts.createdAt === undefined
      ? deletions(facts, entry, writes)
      : writes.filter((write) => !write.deleted && made?.stamp && fits(write, made.stamp));
  const certain = fitting.find((write) => !made?.others.some((other) => fits(write, other)));

  // The write may be only the last part of the change. Then the earlier parts must be the same user's.
  const byIt = new Set(Object.values(made?.changes ?? {}).flat());
  const keys = facts.changes && Object.values(facts.changes).flat();
  const isWhole = !made || made.replaced === entry.digest || keys?.every((key) => byIt.has(key));
  const earlier = isWhole || known?.actor ? [] : (owed?.digest === made?.replaced && owed?.actor) || "";

  const names = new Set([known?.actor ?? [], earlier, fitting.map(({ actor }) => actor)].flat());
  const disputed = known?.disputed || names.size > 1 || undefined;
  return {
    actor: disputed ? undefined : (known?.actor ?? certain?.actor),
    disputed,
    trace: known?.trace ?? (certain ?? fitting[0])?.trace,
  };
}
