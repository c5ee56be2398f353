import * as z from "zod";
import { writeSchema } from "../facts/author.ts";
import { isNamespaceName, isObjectName } from "../kube/resources.ts";
import { BUNDLE } from "../names.ts";
import { PROVIDER_CLASS, SOURCE_KINDS, SOURCE_RESOURCES } from "../sources/source.ts";
import { SECOND } from "../time.ts";
import { rootOf, traceIn } from "../trace.ts";
import { type WorkloadRef, workloadId } from "../workloads/workload.ts";

export const SOURCE_CHANGED = "dev.reroll.source.changed";
export const WORKLOAD_CHANGED = "dev.reroll.workload.changed";
export const CHANGE_DUE = "dev.reroll.change.due";
export const BUNDLE_CHANGED = "dev.reroll.bundle.changed";
export const NOTIFICATION_DUE = "dev.reroll.notification.due";
export const SWEEP = "dev.reroll.sweep";

const MOST_WRITES = 16;

const namespace = z.string().refine(isNamespaceName, "not a valid namespace name");
const name = z.string().refine(isObjectName, "not a valid object name");
const kind = { apiVersion: z.string().max(320), kind: z.string().regex(/^\w{1,63}$/) };
const token = z.string().max(2048).optional();
const version = z.string().max(32);
/** `ownsPods` is for the owner of pods that an operator makes, which can be of any kind. */
const workload = z.object({ ...kind, namespace, name, ownsPods: z.boolean().optional() });

/** The data of each event type. Other fields are dropped. */
export const EVENT_DATA = {
  [SOURCE_CHANGED]: z
    .object({
      apiVersion: z.string(),
      kind: z.enum([...SOURCE_KINDS, PROVIDER_CLASS]),
      namespace,
      name,
      /** The source is not new, so it cannot have come to match a pattern. */
      existed: z.boolean().optional(),
      /** One write took it from one resource version to the other, no earlier than `at`. That can only dispel a doubt. */
      step: z
        .object({ from: version, to: version, at: z.number().min(0).max(8.64e15), version: z.int().min(0) })
        .optional(),
      /** The writes that an audit feed has told of. */
      writes: z.array(writeSchema).max(MOST_WRITES).optional(),
      /** Go on with one list of its consumers' records: where, with this selector, from this token. */
      cursor: z.object({ namespace: namespace.optional(), selector: z.string().max(512), token }).optional(),
    })
    .refine(({ apiVersion, kind }) => apiVersion === SOURCE_RESOURCES[kind].apiVersion, {
      path: ["apiVersion"],
      message: "not that of its kind",
    }),
  [WORKLOAD_CHANGED]: workload,
  /** `source` is as in a SourceRecord, such as `secret/db`. */
  [CHANGE_DUE]: z.object({ namespace, source: z.string().regex(/^[a-z]+(\/[^/\s]{1,253}){0,3}$/) }),
  /** It can also name a SourceRecord. */
  [NOTIFICATION_DUE]: workload,
  [BUNDLE_CHANGED]: z.object({
    apiVersion: z.literal(BUNDLE.apiVersion),
    kind: z.literal(BUNDLE.kind),
    namespace,
    name,
  }),
  [SWEEP]: z
    .object({
      namespace: namespace.optional(),
      /** Check only the workloads that are waiting for something, or are overdue. */
      pending: z.boolean().optional(),
      /** Check one page: of this kind of workload or of the records, from this token. */
      cursor: z.object({ ...kind, token }).optional(),
    })
    .nullish()
    .transform((data) => data ?? {}),
};

export type EventType = keyof typeof EVENT_DATA;

/** An event says where to look, and no more. */
export type RerollEvent = {
  [T in EventType]: {
    type: T;
    data: z.infer<(typeof EVENT_DATA)[T]>;
    /** Who made the last write, according to the sender. It decides nothing. */
    actor?: string | undefined;
    cluster?: string | undefined;
    traceparent?: string | undefined;
    /** It may have been handled in part before, so the timers that it should have set may be missing. */
    retried?: boolean | undefined;
    /** The CloudEvent or audit record that it came as, for the journal. */
    origin?: { id: string; source: string; time?: string | undefined } | undefined;
  };
}[EventType];

export type EventOf<T extends EventType> = Extract<RerollEvent, { type: T }>;

/** An event for the queue. It is `repeated` if an earlier pass has returned the same. */
export interface Due {
  event: RerollEvent;
  /** By the API server's clock. */
  at: number;
  repeated?: boolean;
}

/** A part of the work that has failed, and the event that asks for it again. With none, that is the whole event. */
export interface Failed {
  error: unknown;
  event?: RerollEvent | undefined;
}

/** What a function returns. */
export type Next = Due | Failed;

/** All that a host has to supply. A queue that cannot merge events drops those that are `repeated`. */
export type Enqueue = (event: RerollEvent, at: number, repeated?: boolean) => void | Promise<void>;

export function eventAbout(
  type: typeof WORKLOAD_CHANGED | typeof NOTIFICATION_DUE,
  ref: WorkloadRef,
): RerollEvent {
  const { kind, namespace, name } = ref;
  return {
    type,
    data: {
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      namespace,
      name,
      ...(kind.ownsPods && { ownsPods: true }),
    },
  };
}

/** What an event is about, such as `shop/secret/db`. */
export function subjectOf({ type, data }: RerollEvent): string {
  if (type === CHANGE_DUE) return `${data.namespace}/${data.source}`;
  if (type !== SWEEP) return `${data.namespace}/${workloadId(data)}`;
  const part = data.pending ? "pending" : "*";
  return `${data.namespace ?? "*"}/${data.cursor ? workloadId({ ...data.cursor, name: part }) : part}`;
}

/** Events with the same key ask for the same work. */
export function keyOf(event: RerollEvent): string {
  return JSON.stringify([
    event.type,
    subjectOf(event),
    "cursor" in event.data ? (event.data.cursor ?? null) : null,
  ]);
}

/** One event in place of two with the same key. */
export function merged(earlier: RerollEvent | undefined, later: RerollEvent): RerollEvent {
  const both = {
    ...earlier,
    ...later,
    traceparent: later.traceparent ?? earlier?.traceparent,
    retried: later.retried || earlier?.retried,
  };
  if (earlier?.type !== SOURCE_CHANGED || later.type !== SOURCE_CHANGED) return both as RerollEvent;
  const writes = [...(earlier.data.writes ?? []), ...(later.data.writes ?? [])].sort((a, b) => a.at - b.at);
  const eachOnce = [...new Map(writes.map((each) => [`${each.actor} ${each.at}`, each])).values()];
  const data = {
    ...later.data,
    existed: earlier.data.existed && later.data.existed,
    // A merged step must start at the earlier version, since that is the latest one that a record can have.
    step: earlier.data.step ?? later.data.step,
    writes: (earlier.data.writes ?? later.data.writes) && eachOnce.slice(-MOST_WRITES),
  };
  return { ...both, type: later.type, data };
}

/** An event as a part of a change's trace, unless it is in that already. */
export function inTrace(event: RerollEvent, trace: string | undefined, trigger?: RerollEvent): RerollEvent {
  return trace && trace !== traceIn(trigger?.traceparent) ? { ...event, traceparent: rootOf(trace) } : event;
}

/** One event for each key. */
export function distinct(events: RerollEvent[]): RerollEvent[] {
  const byKey = new Map<string, RerollEvent>();
  for (const event of events) byKey.set(keyOf(event), merged(byKey.get(keyOf(event)), event));
  return [...byKey.values()];
}

/** Of the events that ask for the same schedule in one second, one is enough. Each consumer in a page returns one. */
export function withoutRepeats(all: Next[]): Next[] {
  const seen = new Set<string>();
  return all.filter((each) => {
    if (!("at" in each) || each.event.type !== CHANGE_DUE) return true;
    const key = `${keyOf(each.event)} ${Math.floor(each.at / SECOND)}`;
    return !seen.has(key) && seen.add(key);
  });
}
