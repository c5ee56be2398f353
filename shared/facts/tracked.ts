import { memoryOf } from "../migration/memory.ts";
import { RECORD_OF } from "../names.ts";
import { type Memory, openRequests, stateIn, type WorkloadRecord } from "../record/record.ts";
import { resumed, type State } from "../record/state.ts";
import { listRecords } from "../record/store.ts";
import type { KindTable } from "../workloads/kinds.ts";
import { betweenPods, readPodOwner } from "../workloads/pod-owner.ts";
import { readWorkload, type Workload, type WorkloadRef } from "../workloads/workload.ts";
import { followReference, withRollout } from "../workloads/workload-ref.ts";
import type { Cluster } from "./cluster.ts";

// Workloads together with their records. Both must be read before any of their sources: a source that was read earlier
// could move a baseline backwards.

export interface Tracked {
  workload: Workload;
  record: WorkloadRecord | undefined;
}

/** The workload that a record is of. Its owner reference can be gone, as after `kubectl delete --cascade=orphan`. */
export function ownerOf(
  kinds: KindTable,
  { metadata, workload, status }: WorkloadRecord,
): WorkloadRef | undefined {
  const [owner] = metadata.ownerReferences;
  const kind =
    owner &&
    (kinds.find(owner.apiVersion, owner.kind) ??
      (status?.podCount === undefined ? undefined : kinds.podOwner(owner)));
  const named = owner ? kind && { kind, name: owner.name } : kinds.parseName(workload);
  return named && { ...named, namespace: metadata.namespace };
}

/** A workload's state as others have to count on it, where only its record is at hand. */
export function stateOf(
  record: WorkloadRecord | undefined,
  memory: Memory | undefined = memoryOf(record),
): State {
  return resumed(stateIn(memory?.status), openRequests(memory));
}

async function pair({ api }: Cluster, found: Workload, record: WorkloadRecord | undefined): Promise<Tracked> {
  const { podCount, rollout } = record?.status ?? {};
  if (found.kind.ownsPods) {
    const isBetween = record && (rollout || found.progress.existing === 0);
    return { workload: isBetween ? betweenPods(found, (rollout && podCount) || 0) : found, record };
  }
  const via = memoryOf(record, { metadata: found.metadata })?.status.via;
  return { workload: await withRollout(api, found, via), record };
}

/** A workload that was read before a roll, beside a record from after it, would look like that roll undone. So it is read again. */
async function pairWithLater(
  cluster: Cluster,
  workload: Workload,
  record: WorkloadRecord | undefined,
): Promise<Tracked | undefined> {
  const { api } = cluster;
  if (
    workload.kind.ownsPods ||
    !(Number(record?.status?.workloadVersion) > Number(workload.metadata.resourceVersion))
  )
    return pair(cluster, workload, record);
  const again = await readWorkload(api, workload.via ?? workload);
  const later = again && (await followReference(api, again));
  return later?.metadata.uid === workload.metadata.uid ? pair(cluster, later, record) : undefined;
}

/** Resolves to `undefined` if there is no such workload. */
export async function readTracked(cluster: Cluster, ref: WorkloadRef): Promise<Tracked | undefined> {
  const found = await (ref.kind.ownsPods ? readPodOwner : readWorkload)(cluster.api, ref);
  const workload = found && (await followReference(cluster.api, found));
  return workload && pairWithLater(cluster, workload, await cluster.records.of(workload));
}

/** The workload of a record that has been read. Resolves to `undefined` if that is gone. */
export async function readOwner(
  cluster: Cluster,
  ref: WorkloadRef,
  record: WorkloadRecord,
): Promise<Tracked | undefined> {
  const uid = record.metadata.labels[RECORD_OF];
  const workload = await (ref.kind.ownsPods
    ? readPodOwner(cluster.api, ref, uid)
    : readWorkload(cluster.api, ref));
  const isOwner = workload && workload.metadata.uid === uid;
  return isOwner ? pair(cluster, workload, record) : undefined;
}

/**
 * Reads the records of a page of workloads, with one call for each namespace. It gives a function that pairs one of
 * those workloads with its record.
 */
export async function pairing(
  cluster: Cluster,
  workloads: Workload[],
): Promise<(workload: Workload) => Promise<Tracked | undefined>> {
  const byUid = new Map<string | undefined, WorkloadRecord>();
  for (const namespace of new Set(workloads.map((each) => each.namespace))) {
    const uids = workloads.filter((each) => each.namespace === namespace).map(({ metadata }) => metadata.uid);
    for (const record of await listRecords(cluster.records, {
      namespace,
      selector: `${RECORD_OF} in (${uids.join()})`,
    }))
      byUid.set(record.metadata.labels[RECORD_OF], record);
  }
  return async (listed) => {
    const workload = await followReference(cluster.api, listed);
    const record = workload === listed ? byUid.get(listed.metadata.uid) : await cluster.records.of(workload);
    return pairWithLater(cluster, workload, record);
  };
}
