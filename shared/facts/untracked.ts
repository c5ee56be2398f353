import type { DependencyFacts, PodEvidence } from "../decision/inputs.ts";
import { firstTimeline } from "../decision/timeline.ts";
import type { Pod } from "../workloads/pods.ts";
import type { Cluster } from "./cluster.ts";
import { dependencyFacts } from "./dependency-facts.ts";
import { readPast } from "./past.ts";
import { placed } from "./placement.ts";
import { podEvidence } from "./pod-facts.ts";
import type { Reading } from "./readings.ts";
import type { Reads } from "./reads.ts";

/** A dependency that no record has and no setting applies to, with the pods that read it. */
export async function untrackedFacts(
  { keys, api }: Cluster,
  reads: Reads,
  namespace: string,
  reading: Reading,
  pods: Pod[],
): Promise<DependencyFacts & { pods: PodEvidence[] }> {
  const key = (await keys.cached()).bytes;
  const workload = { namespace, metadata: { uid: "", annotations: {} } };
  const past = await readPast(reads.history, key, namespace, reading);
  const { facts } = dependencyFacts({ key, workload, entry: undefined, past }, reading);
  const listed = await Promise.all(pods.map((pod) => podEvidence(reads, namespace, pod, [reading])));
  const timelines = [[facts, firstTimeline(facts)] as const];
  return {
    ...facts,
    pods: await placed({ history: reads.history, namespace, now: api.now() }, listed, timelines),
  };
}
