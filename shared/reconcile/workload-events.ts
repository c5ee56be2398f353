import type { CoreV1Event } from "@kubernetes/client-node";
import * as z from "zod";
import type { Evidence } from "../decision/snapshot.ts";
import { fingerprint } from "../fingerprint.ts";
import { unless } from "../kube/api-error.ts";
import type { ApiClient } from "../kube/client.ts";
import { metadataOnly, timestamp } from "../kube/metadata.ts";
import { EVENTS, type Target } from "../kube/resources.ts";
import { FIELD_MANAGER, ROLLED_AT } from "../names.ts";
import type { Workload } from "../workloads/workload.ts";

/** A Kubernetes Event to leave on a workload. */
export interface Notice {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
  /** Notices with the same reason and occasion are one Event, whoever sends them and however often. */
  occasion: string | number;
  /** It describes a state that every sweep finds again, so look before trying to write. */
  standing?: boolean;
  /** Set on the Event of a roll. */
  rolledAt?: string;
}

const countSchema = z.object({ count: z.number().default(1), lastTimestamp: timestamp });

function eventOf(workload: Workload, { reason, occasion }: Pick<Notice, "reason" | "occasion">): Target {
  const prefix = workload.name.slice(0, 200).replace(/[.-]+$/, "");
  const name = `${prefix}.${fingerprint([workload.metadata.uid, reason, occasion], 16)}`;
  return { resource: EVENTS, namespace: workload.namespace, name };
}

export async function sendNotice(api: ApiClient, workload: Workload, notice: Notice): Promise<void> {
  const { namespace, kind, metadata } = workload;
  const target = eventOf(workload, notice);
  if (notice.standing && (await unless([403], api.get(target, z.object({}))))) return;
  const now = new Date(api.now());
  const event: CoreV1Event = {
    metadata: { name: target.name, annotations: notice.rolledAt ? { [ROLLED_AT]: notice.rolledAt } : {} },
    involvedObject: {
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      namespace,
      name: workload.name,
      uid: metadata.uid,
    },
    type: notice.type,
    reason: notice.reason,
    message: notice.message.slice(0, 1024),
    source: { component: FIELD_MANAGER },
    reportingComponent: FIELD_MANAGER,
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  };
  await unless([409], api.create({ resource: EVENTS, namespace }, event, z.unknown()));
}

/** When we last rolled the workload, for as long as the cluster keeps Events. */
export async function readLastRoll(
  api: ApiClient,
  { namespace, metadata }: Workload,
): Promise<number | null> {
  const query = { fieldSelector: `involvedObject.uid=${metadata.uid},source=${FIELD_MANAGER}` };
  const events = await api.list({ resource: EVENTS, namespace }, metadataOnly, { query, metadataOnly: true });
  const times = events.map((event) => Date.parse(event.annotations[ROLLED_AT] ?? "")).filter(Number.isFinite);
  return times.length > 0 ? Math.max(...times) : null;
}

/**
 * A writer that removes our labels removes all state on the workload. So the count of relabels is
 * kept in the `Tracking` Event, one for each set of index labels.
 */
function tracking(labels: string[]): Notice {
  const count = labels.length === 1 ? "1 dependency" : `${labels.length} dependencies`;
  return { type: "Normal", reason: "Tracking", occasion: labels.join(), message: `Tracking ${count}.` };
}

export async function readRelabels(
  api: ApiClient,
  workload: Workload,
  labels: string[],
): Promise<Evidence["relabels"]> {
  const event = await api.get(eventOf(workload, tracking(labels)), countSchema);
  return event ? { count: event.count, at: event.lastTimestamp } : null;
}

export async function writeRelabels(
  api: ApiClient,
  workload: Workload,
  labels: string[],
  count: number,
): Promise<void> {
  const values = { "/count": count, "/lastTimestamp": new Date(api.now()).toISOString() };
  const patch = Object.entries(values).map(([path, value]) => ({ op: "add" as const, path, value }));
  await api.patch(eventOf(workload, tracking(labels)), patch, z.unknown());
}

export function startRelabels(api: ApiClient, workload: Workload, labels: string[]): Promise<void> {
  return sendNotice(api, workload, tracking(labels));
}
