import * as z from "zod";
import { canonical, fingerprint } from "../fingerprint.ts";
import { metadataSchema, type StringMap, stringMap } from "../kube/metadata.ts";
import { type Requests, requestsSchema } from "./requests.ts";
import { baselineSchema, type State, stateSchema, UNTRACKED } from "./state.ts";
import { time } from "./time.ts";
import { timelineSchema } from "./timeline.ts";

// The WorkloadRecord, which docs/reference/records.md describes. infra/chart/files/record-crd.yaml has the same fields.

export const RECORD_FORMAT = 2;
export const MILESTONES = [
  "rolled",
  "held",
  "failed",
  "halted",
  "reverted",
  "awaiting-approval",
  "completed",
] as const;

const map = z.custom<StringMap>((value) => value !== null && stringMap.safeParse(value).success);

export const changeSchema = z.object({
  source: z.string(),
  /** Such as `password, +user, -host`. */
  keys: z.string().optional(),
  /** The user, according to an audit feed. */
  actor: z.string().optional(),
  /** The records of several users fit, so none is named. */
  disputed: z.boolean().optional(),
  manager: z.string().optional(),
  trace: z.string().optional(),
});

/** A setting that keeps rolls back, as it was last seen. One that has vanished by accident is `kept`, for as long as `found` stands in its place. */
const brakeSchema = z.object({
  key: z.string(),
  value: z.string(),
  kept: z.object({ at: time, found: z.string() }).optional(),
});

export const dependencySchema = baselineSchema.extend({
  source: z.string(),
  /** Then this is no baseline, but the content as it was last seen. */
  ignored: z.boolean().optional(),
  /** The present revision has a pin of it. */
  pinned: z.boolean().optional(),
  /** Which keys `digest` covers, and the digest of each. Both are left out where there is no room. */
  selection: z.array(z.string()).optional(),
  keys: map.optional(),
  timeline: timelineSchema.optional(),
  brakes: z.array(brakeSchema).optional(),
  /** The change that the pods are still to get. Without `added`, version 0.1 cannot read the status, and so does not stand back. */
  owed: changeSchema
    .omit({ source: true })
    .extend({ digest: z.string(), added: z.array(z.string()), unchangedSince: time.optional() })
    .optional(),
});

export const rollSchema = z.object({
  at: time,
  reason: z.string(),
  /** The pods kept running. */
  reload: z.boolean().optional(),
  changes: z.array(changeSchema),
  /** When the first of them was made. */
  changedAt: time.optional(),
  /** From when and up to when all of their sources are known to have had the values before. */
  unchangedSince: time.optional(),
  unchangedUntil: time.optional(),
  approvedBy: z.string().optional(),
  outcome: z.string().optional(),
});

/** Something that people want to be told of. */
export const milestoneSchema = z.object({
  kind: z.enum(MILESTONES),
  at: time,
  reason: z.string(),
  /** For a roll: what was done, such as "Restarted". */
  did: z.string().optional(),
  sources: z.array(z.string()),
  /** What happened, in words. */
  detail: z.string(),
  changes: z.array(changeSchema),
  /** Who made the change, according to an audit feed. */
  actor: z.string().optional(),
  trace: z.string().optional(),
  /** What `reroll approve --change` takes. */
  change: z.string().optional(),
});

export const workloadNameSchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: z.string(),
  name: z.string(),
  uid: z.string(),
});

/** The notifications that have yet to be delivered, oldest first. */
export const outboxSchema = z.object({
  messages: z.array(milestoneSchema.extend({ workload: workloadNameSchema, signature: z.string() })),
  /** How often the first has been tried, and when it may be tried next. */
  attempts: z.number(),
  notBefore: time,
});

export const conditionSchema = z.object({
  type: z.string(),
  status: z.enum(["True", "False", "Unknown"]),
  reason: z.string(),
  message: z.string(),
  lastTransitionTime: time,
});

const regionsSchema = stateSchema.omit({ baselines: true, timelines: true, template: true });
const REGIONS = regionsSchema.keyof().options;

/** A region of the state that is at rest is left out. */
export const statusSchema = regionsSchema.partial().extend({
  format: z.literal(RECORD_FORMAT),
  state: z.string(),
  reason: z.string(),
  detail: z.string().optional(),
  since: time,
  conditions: z.array(conditionSchema),
  /** When the workload is to be looked at again. */
  due: time.optional(),
  /** The trace that those looks belong to, while something is unfinished. */
  trace: z.string().optional(),
  /** The workload's resource version when this was written. An earlier one must not be judged by this record. */
  workloadVersion: z.string(),
  /** The same for each source. It shows whether `state` is about a source's present content. */
  sourceVersions: map.optional(),
  template: z.string(),
  /** The Argo Rollout that runs the workload's template. */
  via: z.string().optional(),
  /** Only for the owner of pods that an operator makes: how many it should have. */
  podCount: z.number().optional(),
  brakes: z.array(brakeSchema).optional(),
  /** Since when it has asked for pins. Pods from before then are not expected to have them. */
  pinnedSince: time.optional(),
  /** For a workload that asks for reloads: why it cannot have them. `checked` stands for the setting and the template. */
  reload: z.object({ checked: z.string(), problem: z.string().optional() }).optional(),
  dependencies: z.array(dependencySchema),
  /** The last ten, latest first. */
  rolls: z.array(rollSchema),
  /** For each request in the spec that has been dealt with, its time. */
  handled: z
    .object({ freeze: time, approval: time, resume: time, vouch: time, undo: time, sync: time })
    .partial()
    .optional(),
  outbox: outboxSchema.optional(),
});

export const recordSchema = z
  .object({
    metadata: metadataSchema,
    workload: z.string().default(""),
    spec: requestsSchema.catch({}),
    status: z.unknown().optional(),
  })
  .transform(({ status: written, ...record }) => {
    const status = statusSchema.safeParse(written).data;
    // Only shared/migration reads a status in another format.
    return { ...record, status, otherStatus: status ? undefined : written };
  });

export type WorkloadRecord = z.infer<typeof recordSchema>;
export type RecordStatus = z.infer<typeof statusSchema>;
export type RecordedDependency = z.infer<typeof dependencySchema>;
export type RecordedChange = z.infer<typeof changeSchema>;
export type RecordedRoll = z.infer<typeof rollSchema>;
export type Milestone = z.infer<typeof milestoneSchema>;
export type Brake = z.infer<typeof brakeSchema>;
export type Condition = z.infer<typeof conditionSchema>;
export type WorkloadName = z.infer<typeof workloadNameSchema>;
export type Outbox = z.infer<typeof outboxSchema>;

/** All that reroll remembers of a workload. */
export interface Memory {
  spec: Requests;
  status: RecordStatus;
}

/** It has the UID in it, so that a workload that is made again never meets its predecessor's record. */
export function recordName(kind: string, name: string, uid: string): string {
  return `${`${kind.toLowerCase()}-${name}`.slice(0, 240).replace(/[.-]+$/, "")}-${fingerprint(uid, 8)}`;
}

export function isNewerFormat(record: WorkloadRecord | undefined): boolean {
  return Object(record?.otherStatus).format > RECORD_FORMAT;
}

export function stateIn(status: RecordStatus | undefined): State {
  if (!status) return UNTRACKED;
  const followed = status.dependencies.filter(({ ignored }) => !ignored);
  const baselines = followed.map(({ source, basis, digest, keyCount, wellFormed }) => [
    source,
    { basis, digest, keyCount, ...(wellFormed && { wellFormed }) },
  ]);
  const regions = REGIONS.map((name) => [name, status[name] ?? UNTRACKED[name]]);
  return {
    ...Object.fromEntries(regions),
    template: status.template,
    baselines: Object.fromEntries(baselines),
    timelines: Object.fromEntries(
      followed.flatMap(({ source, timeline }) => (timeline ? [[source, timeline]] : [])),
    ),
  };
}

/** The regions of a state as a status has them. */
export function regionsOf(state: State): Partial<z.infer<typeof regionsSchema>> {
  const moving = REGIONS.filter((name) => canonical(state[name]) !== canonical(UNTRACKED[name]));
  return Object.fromEntries(moving.map((name) => [name, state[name]]));
}

/** A condition that keeps its time for as long as its status stays. */
export function conditionAfter(
  before: Condition[] | undefined,
  next: Omit<Condition, "lastTransitionTime">,
  now: number,
): Condition {
  const same = before?.find(({ type, status }) => type === next.type && status === next.status);
  return { ...next, lastTransitionTime: same?.lastTransitionTime ?? now };
}

/** The requests that reroll has not dealt with yet. */
export function openRequests(memory: Memory | undefined): Requests {
  const handled: Record<string, number | undefined> = memory?.status.handled ?? {};
  return Object.fromEntries(
    Object.entries(memory?.spec ?? {}).filter(([name, request]) => request && request.at !== handled[name]),
  );
}

/** Whether the workload waits for something of which no event may tell, so that each sweep of pending workloads checks it. */
export function isWaiting({ change, nodeCopies }: RecordStatus): boolean {
  return Boolean(change?.pending || nodeCopies?.cached);
}

/** The latest change to a source among a record's rolls. */
export function lastRolled(rolls: RecordedRoll[], source: string): RecordedChange | undefined {
  return rolls.flatMap(({ changes }) => changes).find((each) => each.source === source);
}
