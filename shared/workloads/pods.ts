import { z } from "zod";
import type { PodEvidence } from "../decision/snapshot.ts";
import type { ApiClient } from "../kube/client.ts";
import { controllerOf, metadataSchema, timestamp } from "../kube/metadata.ts";
import { PODS } from "../kube/resources.ts";
import { templateSchema, type Workload } from "./workload.ts";

const started = z.object({ startedAt: timestamp.nullish() }).optional();
const state = z.object({ running: started, terminated: started }).default({});

/** When each container last started, if it ever did. */
const starts = z
  .array(z.object({ state, lastState: state }))
  .default([])
  .transform((statuses) =>
    statuses.flatMap(
      ({ state, lastState }) => (state.running ?? state.terminated ?? lastState.terminated)?.startedAt ?? [],
    ),
  );

const podSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ nodeName: z.string().optional() }),
  status: z
    .object({
      phase: z.string().optional(),
      conditions: z.array(z.object({ type: z.string(), status: z.string() })).default([]),
      containerStatuses: starts,
      initContainerStatuses: starts,
    })
    .prefault({}),
});

const withTemplate = z.object({ template: templateSchema.optional() }).optional();

/** A ReplicaSet has its template in `spec`, a ControllerRevision in `data.spec`. */
const revisionSchema = z.object({
  metadata: metadataSchema,
  spec: withTemplate,
  data: z.object({ spec: withTemplate }).optional().catch(undefined),
});

/**
 * The workload's pods, without those that have ended or are being deleted. Comparing templates tells
 * the current ones even while the workload is paused, or its controller has not caught up.
 */
export async function readPods(api: ApiClient, workload: Workload, toEvict = false): Promise<PodEvidence[]> {
  const { kind, namespace, metadata, template } = workload;
  const options = { query: { labelSelector: workload.selector, limit: 500 } };
  const pods = await api.list({ resource: PODS, namespace }, podSchema, options);
  if (pods.length === 0) return [];
  const listed = await api.list({ resource: kind.revisions.resource, namespace }, revisionSchema, options);
  const revisions = listed.filter((revision) => controllerOf(revision.metadata)?.uid === metadata.uid);
  const owners = kind.revisionsOwnPods ? revisions.map((revision) => revision.metadata.uid) : [metadata.uid];
  const current = revisions
    .filter(({ spec, data }) => (spec ?? data?.spec)?.template?.fingerprint === template.fingerprint)
    .flatMap((revision) => kind.revisions.id(revision.metadata) ?? []);
  return pods
    .filter((pod) => owners.includes(controllerOf(pod.metadata)?.uid ?? ""))
    .filter(
      (pod) => !pod.metadata.deletionTimestamp && !["Failed", "Succeeded"].includes(pod.status.phase ?? ""),
    )
    .map((pod) => ({
      current: current.includes(pod.metadata.labels[kind.revisions.podLabel] ?? ""),
      scheduled: Boolean(pod.spec.nodeName),
      createdAt: pod.metadata.creationTimestamp,
      starts: [...pod.status.initContainerStatuses, ...pod.status.containerStatuses],
      ...(toEvict && {
        evictable: {
          name: pod.metadata.name,
          uid: pod.metadata.uid,
          ready: pod.status.conditions.some(({ type, status }) => type === "Ready" && status === "True"),
        },
      }),
    }));
}
