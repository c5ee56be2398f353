import type { PodEvidence } from "../decision/inputs.ts";
import { KUBELET_DELAY } from "../decision/proof.ts";
import { unless } from "../kube/api-error.ts";
import type { Has } from "../record/state.ts";
import { consumedEntries, type Dependency, type Reference } from "../sources/dependency.ts";
import { digestOf } from "../sources/digest.ts";
import { isPinOf, sourceOfPin } from "../sources/pin.ts";
import { type SourceEntry, sourceId } from "../sources/source.ts";
import { SECOND } from "../time.ts";
import { splitByRefresh } from "../workloads/mounts.ts";
import { referencesOf } from "../workloads/pod-spec.ts";
import { type Pod, startsBySource } from "../workloads/pods.ts";
import type { Reads } from "./reads.ts";

// From a pod to what `podHas` needs to know of it. No value gets past this file.

/** A dependency, and the version of its source that was read, and when. */
export interface Read {
  dependency: Dependency;
  version: string | undefined;
  seenAt: number;
}

/** Equal content has equal digests under any key, and these go no further. */
const ANY_KEY = new Uint8Array(32);

/** Sets a pin against the source, in the keys that the pod reads from it. That needs no key of reroll's. */
async function pinHas(
  reads: Reads,
  namespace: string,
  { dependency, version, seenAt }: Read,
  inPin: Reference[],
): Promise<Has> {
  const [pin] = inPin;
  const [copy, live] = await Promise.all([
    pin && unless([403], reads.source(namespace, pin)),
    reads.sourceAt(namespace, dependency, version),
  ]);
  if (!copy?.source?.immutable) return "unknown";
  const digest = (entries: SourceEntry[] = []): string =>
    digestOf(
      ANY_KEY,
      { ...dependency, namespace },
      consumedEntries(dependency, consumedEntries({ ...dependency, references: inPin }, entries)),
    );
  if (digest(copy.source.entries) === digest(live?.entries)) return "present";
  // A pin that was made after the source was read may be the newer of the two.
  const mayBeNewer = copy.source.createdAt + SECOND > seenAt;
  return mayBeNewer && (await reads.versionNow(namespace, dependency)) !== version ? "unknown" : "older";
}

async function usesOf(reads: Reads, namespace: string, pod: Pod, all: Read[]): Promise<PodEvidence["uses"]> {
  const references = referencesOf(pod.spec).filter(({ consumed }) => consumed);
  const readOnce = new Set(referencesOf(splitByRefresh(pod.spec).fixed).map(sourceId));
  const bySource = startsBySource(pod.spec, pod.runs);
  const uses: PodEvidence["uses"] = {};
  for (const read of all) {
    const id = sourceId(read.dependency);
    const direct = references.filter((each) => sourceId(each) === id);
    const pinned = references.filter((each) => isPinOf(each, read.dependency));
    const asFiles = readOnce.has(id) ? "both" : "files";
    if (direct.length > 0) uses[id] = { live: direct.some(({ binary }) => binary) ? asFiles : "variables" };
    const starts = bySource.get(id) ?? pod.starts;
    if (direct.length > 0 && starts.length < pod.starts.length) uses[id] = { ...uses[id], starts };
    if (pinned.length > 0) uses[id] = { ...uses[id], pin: await pinHas(reads, namespace, read, pinned) };
  }
  return uses;
}

export async function podEvidence(
  reads: Reads,
  namespace: string,
  pod: Pod,
  all: Read[],
): Promise<PodEvidence> {
  const { name, uid, version, current, scheduled, ready, goneBy, spared, reloaded } = pod;
  const { createdAt, madeAt, starts } = pod;
  return {
    ...{ name, uid, version, current, scheduled, ready },
    ...{ createdAt, madeAt, starts },
    ...(pod.node && { node: pod.node }),
    ...(goneBy && { leaving: true }),
    ...(spared && { spared }),
    ...(pod.exits && { restarted: true }),
    ...(reads.kubeletDelay > KUBELET_DELAY && { kubeletDelay: reads.kubeletDelay }),
    ...(reloaded?.stage === "done" && { reloadedBy: reloaded.at, sent: reloaded.code === 0 || undefined }),
    uses: await usesOf(reads, namespace, pod, all),
  };
}

/** What the pods of a spec read, with each pin taken for its source. A key is `required` if its source is. */
export function readsOf({ spec }: Pick<Pod, "spec">): Reference[] {
  const all = referencesOf(spec).map((each) => ({ ...each, name: sourceOfPin(each.name) }));
  const needed = new Set(all.filter(({ required }) => required).map(sourceId));
  return all
    .filter(({ consumed }) => consumed)
    .map((each) => ({ ...each, required: needed.has(sourceId(each)) }));
}

/** Whether `reference` sees all that `other` does. */
export function covers(reference: Reference, other: Reference): boolean {
  const seesAll = reference.binary || !other.binary || reference.kind !== "ConfigMap";
  return sourceId(reference) === sourceId(other) && (reference.key ?? other.key) === other.key && seesAll;
}
