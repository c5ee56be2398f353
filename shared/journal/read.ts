import * as z from "zod";
import type { Decision } from "../decision/decide.ts";
import { time } from "../decision/facts.ts";
import { snapshotSchema } from "../decision/snapshot.ts";
import { parseOrRefuse } from "../events/body.ts";
import { Problem } from "../events/problem.ts";
import { makeEvent } from "../events/translate.ts";
import { stringMap } from "../kube/metadata.ts";
import { type JournalEntry, WRITE_RESULTS } from "../reconcile/context.ts";
import { SOURCE_CHANGED, SWEEP, WORKLOAD_CHANGED } from "../reconcile/event.ts";
import { JOURNAL_VERSION } from "./record.ts";

const versioned = z.object({ version: z.number() });

const recordSchema = z.object({
  version: z.literal(JOURNAL_VERSION),
  cluster: z.string().optional(),
  workload: z.object({
    apiVersion: z.string(),
    kind: z.string(),
    namespace: z.string(),
    name: z.string(),
    uid: z.string(),
  }),
  trigger: z.object({
    type: z.enum([SOURCE_CHANGED, WORKLOAD_CHANGED, SWEEP]),
    data: z.unknown(),
    actor: z.string().optional(),
    origin: z.object({ id: z.string(), source: z.string(), time: z.string().optional() }).optional(),
  }),
  snapshot: snapshotSchema,
  // Any reason is taken, so that one which today's code does not know shows as a difference.
  decision: z
    .looseObject({
      action: z.string(),
      reason: z.string(),
      sources: z.array(z.string()),
      labels: stringMap,
      until: time.nullish(),
      on: z.string().optional(),
      pod: z.object({ name: z.string(), uid: z.string() }).optional(),
    })
    .transform((decision) => decision as Decision),
  write: z.object({ result: z.enum(WRITE_RESULTS), error: z.string().optional() }),
});

/** Reads the data of a decision event, or refuses it with the cause. */
export function readRecord(data: unknown): JournalEntry {
  const { version } = parseOrRefuse(versioned, data, "decision");
  if (version > JOURNAL_VERSION)
    throw new Problem(400, `A decision in format ${version}, which needs a newer reroll`);
  const { trigger, version: _, ...record } = parseOrRefuse(recordSchema, data, "decision");
  return {
    ...record,
    trigger: { ...makeEvent(trigger.type, trigger.data, trigger.actor), origin: trigger.origin },
  };
}
