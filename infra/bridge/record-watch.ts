import * as z from "zod";
import { metadataSchema, stringMap } from "../../shared/kube/metadata.ts";
import { RECORDS } from "../../shared/kube/resources.ts";
import { DUE, POD_OWNER, RECORD_KIND, RECORD_OF, SLOT } from "../../shared/names.ts";
import { CHANGE_DUE, SWEEP } from "../../shared/reconcile/event.ts";
import { queuesFor } from "../../shared/reconcile/queue-events.ts";
import { isIndexLabel } from "../../shared/record/index-labels.ts";
import { INSTALLATION } from "../../shared/record/source-record.ts";
import { time } from "../../shared/record/time.ts";
import { MISSING } from "../../shared/sources/read.ts";
import type { KindTable } from "../../shared/workloads/kinds.ts";
import type { BridgeContext } from "./context.ts";
import { check, FOLLOW_DELAY, type Known, type KnownRecord, timerFor } from "./known.ts";
import type { Handlers } from "./list-watch.ts";

const present = z.unknown().optional();
const recordSchema = z.object({
  metadata: metadataSchema,
  spec: present,
  status: z
    .object({
      state: z.string(),
      reason: z.string(),
      since: time,
      workloadVersion: z.string(),
      via: z.string().optional(),
      trace: z.string().optional(),
      change: z
        .object({ pending: present, gate: present, values: z.record(z.string(), z.unknown()).optional() })
        .optional(),
      rollout: present,
      slot: z.object({ causes: z.array(z.string()) }).optional(),
      proof: present,
      sourceVersions: stringMap.optional(),
      nodeCopies: z.object({ cached: present, unproven: present }).optional(),
    })
    .optional()
    .catch(undefined),
});

function summarize(kinds: KindTable, { metadata, spec, status }: z.infer<typeof recordSchema>): KnownRecord {
  const { namespace, labels } = metadata;
  const [reference] = metadata.ownerReferences;
  const kind =
    reference &&
    (kinds.find(reference.apiVersion, reference.kind) ??
      (POD_OWNER in labels ? kinds.podOwner(reference) : undefined));
  const { state = "fresh", reason = "", since = 0 } = status ?? {};
  const { cached, unproven } = status?.nodeCopies ?? {};
  return {
    namespace,
    uid: labels[RECORD_OF] ?? "",
    owner: kind && { kind, namespace, name: reference.name },
    orphaned: !reference,
    indexLabels: Object.keys(labels).filter(isIndexLabel),
    due: DUE in labels ? Number(labels[DUE]) : undefined,
    trace: status?.trace,
    follows:
      Boolean(status?.rollout ?? status?.proof ?? status?.change?.gate ?? cached ?? unproven) ||
      // Only for a few minutes can it be shown that a source was missing when a pod started.
      Object.values(status?.sourceVersions ?? {}).includes(MISSING),
    pending: Boolean(status?.change?.pending),
    queues: [
      ...Object.keys(status?.change?.values ?? {}),
      ...(status?.slot?.causes ?? []),
      ...(SLOT in labels ? [INSTALLATION] : []),
    ],
    workloadVersion: Number(status?.workloadVersion),
    via: status?.via,
    requests: Object.keys(spec ?? {}).length > 0 ? JSON.stringify(spec) : "",
    unfresh:
      reference && state !== "fresh"
        ? { namespace, kind: reference.kind, name: reference.name, state, reason, since }
        : undefined,
  };
}

/** Keeps the index and the timers up to date from the records, and sends an event when somebody else writes to one. */
export function recordHandlers(
  context: BridgeContext,
  scope: string | undefined,
  known: Known,
): Handlers<KnownRecord> {
  const { api, index, kinds, metrics, options, send, signal } = context;
  const { workloads, records, byRollout } = known;
  const timers = new Map<string, NodeJS.Timeout>();
  signal.addEventListener("abort", () => timers.forEach(clearTimeout));
  let pending = 0;

  const forget = ({ uid, namespace, indexLabels, via, ...record }: KnownRecord): void => {
    records.delete(uid);
    byRollout.delete(`${namespace}/${via}`);
    index.count(namespace, indexLabels, -1);
    pending -= Number(record.pending);
    clearTimeout(timers.get(uid));
    timers.delete(uid);
  };
  const note = (record: KnownRecord): void => {
    const { uid, namespace, via, owner, due } = record;
    records.set(uid, record);
    if (via) byRollout.set(`${namespace}/${via}`, record);
    index.count(namespace, record.indexLabels, 1);
    pending += Number(record.pending);
    if (options.timers && owner && due !== undefined && !signal.aborted)
      timers.set(
        uid,
        timerFor(due - api.now(), () => check(context, owner, 0, record.trace)),
      );
  };

  return {
    schema: recordSchema.transform((record) => summarize(kinds, record)),
    metadataOnly: false,
    query: { labelSelector: RECORD_OF },
    onList(listed) {
      [...records.values()].forEach(forget);
      listed.forEach(note);
      metrics.pending(scope, pending);
    },
    onChange(record, type) {
      const { uid, namespace, owner } = record;
      const before = records.get(uid);
      if (before) forget(before);
      if (type !== "DELETED") note(record);
      metrics.pending(scope, pending);

      const workload = workloads.get(uid);
      const left = owner?.kind.ownsPods ? owner : workload;
      for (const data of type === "DELETED" ? queuesFor(options, namespace, record.queues) : [])
        send({ type: CHANGE_DUE, data });
      if (type === "DELETED") return left && check(context, left, FOLLOW_DELAY);
      const cursor = { apiVersion: RECORDS.apiVersion, kind: RECORD_KIND };
      if (record.orphaned) send({ type: SWEEP, data: { namespace, cursor } }, FOLLOW_DELAY);
      if (!owner) return;
      const isAsked = record.requests !== "" && record.requests !== before?.requests;
      const missed = record.indexLabels.some(
        (label) => !before?.indexLabels.includes(label) && index.mayHaveMissed(namespace, label),
      );
      // The workload's status may have moved before the record said that it matters.
      const isBehind = record.via !== undefined || (workload?.version ?? 0) > record.workloadVersion;
      const lostLabel = before?.indexLabels.some((label) => !record.indexLabels.includes(label));
      if (isAsked || missed || (lostLabel && record.workloadVersion === before?.workloadVersion))
        check(context, owner, 0, record.trace);
      else if (record.follows && record.workloadVersion !== before?.workloadVersion && isBehind)
        check(context, owner, FOLLOW_DELAY, record.trace);
    },
  };
}
