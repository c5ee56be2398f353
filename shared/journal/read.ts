import * as z from "zod";
import type { Decision } from "../decision/decision.ts";
import type { Snapshot } from "../decision/snapshot.ts";
import type { OptIn } from "../policy/policy.ts";
import { makeEvent } from "../events/translate.ts";
import { SOURCE_CHANGED, SWEEP, WORKLOAD_CHANGED } from "../reconcile/event.ts";
import { parseOrRefuse } from "../events/body.ts";
import { Problem } from "../events/problem.ts";
import { stringMap } from "../kube/metadata.ts";
import { STRATEGIES } from "../pacing/settings.ts";
import { BLOCKERS } from "../workloads/progress.ts";
import { type DecisionRecord, JOURNAL_VERSION, WRITE_RESULTS } from "./record.ts";

/** Up to the last moment that `Date` can hold. */
const time = z.number().min(0).max(8.64e15);
const strings = z.array(z.string());
const amount = z.number().min(0).nullable();

const scheduleSchema = z.object({ frozen: z.boolean(), window: z.string().nullable() });

const pacingSchema = scheduleSchema.extend({
  cooldown: amount,
  deadline: amount,
  delay: z.number().optional(),
  progressDeadline: z.number(),
  approval: z.boolean(),
  after: strings,
  circuitBreaker: z.boolean(),
  strategy: z.enum(STRATEGIES),
  maxInFlight: amount,
  maxInFlightPerNamespace: amount,
  desired: z.number(),
  existing: z.number(),
  available: z.number(),
});

const queueSchema = z.object({
  source: z.string(),
  consumers: z.number(),
  flights: z.array(
    z.object({ workload: z.string(), tag: z.string(), state: z.enum(["first", "retry", "failed"]) }),
  ),
  culpritGone: z.boolean(),
});

const snapshotSchema: z.ZodType<Snapshot> = z.object({
  now: time,
  settle: z.number(),
  deferred: z.boolean(),
  forced: z.boolean(),
  keyCreatedAt: time,
  optIn: z.object({ enabled: z.boolean().nullable(), rule: z.string() }).transform((optIn) => optIn as OptIn),
  workload: z.object({
    deleting: z.boolean(),
    labels: stringMap,
    foreign: stringMap,
    template: z.string(),
    lastRoll: z.object({ at: z.number(), configHash: z.string() }).nullable(),
    olderPods: z.boolean(),
    rolloutUnderWay: z.boolean(),
    blocker: z.enum(BLOCKERS).nullable(),
    restartAt: time.optional(),
    stopsFirst: z.boolean().optional(),
  }),
  dependencies: z.array(
    z.object({
      source: z.string(),
      label: z.string(),
      basis: z.string(),
      digest: z.string(),
      keys: stringMap,
      ignored: z.boolean(),
      missing: strings,
      writtenAt: time.nullable(),
      seenAt: time,
      earlierSeenAt: time.nullable(),
      maxInFlight: z.string().optional(),
      delivered: z.boolean().optional(),
      immutableSince: time.optional(),
    }),
  ),
  missingUntracked: strings,
  pacing: pacingSchema.optional(),
  signposts: stringMap.optional(),
  evidence: z.object({
    pods: z
      .array(
        z.object({
          current: z.boolean(),
          scheduled: z.boolean(),
          createdAt: time,
          starts: z.array(time),
          evictable: z.object({ name: z.string(), uid: z.string(), ready: z.boolean() }).optional(),
        }),
      )
      .nullish(),
    lastRollAt: time.nullish(),
    relabels: z.object({ count: z.number(), at: time }).nullish(),
    admissionAltersTemplate: z.boolean().optional(),
    holders: z
      .array(
        z.object({
          sources: strings,
          node: z.string(),
          own: z.boolean(),
          terminating: z.boolean(),
          starts: z.array(time),
        }),
      )
      .nullish(),
    namespace: scheduleSchema.nullish(),
    queues: z.array(queueSchema).optional(),
    upstreams: z
      .array(z.object({ workload: z.string(), ready: z.boolean(), cycle: strings.nullable() }))
      .optional(),
    fullPool: z.string().nullish(),
  }),
});

const versioned = z.object({ version: z.number() });

const recordSchema = z.object({
  version: z.literal(JOURNAL_VERSION),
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
      sources: strings,
      labels: stringMap,
      until: time.nullish(),
      on: z.string().optional(),
      pod: z.object({ name: z.string(), uid: z.string() }).optional(),
    })
    .transform((decision) => decision as Decision),
  write: z.object({ result: z.enum(WRITE_RESULTS), error: z.string().optional() }),
});

/** Reads the data of a decision event, or refuses it with the cause. */
export function readRecord(data: unknown): DecisionRecord {
  const { version } = parseOrRefuse(versioned, data, "decision");
  if (version > JOURNAL_VERSION)
    throw new Problem(400, `A decision in format ${version}, which needs a newer reroll`);
  const { trigger, ...record } = parseOrRefuse(recordSchema, data, "decision");
  return {
    ...record,
    trigger: { ...makeEvent(trigger.type, trigger.data, trigger.actor), origin: trigger.origin },
  };
}
