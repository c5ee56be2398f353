import type { AllEvidence } from "../decision/inputs.ts";
import type { Question } from "../decision/questions.ts";
import { unless } from "../kube/api-error.ts";
import type { ApiClient } from "../kube/client.ts";
import type { StringMap } from "../kube/metadata.ts";
import { PODS } from "../kube/resources.ts";
import { matchesLabels, parseLabelSelector } from "../kube/selector.ts";
import type { Has } from "../record/state.ts";
import { MISSING } from "../sources/read.ts";
import { sourceId } from "../sources/source.ts";
import { referencesOf } from "../workloads/pod-spec.ts";
import { heldBy, podSchema, startsBySource } from "../workloads/pods.ts";
import type { Cluster } from "./cluster.ts";
import { type FirstStarts, NEVER } from "./first-uses.ts";
import { readKnownCopies } from "./known-copies.ts";
import { nodeCopyHas } from "./node-copy.ts";
import type { Observation } from "./observe.ts";
import type { Reads } from "./reads.ts";

// The pods of a namespace that make their nodes keep a copy of a source, whoever owns them.

interface Holder {
  sources: string[];
  required: string[];
  uid: string;
  node: string;
  labels: StringMap;
  terminating: boolean;
  starts: number[];
  reads: Map<string, number[]>;
  version: number;
}

async function listHolders(api: ApiClient, namespace: string, only?: string[]): Promise<Holder[]> {
  const asHolder = podSchema.transform((pod): Holder[] => {
    const { metadata, spec, status } = pod;
    const sources = [...new Set(heldBy(pod))].filter((source) => only?.includes(source) ?? true);
    if (sources.length === 0) return [];
    return [
      {
        sources,
        required: referencesOf(spec).flatMap((each) => (each.required ? sourceId(each) : [])),
        uid: metadata.uid,
        node: spec.nodeName ?? "",
        labels: metadata.labels,
        terminating: metadata.deletionTimestamp !== undefined,
        starts: status.starts,
        reads: startsBySource(spec, status.runs),
        version: Number(metadata.resourceVersion),
      },
    ];
  });
  return (await api.list({ resource: PODS, namespace }, asHolder, { query: { limit: 500 } })).flat();
}

/** When reroll last looked, if nothing tells what has had the source's name between then and its making. */
export function blindSince({ snapshot }: Observation, id: string): number | undefined {
  const isBlind = snapshot.dependencies.some(({ source, remade }) => source === id && remade?.forgotten);
  return isBlind ? snapshot.state.timelines[id]?.seenAt : undefined;
}

/** Then it is no surprise that a pod which can do without the source is older than that. */
export function wasSeenMissing(observation: Observation, id: string): boolean {
  return observation.snapshot.state.timelines[id]?.version === MISSING && !blindSince(observation, id);
}

export async function readHolders(
  { api }: Cluster,
  reads: Reads,
  observation: Observation,
  { sources, unseen }: Extract<Question, { evidence: "holders" }>,
): Promise<AllEvidence["holders"]> {
  const { workload } = observation.subject;
  const { namespace } = workload;
  const selector = parseLabelSelector(workload.selector);
  const own = new Set((await observation.pods()).map(({ uid }) => uid));
  const asked = observation.read.filter(({ dependency }) => unseen.includes(sourceId(dependency)));
  const holders: NonNullable<AllEvidence["holders"]> = [];
  for (const { version: podVersion, required, uid, labels, reads: bySource, ...holder } of await listHolders(
    api,
    namespace,
    sources,
  )) {
    const copies: Record<string, Has> = {};
    for (const { dependency, version } of asked) {
      const id = sourceId(dependency);
      if (!holder.sources.includes(id)) continue;
      const source = await reads.sourceAt(namespace, dependency, version);
      const requires = required.includes(id);
      const wasMissing = !source || wasSeenMissing(observation, id);
      const starts = [
        ...(((requires || !wasMissing) && bySource.get(id)) || []),
        ...(wasMissing ? [] : [await reads.firstRead(namespace, id, source.createdAt)]),
        blindSince(observation, id) ?? Infinity,
      ];
      const { goneBy } = await readKnownCopies(reads, namespace, dependency, source);
      const pod = { node: holder.node, version: podVersion, starts, requires };
      copies[id] = await nodeCopyHas(reads.history, namespace, dependency, source, pod, goneBy);
    }
    // An operator's pods have no selector, and a pod that has just been made is not in the workload's list.
    const isOwn = own.has(uid) || (selector !== undefined && matchesLabels(selector, labels));
    holders.push({ ...holder, own: isOwn, copies });
  }
  return holders;
}

/** By a list from no earlier than `since`. */
export async function readFirstStarts(
  { api, firstStarts }: Cluster,
  namespace: string,
  since: number,
): Promise<FirstStarts["bySource"]> {
  const known = firstStarts.get(namespace);
  if (known && known.at >= since) return known.bySource;
  const found: FirstStarts = { at: api.now(), bySource: new Map() };
  const holders = await unless([403], listHolders(api, namespace));
  for (const { sources, required, starts, reads } of holders ?? [])
    for (const source of sources) {
      const [first, read = []] = [found.bySource.get(source) ?? NEVER, reads.get(source)];
      found.bySource.set(source, {
        held: Math.min(first.held, ...starts),
        read: Math.min(first.read, ...read),
        required: Math.min(first.required, ...(required.includes(source) ? read : [])),
      });
    }
  if (holders) firstStarts.set(namespace, found);
  return found.bySource;
}
