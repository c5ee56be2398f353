import { canonical } from "../fingerprint.ts";
import { unless } from "../kube/api-error.ts";
import type { ApiClient } from "../kube/client.ts";
import {
  controllerOf,
  type Metadata,
  metadataOnly,
  metadataSchema,
  type StringMap,
} from "../kube/metadata.ts";
import { ENABLED, isAddressedToUs, STRATEGY } from "../names.ts";
import { SECOND } from "../time.ts";
import { type ListedPod, listPods, OPERATORS_PODS } from "./pods.ts";
import { AT_REST } from "./progress.ts";
import { RELOADED } from "./reload-mark.ts";
import { targetOf, templateSchema, type Workload, type WorkloadRef } from "./workload.ts";

// An operator may make pods directly, from an object that has no pod template. That object and its pods count as one workload.

type Marked = Pick<Metadata, "labels" | "annotations">;

const saidBy = ({ labels, annotations }: Marked): string | undefined =>
  (annotations[ENABLED] ?? labels[ENABLED])?.trim().toLowerCase();

export function optsIn(metadata: Marked): boolean {
  return saidBy(metadata) === "true";
}

/** Another tool's annotation has never meant an eviction, so only ours count. */
function settingsIn(entries: StringMap = {}): StringMap {
  return Object.fromEntries(
    Object.entries(entries).filter(([key]) => isAddressedToUs(key) && key !== RELOADED),
  );
}

function distinct<T>(items: T[]): T[] {
  return [...new Map(items.map((item) => [canonical(item), item])).values()];
}

/** A pod that is stopping counts until another has been made, since one with a fixed name comes back only once it has gone. */
function countOf(pods: Metadata[]): number {
  const stops = pods.flatMap(({ deletionTimestamp, deletionGracePeriodSeconds = 0 }) =>
    deletionTimestamp ? deletionTimestamp - deletionGracePeriodSeconds * SECOND : [],
  );
  const successors = pods.filter(
    (each) => !each.deletionTimestamp && each.creationTimestamp >= Math.min(...stops),
  );
  return pods.length - Math.min(stops.length, successors.length);
}

function workloadOf(ref: WorkloadRef, owner: Metadata, all: ListedPod[]): Workload {
  const evictable = (metadata: Metadata): boolean =>
    ![owner, metadata].some((each) => saidBy(each) === "false") && [owner, metadata].some(optsIn);
  const chosen = all.filter(({ metadata }) => evictable(metadata));
  const pods = all.filter(({ metadata }) => !metadata.deletionTimestamp);
  const count = countOf(all.map(({ metadata }) => metadata));
  const first = chosen[0]?.metadata;
  const spec = {
    containers: distinct(chosen.flatMap(({ spec }) => spec.containers)),
    initContainers: distinct(chosen.flatMap(({ spec }) => spec.initContainers)),
    // Kubernetes adds that volume to every pod.
    volumes: distinct(chosen.flatMap(({ spec }) => spec.volumes)).filter(
      ({ name }) => !name.startsWith("kube-api-access-"),
    ),
  };
  const enabled = String(chosen.length > 0 || optsIn(owner));
  return {
    ...ref,
    metadata: {
      ...owner,
      labels: {
        ...settingsIn(first?.labels),
        ...owner.labels,
        ...(saidBy(owner) === "false" && { [ENABLED]: "false" }),
      },
      annotations: {
        ...settingsIn(first?.annotations),
        ...settingsIn(owner.annotations),
        [ENABLED]: enabled,
        [STRATEGY]: "evict",
      },
      resourceVersion: String(
        Math.max(
          ...[owner, ...all.map(({ metadata }) => metadata)].map((each) => Number(each.resourceVersion)),
        ),
      ),
    },
    selector: "",
    // Its pods come and go, and that is no release.
    template: { ...templateSchema.parse({ spec: {} }), spec },
    lastRoll: undefined,
    progress: {
      ...AT_REST,
      observedGeneration: owner.generation,
      desired: count,
      existing: count,
      updated: count,
      available: pods.filter(({ status }) => status.ready).length,
    },
    evictable,
  };
}

/** Where reroll may not read the owner, its pods tell which it is, or else `knownUid` does. */
export async function readPodOwner(
  api: ApiClient,
  ref: WorkloadRef,
  knownUid?: string,
): Promise<Workload | undefined> {
  const { kind, namespace, name } = ref;
  const read = await unless(
    [403],
    api.get(targetOf(ref), metadataOnly, { metadataOnly: true }).then((found) => ({ found })),
  );
  if (read && !read.found) return undefined;
  const pods = (await listPods(api, namespace, OPERATORS_PODS)).flatMap((pod) => {
    const owner = controllerOf(pod.metadata);
    return owner?.kind === kind.kind && owner.name === name ? { pod, uid: owner.uid } : [];
  });
  const uid = read?.found?.uid ?? pods[0]?.uid ?? knownUid;
  if (!uid) return undefined;
  const unread = { name, namespace, uid, resourceVersion: "0", creationTimestamp: new Date(0).toISOString() };
  return workloadOf(
    ref,
    read?.found ?? metadataSchema.parse(unread),
    pods.filter((each) => each.uid === uid).map(({ pod }) => pod),
  );
}

/** An opt-in that only its pods had lasts until the next ones come. During a roll, `podCount` includes any that has been evicted. */
export function betweenPods(workload: Workload, podCount: number): Workload {
  const { metadata, progress } = workload;
  return {
    ...workload,
    metadata: {
      ...metadata,
      annotations: { ...metadata.annotations, [ENABLED]: metadata.labels[ENABLED] ?? "true" },
    },
    progress: { ...progress, desired: Math.max(progress.desired, podCount) },
  };
}
