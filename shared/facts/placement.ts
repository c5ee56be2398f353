import type { DependencyFacts, PodEvidence } from "../decision/inputs.ts";
import { hangsOnPlacement, type Placement, withPlacement } from "../decision/proof.ts";
import { parseSelector } from "../policy/annotations.ts";
import type { Timeline } from "../record/timeline.ts";
import type { History } from "./history.ts";

// Kubernetes dates pods and edits to the second, and the removal of a key not at all. Where that leaves open what a pod
// has, the cluster as it was at the source's write tells which came first.

async function placementOf(
  history: History,
  namespace: string,
  { name, uid }: PodEvidence,
  { source, required }: DependencyFacts,
  write: number,
): Promise<Placement | undefined> {
  const pods = await history.pods(namespace, `metadata.name=${name}`, write);
  if (!pods) return undefined;
  const [pod] = pods;
  if (pod?.uid !== uid || !pod.scheduled) return "after";
  const ref = parseSelector(source);
  if (!ref || !required || pod.started) return "before";

  // A pod that was waiting for the source to be made has read nothing either.
  const justBefore = await history.source(namespace, ref, write - 1);
  if (justBefore === undefined) return undefined;
  const meanwhile = justBefore ?? (await history.source(namespace, ref, pod.version));
  return meanwhile ? "before" : "after";
}

/** Adds whether a pod came to its node before the write that gave a dependency its content, if anything hangs on that. */
export async function placed(
  history: History,
  namespace: string,
  pod: PodEvidence,
  dependency: DependencyFacts,
  timeline: Timeline,
  now: number,
): Promise<PodEvidence> {
  if (!hangsOnPlacement(pod, dependency, timeline, now)) return pod;
  const write = Number(timeline.origin ?? timeline.version);
  const placement = await placementOf(history, namespace, pod, dependency, write);
  return placement ? withPlacement(pod, dependency, placement) : pod;
}
