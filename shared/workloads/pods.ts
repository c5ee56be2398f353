import * as z from "zod";
import type { ApiClient } from "../kube/client.ts";
import { controllerOf, type Metadata, metadataSchema } from "../kube/metadata.ts";
import { PODS } from "../kube/resources.ts";
import { matchesLabels, parseLabelSelector } from "../kube/selector.ts";
import { sourceId } from "../sources/source.ts";
import { mountedVolumes, type PodSpec, podSpecSchema, referencesOf } from "./pod-spec.ts";
import { type PodStatus, podStatusSchema } from "./pod-status.ts";
import { decodeMark, RELOADED, type ReloadMark } from "./reload-mark.ts";
import { isCurrent, readRevisions } from "./revisions.ts";
import type { Workload } from "./workload.ts";

const podSchema = z.object({
  metadata: metadataSchema,
  spec: podSpecSchema.extend({
    nodeName: z.string().optional(),
    imagePullSecrets: z.array(z.object({ name: z.string().default("") })).default([]),
  }),
  status: podStatusSchema,
});

export interface Pod extends Omit<PodStatus, "ended"> {
  name: string;
  uid: string;
  /** It comes from the workload's present template. */
  current: boolean;
  scheduled: boolean;
  /** When its grace period ends, if it is being deleted. */
  goneBy: number | undefined;
  createdAt: number;
  /** The volumes that its containers mount. */
  mounts: string[];
  spec: PodSpec;
  reloaded: ReloadMark | undefined;
  /** It has any annotation at all. */
  annotated: boolean;
}

type Holder = { sources: string[]; node: string; own: boolean; terminating: boolean; starts: number[] };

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

/** The same, with those that are being deleted. */
export async function readAllPods(api: ApiClient, workload: Workload): Promise<Pod[]> {
  const { namespace, selector } = workload;
  if (!selector) return [];
  const pods = await api.list({ resource: PODS, namespace }, podSchema, {
    query: { labelSelector: selector, limit: 500 },
  });
  if (pods.length === 0) return [];
  const { isOwn, isCurrent } = await lineageOf(api, workload);
  return pods
    .filter((pod) => isOwn(pod.metadata))
    .filter((pod) => pod.metadata.deletionTimestamp || !pod.status.ended)
    .map((pod) => ({
      ...pod.status,
      goneBy: pod.metadata.deletionTimestamp,
      name: pod.metadata.name,
      current: isCurrent(pod.metadata),
      scheduled: Boolean(pod.spec.nodeName),
      createdAt: pod.metadata.creationTimestamp,
      uid: pod.metadata.uid,
      mounts: mountedVolumes(pod.spec),
      spec: pod.spec,
      annotated: Object.keys(pod.metadata.annotations).length > 0,
      reloaded: decodeMark(pod.metadata.annotations[RELOADED]),
    }));
}

/** The pods in the workload's namespace that name one of `sources` in any way, mounted or not, until they are gone. */
export async function readHolders(api: ApiClient, workload: Workload, sources: string[]): Promise<Holder[]> {
  const selector = parseLabelSelector(workload.selector);
  const asHolder = podSchema.transform(({ metadata, spec, status }): Holder[] => {
    const named = [
      ...referencesOf(spec).map(sourceId),
      ...spec.imagePullSecrets.map(({ name }) => `secret/${name}`),
    ];
    const terminating = metadata.deletionTimestamp !== undefined;
    const held = sources.filter((source) => named.includes(source));
    if (!spec.nodeName || held.length === 0 || (status.ended && !terminating)) return [];
    const own = selector !== undefined && matchesLabels(selector, metadata.labels);
    return [{ sources: held, node: spec.nodeName, own, terminating, starts: status.starts }];
  });
  const target = { resource: PODS, namespace: workload.namespace };
  return (await api.list(target, asHolder, { query: { limit: 500 } })).flat();
}
