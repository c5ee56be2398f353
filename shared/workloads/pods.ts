import * as z from "zod";
import { unless } from "../kube/api-error.ts";
import type { ApiClient } from "../kube/client.ts";
import { controllerOf, type Metadata, metadataSchema, type StringMap } from "../kube/metadata.ts";
import { PODS } from "../kube/resources.ts";
import { ROLLED_AT } from "../names.ts";
import { sourceId } from "../sources/source.ts";
import { SECOND } from "../time.ts";
import { readJobs } from "./jobs.ts";
import { ARGO_TEMPLATE_HASH, CRON_JOB, REVISION_HASH, TEMPLATE_HASH } from "./kinds.ts";
import { mountedVolumes, type PodSpec, podSpecSchema, referencesOf } from "./pod-spec.ts";
import { type PodStatus, podStatusSchema } from "./pod-status.ts";
import { decodeMark, RELOADED, type ReloadMark } from "./reload-mark.ts";
import { isCurrent, readRevisions } from "./revisions.ts";
import type { Workload } from "./workload.ts";

export const podSchema = z.object({
  metadata: metadataSchema,
  spec: podSpecSchema.extend({
    nodeName: z.string().optional(),
    ephemeralContainers: podSpecSchema.shape.containers,
    imagePullSecrets: z.array(z.object({ name: z.string().default("") })).default([]),
  }),
  status: podStatusSchema,
});

export interface Pod extends Omit<PodStatus, "ended"> {
  name: string;
  uid: string;
  /** Its resource version. */
  version: number;
  /** It comes from the workload's present template. */
  current: boolean;
  scheduled: boolean;
  node: string | undefined;
  /** When its grace period ends, if it is being deleted. */
  goneBy: number | undefined;
  createdAt: number;
  /** It has read no source before this time. */
  madeAt: number;
  /** reroll must not remove it. */
  spared?: boolean;
  /** The volumes that its containers mount. */
  mounts: string[];
  spec: PodSpec;
  reloaded: ReloadMark | undefined;
  /** It has any annotation at all. */
  annotated: boolean;
}

export type ListedPod = z.infer<typeof podSchema>;

/** Selects the pods that an operator may have made directly: not those of the usual controllers, nor any that run to an end. */
export const OPERATORS_PODS = {
  labelSelector: `!${TEMPLATE_HASH},!${REVISION_HASH},!${ARGO_TEMPLATE_HASH}`,
  fieldSelector: "spec.restartPolicy=Always",
};

/** For a pod that its controller is going to delete, and has not said when. */
const SOME_DAY = Date.UTC(9999, 0);
const JOB_NAME = "batch.kubernetes.io/job-name";

type Lineage = Record<"isOwn" | "isCurrent", (pod: Metadata) => boolean>;

/**
 * Which of the selected pods are the workload's, and which have its present template. Comparing templates tells
 * that even while it is paused, or its controller has not caught up. Other kinds have only their status to go by.
 */
async function lineageOf(api: ApiClient, workload: Workload): Promise<Lineage> {
  const { metadata, progress } = workload;
  const { revisions, podLabel = "" } = (workload.via ?? workload).kind;
  const ownedBy =
    (uids: string[]) =>
    (pod: Metadata): boolean =>
      uids.includes(controllerOf(pod)?.uid ?? "");
  if (workload.kind.ownsPods) return { isOwn: ownedBy([metadata.uid]), isCurrent: () => true };
  if (workload.kind === CRON_JOB) {
    const jobs = (await unless([403], readJobs(api, workload)))?.map(({ name }) => name);
    // The controller and reroll both name a Job after its CronJob, with one more word. A person may choose any name.
    const isOwn = (pod: Metadata): boolean => {
      const job = controllerOf(pod)?.name ?? "";
      return job.replace(/-\w+$/, "") === workload.name || (jobs?.includes(job) ?? false);
    };
    return { isOwn, isCurrent: () => false };
  }
  if (!revisions) {
    const latest = progress.observedGeneration >= metadata.generation ? progress.revision : undefined;
    return {
      isOwn: podLabel ? ({ labels }) => podLabel in labels : ownedBy([metadata.uid]),
      // A CloneSet's pods may have only the hash at the end of the name.
      isCurrent: ({ labels }) => latest !== undefined && `-${latest}`.endsWith(`-${labels[podLabel]}`),
    };
  }
  const own = await readRevisions(api, workload);
  const current = own
    .filter((revision) => isCurrent(workload, revision))
    .flatMap((revision) => revisions.id(revision.metadata) ?? []);
  return {
    isOwn: ownedBy(revisions.ownPods ? own.map((revision) => revision.metadata.uid) : [metadata.uid]),
    isCurrent: ({ labels }) => current.includes(labels[podLabel] ?? ""),
  };
}

/** The workload's pods, without those that have ended or are being deleted. */
export async function readPods(api: ApiClient, workload: Workload): Promise<Pod[]> {
  return (await readAllPods(api, workload)).filter(({ goneBy }) => !goneBy);
}

/** The pods of a namespace, or of all, that have not ended. */
export async function listPods(
  api: ApiClient,
  namespace: string | undefined,
  selectors: StringMap = {},
): Promise<ListedPod[]> {
  const query = { ...selectors, limit: 500 };
  const pods = await api.list({ resource: PODS, namespace }, podSchema, { query });
  return pods.filter(({ metadata, status }) => metadata.deletionTimestamp || !status.ended);
}

export function podOf({ metadata, spec, status }: ListedPod, current: boolean): Pod {
  const { creationTimestamp: createdAt, annotations } = metadata;
  // A pod is no older than the roll that it names, and that time is finer than its own.
  const rolledAt = Date.parse(annotations[ROLLED_AT] ?? "") || 0;
  return {
    ...status,
    goneBy: metadata.deletionTimestamp,
    name: metadata.name,
    version: Number(metadata.resourceVersion),
    current,
    scheduled: Boolean(spec.nodeName),
    node: spec.nodeName,
    createdAt,
    madeAt: Math.max(createdAt, status.acceptedAt, Math.min(rolledAt, createdAt + 2 * SECOND)),
    uid: metadata.uid,
    mounts: mountedVolumes(spec),
    spec,
    annotated: Object.keys(annotations).length > 0,
    reloaded: decodeMark(annotations[RELOADED]),
  };
}

/** Each ephemeral container that runs in a pod, as a pod of its own. No template has those. */
export function debuggersOf(listed: ListedPod): Pod[] {
  const { spec, status } = listed;
  return spec.ephemeralContainers.flatMap((container) => {
    const start = status.debuggers?.find(({ name }) => name === container.name)?.start;
    const volumes = spec.volumes.filter(({ name }) =>
      container.volumeMounts.some((each) => each.name === name),
    );
    const own = { containers: [container], initContainers: [], volumes };
    return start
      ? { ...podOf(listed, true), starts: [start], runs: [{ name: container.name, start }], spec: own }
      : [];
  });
}

/** The workload's pods, until they are gone. */
export async function readAllPods(api: ApiClient, workload: Workload): Promise<Pod[]> {
  const { kind, namespace, evictable, progress } = workload;
  const selector = kind === CRON_JOB ? JOB_NAME : workload.selector;
  if (!selector && !kind.ownsPods) return [];
  const pods = await listPods(api, namespace, kind.ownsPods ? OPERATORS_PODS : { labelSelector: selector });
  if (pods.length === 0) return [];
  const { isOwn, isCurrent } = await lineageOf(api, workload);
  return pods
    .filter((pod) => isOwn(pod.metadata))
    .map((pod) => ({
      ...podOf(pod, isCurrent(pod.metadata)),
      ...(progress.retires &&
        !isCurrent(pod.metadata) && { goneBy: pod.metadata.deletionTimestamp ?? SOME_DAY }),
      ...(evictable?.(pod.metadata) === false && { spared: true }),
    }));
}

/** By source, when those containers of a pod last started that read it. A volume is filled for them all. */
export function startsBySource(spec: PodSpec, runs: PodStatus["runs"]): Map<string, number[]> {
  const containers = [...spec.initContainers, ...spec.containers];
  const starts = new Map(referencesOf(spec).map((each): [string, number[]] => [sourceId(each), []]));
  for (const { name, start } of runs) {
    const own = containers.find((each) => each.name === name);
    const part = own ? { volumes: spec.volumes, initContainers: [], containers: [own] } : spec;
    for (const source of new Set(referencesOf(part).map(sourceId))) starts.get(source)?.push(start);
  }
  return starts;
}

/** The sources of which a pod makes its node keep a copy: those that it names in any way, mounted or not, until it is gone. */
export function heldBy({ metadata, spec, status }: ListedPod): string[] {
  if (!spec.nodeName || (status.ended && !metadata.deletionTimestamp)) return [];
  return [...referencesOf(spec).map(sourceId), ...spec.imagePullSecrets.map(({ name }) => `secret/${name}`)];
}
