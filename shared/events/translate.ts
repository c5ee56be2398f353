import * as z from "zod";
import { BUNDLE } from "../names.ts";
import {
  BUNDLE_CHANGED,
  EVENT_DATA,
  type EventType,
  type RerollEvent,
  SOURCE_CHANGED,
  SWEEP,
  WORKLOAD_CHANGED,
} from "../reconcile/event.ts";
import type { Task } from "../reconcile/tasks.ts";
import { isPinName } from "../sources/pin.ts";
import { SOURCE_KINDS } from "../sources/source.ts";
import { BUILT_IN_KINDS, type KindTable } from "../workloads/kinds.ts";
import { parseOrRefuse } from "./body.ts";
import { jsonData, type ReceivedEvent } from "./decode.ts";
import { HINT_ATTRIBUTE } from "./hint.ts";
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

/** The event that a write to an object calls for, if the object is of a kind that matters. */
export function eventForWrite(
  kinds: KindTable,
  object: { apiVersion: string; kind: string; namespace?: string | undefined; name?: string | undefined },
  deleted: boolean,
  actor?: string,
): RerollEvent | undefined {
  const { apiVersion, kind, name } = object;
  if (apiVersion === "v1" && SOURCE_KINDS.some((each) => each === kind))
    return isPinName(name ?? "") ? undefined : makeEvent(SOURCE_CHANGED, object, actor);
  if (deleted) return undefined;
  if (apiVersion === BUNDLE.apiVersion && kind === BUNDLE.kind)
    return makeEvent(BUNDLE_CHANGED, object, actor);
  if (apiVersion === "v1" && kind === "Namespace") return makeEvent(SWEEP, { namespace: name ?? "" }, actor);
  const row = kinds.find(apiVersion, kind);
  return row && !row.onlyReferenced ? makeEvent(WORKLOAD_CHANGED, object, actor) : undefined;
}

/** The event that asks for just this task. */
export function eventForTask(task: Task, actor: string | undefined): RerollEvent {
  const { namespace } = task;
  if (task.job === "offer") return makeEvent(SWEEP, { namespace, pending: true });
  const { apiVersion, kind } = task.kind;
  return task.job === "check"
    ? makeEvent(WORKLOAD_CHANGED, { apiVersion, kind, namespace, name: task.name }, actor)
    : makeEvent(
        SWEEP,
        { namespace, cursor: { apiVersion, kind, label: task.label, token: task.cursor } },
        actor,
      );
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
  const { id, source, time } = received.attributes;
  const event = meaningOf(received, kinds);
  return event && withOrigin(event, id, source, time);
}

function meaningOf(received: ReceivedEvent, kinds: KindTable): RerollEvent | undefined {
  const { type, authid } = received.attributes;
  if (Object.hasOwn(EVENT_DATA, type)) {
    const event = makeEvent(type as EventType, jsonData(received), authid);
    if (event.type === WORKLOAD_CHANGED && !kinds.find(event.data.apiVersion, event.data.kind)) {
      const known = kinds.rows.map((row) => `${row.apiVersion} ${row.kind}`).join(", ");
      throw new Problem(400, `Invalid event data: apiVersion and kind must be one of ${known}.`);
    }
    const consumers = received.attributes[HINT_ATTRIBUTE];
    return typeof consumers === "string" ? { ...event, consumers } : event;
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
  return eventForWrite(kinds, { ...object, ...metadata }, verb === "delete");
}
