import * as z from "zod";
import { fingerprint } from "../fingerprint.ts";
import { metadataSchema } from "../kube/metadata.ts";
import { isObjectName } from "../kube/resources.ts";
import { conditionSchema, outboxSchema } from "./record.ts";
import { freezeOrderSchema } from "./requests.ts";
import { time } from "./time.ts";

// The SourceRecord, which docs/reference/records.md describes. infra/chart/files/record-crd.yaml has the same fields.

const SOURCE_RECORD_FORMAT = 1;

/** What a record can stand for beside a source. The first has the installation's caps, and either can have a freeze. */
export const INSTALLATION = "installation";
export const NAMESPACE = "namespace";
/** Before a source, as in `shared/configmap/ca-bundle`, it stands for the copies in all namespaces. */
export const SHARED = "shared/";

const CHANGE_STATES = ["rolling", "waiting", "halted", "failed", "done", "withdrawn", "superseded"] as const;

const names = z.array(z.string());

const changeSchema = z.object({
  id: z.string(),
  since: time,
  values: names,
  /** Such as `password, +user`. */
  keys: z.string().optional(),
  actor: z.string().optional(),
  manager: z.string().optional(),
  trace: z.string().optional(),
  state: z.enum(CHANGE_STATES),
  /** How many consumers it concerns, and how they stand. Those that are not counted wait at a gate. */
  total: z.number(),
  done: z.number(),
  rolling: z.number(),
  queued: z.number(),
  failed: z.number(),
  wave: z.number(),
  waves: z.number(),
  haltedBy: z.string().optional(),
  cause: z.string().optional(),
  promoted: z.boolean().optional(),
  /** The cluster that it has to pass first, and has not. */
  waitsFor: z.string().optional(),
  /** What people have been told of it. */
  told: names,
});

const haltSchema = z.object({
  values: names,
  at: time,
  /** Whose roll has failed, and how. A halt from before the upgrade has no `uid`. */
  workload: z.string(),
  namespace: z.string(),
  uid: z.string().optional(),
  /** Where that was, if not in this cluster. */
  cluster: z.string().optional(),
  /** `reroll fail` has raised it, and `workload` is who ran that. */
  asked: z.boolean().optional(),
  cause: z.string().optional(),
  /** It was resumed, or its workload has recovered. */
  ended: z.boolean().optional(),
  /** When a consumer last had these values, to the hour. */
  seenAt: time,
});

/** What this cluster tells later ones. Its values are digested under the key that they share, which `key` stands for. */
const resultsSchema = z.object({
  key: z.string(),
  /** Latest first. */
  passed: names,
  failed: z.array(haltSchema.pick({ values: true, workload: true, cluster: true, asked: true, cause: true })),
});

/** What an earlier cluster has said of the values that are owed here. */
const afterSchema = z.object({
  cluster: z.string(),
  /** The values that may go on. Those that somebody has `waived` are among them. */
  cleared: names,
  waived: names,
  /** Why the rest wait. With `trouble`, waiting will not help. */
  why: z.string().optional(),
  trouble: z.boolean().optional(),
  /** The clusters that they wait for, nearest first. */
  chain: names,
});

/** Lets one workload roll once. */
const ticketSchema = z.object({
  uid: z.string(),
  at: time,
  /** The time of its last roll, so that the next one uses the ticket up. */
  after: time,
  /** Stands for the values that it may get. The first to try a value may get any newer one too. */
  only: z.string().optional(),
  /** The rolls that count against the same cap. */
  pool: z.string().optional(),
});

export const sourceSpecSchema = z.object({
  freeze: freezeOrderSchema.optional(),
  /** Ends the halts up to this time. */
  resume: z.object({ by: z.string().optional(), at: time }).optional(),
  /** No node keeps a copy of a source that had its name before this time. */
  vouch: z.object({ by: z.string().optional(), at: time }).optional(),
  /** Halts these values. */
  fail: z.object({ values: names, reason: z.string(), by: z.string().optional(), at: time }).optional(),
  /** Skips the remaining waves of the change with this ID. */
  promote: z.object({ change: z.string(), by: z.string().optional(), at: time }).optional(),
});

export const sourceStatusSchema = z.object({
  format: z.literal(SOURCE_RECORD_FORMAT),
  /** The present change's state, or `idle`, and its progress, such as `12/40`. */
  state: z.string(),
  progress: z.string().optional(),
  conditions: z.array(conditionSchema),
  due: time.optional(),
  /** A long list of consumers is not read again before this time. */
  restUntil: time.optional(),
  change: changeSchema.optional(),
  /** The ten changes before, latest first. */
  history: z.array(changeSchema),
  halts: z.array(haltSchema),
  results: resultsSchema.optional(),
  after: afterSchema.optional(),
  tickets: z.array(ticketSchema),
  /** Under a cap: who gets the next tickets, so that not every roll costs a list of all consumers. */
  next: z.array(ticketSchema),
  /** The workloads that have not used their ticket in time. */
  lapsed: names,
  /** The namespace that got the last ticket under the installation's caps. */
  servedLast: z.string().optional(),
  /** When it last replaced an immutable source of which a node kept the copy. */
  copiedAt: time.optional(),
  handled: z.object({ freeze: time, resume: time, fail: time, promote: time }).partial(),
  outbox: outboxSchema.optional(),
});

export const sourceRecordSchema = z
  .object({
    metadata: metadataSchema,
    source: z.string().default(""),
    spec: sourceSpecSchema.catch({}),
    status: z.unknown().optional(),
  })
  .transform(({ status, ...record }) => ({
    ...record,
    status: sourceStatusSchema.safeParse(status).data,
    isNewer: Object(status).format > SOURCE_RECORD_FORMAT,
  }));

export type SourceRecord = z.infer<typeof sourceRecordSchema>;
export type SourceSpec = z.infer<typeof sourceSpecSchema>;
export type SourceStatus = z.infer<typeof sourceStatusSchema>;
export type SourceChange = z.infer<typeof changeSchema>;
export type Halt = z.infer<typeof haltSchema>;
export type Results = z.infer<typeof resultsSchema>;
export type After = z.infer<typeof afterSchema>;
export type Ticket = z.infer<typeof ticketSchema>;

export const NO_CHANGE: SourceStatus = {
  format: SOURCE_RECORD_FORMAT,
  state: "idle",
  conditions: [],
  history: [],
  halts: [],
  tickets: [],
  next: [],
  lapsed: [],
  handled: {},
};

/** Such as `secret-db`. One that is too long, or could be another source's too, ends in a hash. */
export function sourceRecordName(source: string): string {
  const name = source.replaceAll("/", "-");
  const isPlain = source.replace(SHARED, "").split("/").length <= 2 && isObjectName(name);
  return isPlain ? name : `${name.replace(/[^a-z0-9]+/g, "-").slice(0, 200)}-${fingerprint(source, 16)}`;
}

/** Whether this is one of the records that stand in reroll's own namespace. */
export function spansNamespaces(source: string): boolean {
  return source === INSTALLATION || source.startsWith(SHARED);
}

/** What a ticket has in `only` for these values. */
export function tagOfValues(values: string[]): string {
  return fingerprint(values, 10);
}

/** Whether a ticket is good for the roll that a workload is owed. */
export function isGoodFor(
  ticket: Pick<Ticket, "after" | "only">,
  lastRoll: number | undefined,
  owed: string[],
): boolean {
  return ticket.after === (lastRoll ?? 0) && (ticket.only === undefined || ticket.only === tagOfValues(owed));
}

/** The workload that has raised a halt, as seen from a namespace. */
export function describeCulprit(
  { workload, namespace, asked, cluster }: Pick<Halt, "workload" | "namespace" | "asked" | "cluster">,
  from: string,
): string {
  if (cluster) return `${workload} in cluster ${cluster}`;
  return asked || namespace === from ? workload : `${workload} in namespace ${namespace}`;
}

/** The halt that `reroll fail` asks for, until it has been stored. */
export function askedHalt({ fail }: SourceSpec, { handled }: SourceStatus, namespace: string): Halt[] {
  if (!fail || fail.at === handled.fail) return [];
  const { values, at, by = "somebody", reason } = fail;
  return [{ values, at, workload: by, namespace, asked: true, cause: reason, seenAt: at }];
}

export function openHalts({ spec, status = NO_CHANGE, metadata }: SourceRecord): Halt[] {
  return [...status.halts, ...askedHalt(spec, status, metadata.namespace)].filter(({ ended }) => !ended);
}

/** Whether a node has kept the copy of an earlier source by this name, and nobody has said since that it is gone. */
export function wasCopied({ spec, status }: SourceRecord): boolean {
  return (status?.copiedAt ?? 0) > (spec.vouch?.at ?? 0);
}

export const UNHEALTHY = " did not get healthy";

/** Why a change is halted, as a clause. */
export function describeHalt(halt: Halt, from: string): string {
  return halt.asked
    ? `${describeCulprit(halt, from)} has stopped it: ${halt.cause}`
    : describeCulprit(halt, from) + UNHEALTHY;
}
