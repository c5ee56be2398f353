import * as z from "zod";
import type { RerollEvent } from "../../reconcile/event.ts";
import { rootOf, traceOfId } from "../../trace.ts";
import { BUILT_IN_KINDS, type KindTable } from "../../workloads/kinds.ts";
import { parseBase64, parseJson, withGunzipped } from "../body.ts";
import { Problem } from "../problem.ts";
import { withOrigin, withWrite } from "../translate.ts";
import { fromGkeRecord, fromKubernetesRecord } from "./records.ts";
import { eventForRequest } from "./write.ts";

/** What a delivery of audit records comes to. */
export interface AuditBatch {
  events: RerollEvent[];
  /** How many records were about something else. */
  ignored: number;
  /** The records that could not be read. */
  invalid: Problem[];
}

/** The CloudEvent types whose data is a delivery of audit records. */
export const EVENTARC_TYPES = [
  "google.cloud.audit.log.v1.written",
  "google.cloud.pubsub.topic.v1.messagePublished",
];

const MAX_RECORDS = 10_000;

const list = z.array(z.unknown());
const eventList = z.union([
  z.object({ items: list }).transform(({ items }) => items),
  z.object({ kind: z.literal("EventList"), items: z.null().optional() }).transform(() => []),
]);
const pubSub = z.object({ message: z.object({ data: z.string().default("") }) });
const eventHub = z.object({ records: list });
const eventHubRecord = z.object({
  category: z.string().optional(),
  properties: z.object({ log: z.unknown().optional() }),
});
const awsLogs = z.object({ awslogs: z.object({ data: z.string() }) });
const cloudWatch = z.object({ messageType: z.string(), logStream: z.string().default(""), logEvents: list });
const logEvent = z.object({ message: z.string() });

/** A record, or `undefined` for a line of another log that shares the feed. It throws if it cannot be read. */
type Unread = () => unknown;

function has(value: unknown, field: string): boolean {
  return typeof value === "object" && value !== null && field in value;
}

/** Takes a feed's envelope off its records. Gives `undefined` for a value that is no known envelope or record. */
function unwrap(value: unknown): Unread[] | undefined {
  const items = eventList.safeParse(value).data;
  if (items) return items.map((item) => () => item ?? null);

  const message = pubSub.safeParse(value).data?.message;
  if (message) return [() => parseJson(parseBase64(message.data, "message.data"), "A Pub/Sub message")];

  const hub = eventHub.safeParse(value).data;
  if (hub) {
    return hub.records.map((each) => () => {
      const record = eventHubRecord.safeParse(each).data;
      if (record?.category?.startsWith("kube-audit") === false) return undefined;
      const log = record?.properties.log ?? null;
      return typeof log === "string" ? parseJson(log, "An AKS record") : log;
    });
  }

  const logs = cloudWatch.safeParse(value).data;
  if (logs) {
    const audit = logs.messageType === "DATA_MESSAGE" && /^$|audit/.test(logs.logStream);
    return logs.logEvents.map(
      (each) => () =>
        audit ? parseJson(logEvent.safeParse(each).data?.message ?? "", "An EKS log event") : undefined,
    );
  }
  return ["protoPayload", "insertId", "stage"].some((field) => has(value, field)) ? [() => value] : undefined;
}

function eventForRecord(
  record: unknown,
  kinds: KindTable,
  fromLog: string | undefined,
): RerollEvent | undefined {
  if (record === undefined) return undefined;
  const gke = has(record, "protoPayload");
  // Another kind of Cloud Logging entry.
  if (!gke && has(record, "insertId")) return undefined;
  const request = gke ? fromGkeRecord(record) : fromKubernetesRecord(record);
  const event = request && eventForRequest(request, kinds);
  if (!event) return undefined;
  const { id = crypto.randomUUID(), time, began, manager, agent, verb, cluster = fromLog } = request;
  // Whether this feed has delivered the record before is not known.
  const traced = {
    ...withOrigin(event, id, "audit", time),
    cluster,
    traceparent: rootOf(traceOfId(id)),
    retried: true,
  };
  return withWrite(traced, {
    began,
    manager: manager?.slice(0, 128),
    agent: agent?.slice(0, 128),
    deleted: verb === "delete" || undefined,
  });
}

/**
 * Turns a delivery from any audit feed into events: the API server's `EventList`, GKE entries bare or
 * in a Pub/Sub message, AKS `records`, or EKS CloudWatch Logs. A bad record spoils only itself.
 */
export async function readAuditBatch(delivery: unknown, kinds = BUILT_IN_KINDS): Promise<AuditBatch> {
  const packed = awsLogs.safeParse(delivery).data?.awslogs.data;
  const value =
    packed === undefined
      ? delivery
      : await withGunzipped(parseBase64(packed, "awslogs.data"), async (bytes) =>
          parseJson(bytes, "awslogs.data"),
        );
  const lists = Array.isArray(value)
    ? [value]
    : ["items", "records", "logEvents"].map((field) => Object(value)[field]);
  const tooLong = new Problem(413, `The batch is over the limit of ${MAX_RECORDS} records.`);
  if (lists.some((each) => Array.isArray(each) && each.length > MAX_RECORDS)) throw tooLong;

  const records = Array.isArray(value)
    ? value.flatMap((each) => unwrap(each) ?? [() => each ?? null])
    : unwrap(value);
  if (!records)
    throw new Problem(
      400,
      "Not an audit feed: expected an EventList, a GKE entry or Pub/Sub message, AKS records or awslogs.",
    );
  if (records.length > MAX_RECORDS) throw tooLong;

  const [, cluster] = /^\/aws\/eks\/(.+)\/cluster$/.exec(Object(value).logGroup) ?? [];
  const results = records.map((read) => Problem.caught(() => eventForRecord(read(), kinds, cluster)));
  const invalid = results.filter((result) => result instanceof Problem);
  const events = results.flatMap((result) => (result && !(result instanceof Problem) ? [result] : []));
  return {
    events,
    ignored: results.length - events.length - invalid.length,
    invalid,
  };
}

/** Whether a value has the outline of a delivery. It is a quick look, and `readAuditBatch` may still refuse it. */
export function isAuditDelivery(value: unknown): boolean {
  const fields = ["stage", "protoPayload", "insertId", "items", "records", "logEvents", "awslogs"];
  return fields.some((field) => has(value, field)) || has(Object(value).message, "data");
}
