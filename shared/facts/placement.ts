import type { DependencyFacts, PodEvidence } from "../decision/inputs.ts";
import { hangsOnPlacement, type Placement, withPlacement } from "../decision/proof.ts";
import { parseSelector } from "../policy/annotations.ts";
import type { Timeline } from "../record/timeline.ts";
import { MISSING } from "../sources/read.ts";
import type { SourceRef } from "../sources/source.ts";
import { HOUR } from "../time.ts";
import type { History } from "./history.ts";

// Kubernetes dates pods and edits to the second, and the removal of a key not at all. Where that leaves open what a pod
// has, the cluster as it was at the source's write tells which came first.

/** The API server remembers nothing of how an older pod was made, so that is not searched for. */
const YOUNG = HOUR;

type Followed = readonly [DependencyFacts, Timeline];

/** A version since `from` at which the pod had no node yet. */
async function beforeStart(
  history: History,
  namespace: string,
  { name, uid, version, createdAt }: PodEvidence,
  from: number,
  now: number,
): Promise<number | undefined> {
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
  { required, ...ref }: SourceRef & Pick<DependencyFacts, "required">,
  write: number,
  now: number,
): Promise<Placement | undefined> {
  const pods = await history.pods(namespace, `metadata.name=${evidence.name}`, write);
  if (!pods) return (await beforeStart(history, namespace, evidence, write, now)) ? "after" : undefined;
  const [pod] = pods;
  if (pod?.uid !== evidence.uid || !pod.scheduled) return "after";
  if (!required || pod.started) return "before";

  // A pod that was waiting for the source to be made has read nothing either.
  const justBefore = await history.source(namespace, ref, write - 1);
  if (justBefore === undefined) return undefined;
  const meanwhile = justBefore ?? (await history.source(namespace, ref, pod.version));
  return meanwhile ? "before" : "after";
}

/** A deletion leaves no version. So a source that is missing has to have been so all through a pod's start. */
async function placementsWithout(
  history: History,
  namespace: string,
  pods: PodEvidence[],
  ref: SourceRef,
  now: number,
): Promise<(Placement | undefined)[]> {
  const starts = await Promise.all(pods.map((pod) => beforeStart(history, namespace, pod, 1, now)));
  const known = starts.filter((each) => each !== undefined);
  const lifetimes = known.length > 0 && (await history.lifetimes(namespace, ref, Math.min(...known)));
  return pods.map(({ version }, i) => {
    const from = starts[i];
    if (!lifetimes || from === undefined) return undefined;
    return lifetimes.some(({ made, deleted }) => made <= version && deleted > from) ? "before" : "after";
  });
}

/** Adds whether each pod came to its node before the write that gave a dependency its content, if anything hangs on that. */
export async function placed(
  history: History,
  namespace: string,
  pods: PodEvidence[],
  timelines: Followed[],
  now: number,
): Promise<PodEvidence[]> {
  const results = new Map(pods.map((pod) => [pod, pod]));
  const place = async ([dependency, timeline]: Followed): Promise<void> => {
    const ref = parseSelector(dependency.source);
    if (!ref) return;
    const open = pods.filter((pod) => hangsOnPlacement(pod, dependency, timeline, now));
    const write = Number(timeline.origin ?? timeline.version);
    const placements = await (dependency.version === MISSING
      ? placementsWithout(history, namespace, open, ref, now)
      : Promise.all(
          open.map((pod) =>
            placementOf(history, namespace, pod, { ...ref, required: dependency.required }, write, now),
          ),
        ));
    for (const [i, pod] of open.entries()) {
      const placement = placements[i];
      if (placement) results.set(pod, withPlacement(results.get(pod) ?? pod, dependency, placement));
    }
  };
  await Promise.all(timelines.map(place));
  return [...results.values()];
}
