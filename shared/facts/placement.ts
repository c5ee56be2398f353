import type { DependencyFacts, PodEvidence } from "../decision/inputs.ts";
import { hangsOnPlacement, type Placement, withPlacement } from "../decision/proof.ts";
import { parseSelector } from "../policy/annotations.ts";
import type { Timeline } from "../record/timeline.ts";
import { MISSING } from "../sources/read.ts";
import { HOUR } from "../time.ts";
import type { History } from "./history.ts";

// Kubernetes dates pods and edits to the second, and the removal of a key not at all. Where that leaves open what a pod
// has, the cluster as it was at the source's write tells which came first.

/** The API server remembers nothing of how an older pod was made, so that is not searched for. */
const YOUNG = HOUR;

/** A version since `from` at which the pod had no node yet, and those after it that were looked at. */
async function versionsOfStart(
  history: History,
  namespace: string,
  { name, uid, version, createdAt }: PodEvidence,
  from: number,
  now: number,
): Promise<number[] | undefined> {
  if (now - createdAt > YOUNG) return undefined;
  return history.search(
    namespace,
    `metadata.name=${name}`,
    [from, version],
    ([pod]) => pod?.uid !== uid || !pod.scheduled,
  );
}

async function placementOf(
  history: History,
  namespace: string,
  evidence: PodEvidence,
  { source, required, version }: DependencyFacts,
  write: number,
  now: number,
): Promise<Placement | undefined> {
  const ref = parseSelector(source);
  if (!ref) return undefined;
  // A deletion leaves no version. So the source has to have been missing all through the pod's start.
  if (version === MISSING) {
    const versions = await versionsOfStart(history, namespace, evidence, 1, now);
    const then = await Promise.all(
      versions?.map((each) => history.source(namespace, ref, each)) ?? [undefined],
    );
    return then.some(Boolean) ? "before" : then.includes(undefined) ? undefined : "after";
  }

  const pods = await history.pods(namespace, `metadata.name=${evidence.name}`, write);
  if (!pods) return (await versionsOfStart(history, namespace, evidence, write, now)) && "after";
  const [pod] = pods;
  if (pod?.uid !== evidence.uid || !pod.scheduled) return "after";
  if (!required || pod.started) return "before";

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
  const placement = await placementOf(history, namespace, pod, dependency, write, now);
  return placement ? withPlacement(pod, dependency, placement) : pod;
}
