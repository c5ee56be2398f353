import * as z from "zod";
import type { Decision } from "../decision/decide.ts";
import type { Outcome } from "../decision/reasons.ts";
import { snapshotSchema } from "../decision/snapshot.ts";
import { parseOrRefuse } from "../events/body.ts";
import { Problem } from "../events/problem.ts";
import { makeEvent } from "../events/translate.ts";
import { oldDecisionSchema, oldSnapshotSchema } from "../migration/journal.ts";
import { type JournalEntry, WRITE_RESULTS } from "../reconcile/context.ts";
import { CHANGE_DUE, SOURCE_CHANGED, SWEEP, WORKLOAD_CHANGED } from "../reconcile/event.ts";
import { type Milestone, milestoneSchema, workloadNameSchema } from "../record/record.ts";
import { time } from "../record/time.ts";
import { type About, JOURNAL_VERSION } from "./record.ts";

/** An entry in format 1, which is shown as it was recorded. */
export interface OldEntry extends Omit<JournalEntry, "snapshot" | "decision"> {
  asRecorded: true;
  snapshot: z.infer<typeof oldSnapshotSchema>;
  decision: z.infer<typeof oldDecisionSchema>;
}

export type AnyEntry = JournalEntry | OldEntry;

const aboutSchema = z.object({
  version: z.number(),
  cluster: z.string().optional(),
  workload: workloadNameSchema,
  milestones: z.array(milestoneSchema).optional(),
});

const entrySchema = aboutSchema.omit({ version: true }).extend({
  trigger: z
    .object({
      type: z.enum([SOURCE_CHANGED, WORKLOAD_CHANGED, CHANGE_DUE, SWEEP]),
      data: z.unknown(),
      actor: z.string().optional(),
      traceparent: z.string().optional(),
      origin: z.object({ id: z.string(), source: z.string(), time: z.string().optional() }).optional(),
    })
    .transform(({ type, data, actor, ...rest }) => ({ ...makeEvent(type, data, actor), ...rest })),
  traces: z.array(z.string()).optional(),
  write: z.object({ result: z.enum(WRITE_RESULTS), error: z.string().optional() }),
});

/** Any reason is taken, so that one which today's code does not know shows as a difference. */
const decisionSchema = z
  .looseObject({
    action: z.string(),
    reason: z.string(),
    sources: z.array(z.string()),
    until: time.optional(),
    on: z.string().optional(),
  })
  .transform((decision) => decision as Outcome as Decision);

const currentSchema = entrySchema.extend({ snapshot: snapshotSchema, decision: decisionSchema });
const oldSchema = entrySchema.extend({ snapshot: oldSnapshotSchema, decision: oldDecisionSchema });

function versionOf(data: unknown): number {
  const { version } = parseOrRefuse(aboutSchema.pick({ version: true }), data, "decision");
  if (version > JOURNAL_VERSION)
    throw new Problem(400, `A decision in format ${version}, which needs a newer reroll`);
  return version;
}

/** Reads the data of a decision event, or refuses it with the cause. */
export function readEntry(data: unknown): AnyEntry {
  return versionOf(data) === JOURNAL_VERSION
    ? parseOrRefuse(currentSchema, data, "decision")
    : { ...parseOrRefuse(oldSchema, data, "decision"), asRecorded: true };
}

/** Reads only as much of it as a notification needs. */
export function readMilestones(data: unknown): About & { milestones: Milestone[] } {
  versionOf(data);
  const { cluster, workload, milestones = [] } = parseOrRefuse(aboutSchema, data, "decision");
  return { cluster, workload, milestones };
}
