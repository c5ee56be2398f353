import type { DependencyFacts, PodEvidence } from "../decision/inputs.ts";
import { isKeptOn } from "../decision/node-copies.ts";
import { firstTimeline } from "../decision/timeline.ts";
import type { Copies, Has } from "../record/state.ts";
import type { Source } from "../sources/read.ts";
import { sourceId } from "../sources/source.ts";
import type { Pod } from "../workloads/pods.ts";
import type { Cluster } from "./cluster.ts";
import { dependencyFacts } from "./dependency-facts.ts";
import { readFirstStarts } from "./holders.ts";
import { readKnownCopies } from "./known-copies.ts";
import { nodeCopyHas } from "./node-copy.ts";
import { readPast } from "./past.ts";
import { placed } from "./placement.ts";
import { podEvidence } from "./pod-facts.ts";
import type { Reading } from "./readings.ts";
import type { Reads } from "./reads.ts";

/** By when any pod in the namespace has read a source's name. It may have handed its node's copy on. */
export async function firstReadOf(
  cluster: Cluster,
  reads: Reads,
  namespace: string,
  id: string,
  { createdAt }: Source,
): Promise<number> {
  const starts = await readFirstStarts(cluster, namespace, createdAt);
  return Math.min(starts.get(id)?.read ?? Infinity, await reads.firstRead(namespace, id, createdAt));
}

/** What a pod's node has given it, by other workloads' records or else by the API server's history. */
async function copyOf(
  cluster: Cluster,
  reads: Reads,
  namespace: string,
  { dependency, source }: Reading,
  { node, version }: Pod,
): Promise<Has> {
  if (!node) return "present";
  const id = sourceId(dependency);
  const { cached, unproven, complete, goneBy } = await readKnownCopies(reads, namespace, dependency, source);
  const isNoted = (notes: Copies[]): boolean => notes.some((each) => isKeptOn(each, id, node));
  if (isNoted(cached)) return "unknown";
  if (isNoted(unproven)) return "unproven";
  if (complete) return "present";
  const starts = source && [await firstReadOf(cluster, reads, namespace, id, source)];
  return nodeCopyHas(reads.history, namespace, dependency, source, { node, version, starts }, goneBy);
}

/** A dependency that no record has and no setting applies to, with the pods that read it. */
export async function untrackedFacts(
  cluster: Cluster,
  reads: Reads,
  namespace: string,
  reading: Reading,
  pods: Pod[],
): Promise<DependencyFacts & { pods: PodEvidence[] }> {
  const { keys, api } = cluster;
  const key = (await keys.cached()).bytes;
  const workload = { namespace, metadata: { uid: "", annotations: {} } };
  const past = await readPast(reads.history, key, namespace, reading);
  const { facts } = dependencyFacts({ key, workload, entry: undefined, past }, reading);
  const evidenceOf = async (pod: Pod): Promise<PodEvidence> => {
    const evidence = await podEvidence(reads, namespace, pod, [reading]);
    const use = evidence.uses[facts.source];
    if (use?.live) use.copy = await copyOf(cluster, reads, namespace, reading, pod);
    return evidence;
  };
  const listed = await Promise.all(pods.map(evidenceOf));
  const timelines = [[facts, firstTimeline(facts)] as const];
  return {
    ...facts,
    pods: await placed({ history: reads.history, namespace, now: api.now() }, listed, timelines),
  };
}
