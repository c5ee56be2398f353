import * as z from "zod";
import type { Write } from "../facts/author.ts";
import { RECORDS } from "../kube/resources.ts";
import { BUNDLE, RECORD_KIND, SOURCE_RECORD_KIND } from "../names.ts";
import {
  BUNDLE_CHANGED,
  EVENT_DATA,
  type EventType,
  type RerollEvent,
  SOURCE_CHANGED,
  SWEEP,
  WORKLOAD_CHANGED,
} from "../reconcile/event.ts";
import { isPinName } from "../sources/pin.ts";
import { SOURCE_KINDS } from "../sources/source.ts";
import { readTraceparent, traceIn } from "../trace.ts";
import { BUILT_IN_KINDS, type KindTable } from "../workloads/kinds.ts";
import { parseOrRefuse } from "./body.ts";
import { jsonData, type ReceivedEvent } from "./decode.ts";
import { Problem } from "./problem.ts";

const API_SERVER_SOURCE = /^dev\.knative\.apiserver\.(?:ref|resource)\.(add|update|delete)$/;
const PING_SOURCE = "dev.knative.sources.ping";
const LONGEST_TEXT = 256;

const place = z.object({ namespace: z.string().optional(), name: z.string().optional() });

/** Reference mode has the names at the top. Resource mode sends the whole object, of which only they are kept. */
const objectSchema = place.extend({ apiVersion: z.string(), kind: z.string(), metadata: place.optional() });

/** Validates the data, so that no name reaches an API path unchecked. */
export function makeEvent(type: EventType, data: unknown, actor?: unknown): RerollEvent {
  const text = typeof actor === "string" ? actor.replace(/[\p{Cc}\p{Cf}]/gu, " ").slice(0, LONGEST_TEXT) : "";
  const parsed = parseOrRefuse<unknown>(EVENT_DATA[type], data, "event data");
  return { type, data: parsed, ...(text && { actor: text }) } as RerollEvent;
}

/** One of our events as plain JSON, as a queue or a 503 has it. */
export const eventSchema: z.ZodType<RerollEvent> = z
  .object({
    type: z.enum(Object.keys(EVENT_DATA) as EventType[]),
    data: z.unknown(),
    actor: z.unknown().optional(),
    traceparent: z.unknown().transform(readTraceparent).optional(),
    cluster: z.string().optional(),
    retried: z.boolean().optional(),
  })
  .transform(({ type, data, actor, ...rest }) => ({ ...makeEvent(type, data, actor), ...rest }));

/** The event that a write to an object calls for, if the object is of a kind that matters. */
export function eventForWrite(
  kinds: KindTable,
  object: { apiVersion: string; kind: string; namespace?: string | undefined; name?: string | undefined },
  write: "create" | "update" | "delete",
  actor?: string,
): RerollEvent | undefined {
  const { apiVersion, kind, name } = object;
  if (apiVersion === "v1" && SOURCE_KINDS.some((each) => each === kind))
    return isPinName(name ?? "")
      ? undefined
      : makeEvent(SOURCE_CHANGED, { ...object, existed: write !== "create" || undefined }, actor);
  if (write === "delete") return undefined;
  // Somebody has asked for something, as `reroll approve` does.
  if (apiVersion === RECORDS.apiVersion && (kind === RECORD_KIND || kind === SOURCE_RECORD_KIND))
    return makeEvent(SWEEP, { namespace: object.namespace, pending: true });
  if (apiVersion === BUNDLE.apiVersion && kind === BUNDLE.kind)
    return makeEvent(BUNDLE_CHANGED, object, actor);
  if (apiVersion === "v1" && kind === "Namespace") return makeEvent(SWEEP, { namespace: name ?? "" }, actor);
  const row = kinds.find(apiVersion, kind);
  return row && !row.onlyReferenced ? makeEvent(WORKLOAD_CHANGED, object, actor) : undefined;
}

/** Notes where an event came from, in no more room than that needs. */
export function withOrigin(event: RerollEvent, id: string, source: string, time: unknown): RerollEvent {
  const at = new Date(typeof time === "string" ? time : Number.NaN);
  const origin = { id: id.slice(0, LONGEST_TEXT), source: source.slice(0, LONGEST_TEXT) };
  return { ...event, origin: Number.isNaN(at.getTime()) ? origin : { ...origin, time: at.toISOString() } };
}

/** Our event for one of ours or of Knative's sources, and `undefined` for any other. */
export function translate(
  received: ReceivedEvent,
  kinds: KindTable = BUILT_IN_KINDS,
): RerollEvent | undefined {
  const { id, source, time, cluster, traceparent, retried } = received.attributes;
  const meaning = meaningOf(received, kinds);
  if (!meaning) return undefined;
  const event = withOrigin(meaning, id, source, time);
  return withWrite({
    ...event,
    cluster: typeof cluster === "string" ? cluster : undefined,
    traceparent: readTraceparent(traceparent),
    retried: Boolean(retried) || undefined,
  });
}

/** Notes a source's event as a write by its actor, unless it has a list of them. */
export function withWrite(event: RerollEvent, more: Omit<Write, "actor" | "at" | "trace"> = {}): RerollEvent {
  const { type, data, actor, origin, traceparent } = event;
  if (type !== SOURCE_CHANGED || !actor || data.writes) return event;
  const at = origin?.time ? Date.parse(origin.time) : Date.now();
  return { ...event, data: { ...data, writes: [{ actor, at, trace: traceIn(traceparent), ...more }] } };
}

function meaningOf(received: ReceivedEvent, kinds: KindTable): RerollEvent | undefined {
  const { type, authid } = received.attributes;
  if (Object.hasOwn(EVENT_DATA, type)) {
    const event = makeEvent(type as EventType, jsonData(received), authid);
    if (
      event.type === WORKLOAD_CHANGED &&
      !event.data.ownsPods &&
      !kinds.find(event.data.apiVersion, event.data.kind)
    ) {
      const known = kinds.rows.map((row) => `${row.apiVersion} ${row.kind}`).join(", ");
      throw new Problem(400, `Invalid event data: apiVersion and kind must be one of ${known}.`);
    }
    return event;
  }
  if (type === PING_SOURCE) {
    // A ping may carry any text. Only a JSON object narrows the sweep.
    const data = Problem.caught(() => jsonData(received));
    return makeEvent(
      SWEEP,
      typeof data === "object" && !(data instanceof Problem) && !Array.isArray(data) ? data : {},
    );
  }
  const verb = API_SERVER_SOURCE.exec(type)?.[1];
  if (!verb) return undefined;
  const { metadata, ...object } = parseOrRefuse(objectSchema, jsonData(received), "event data");
  return eventForWrite(
    kinds,
    { ...object, ...metadata },
    verb === "update" || verb === "delete" ? verb : "create",
  );
}
