import type { DependencyFacts, PodEvidence } from "../decision/inputs.ts";
import { hangsOnPlacement, type Placement, withPlacement } from "../decision/proof.ts";
import { parseSelector } from "../policy/annotations.ts";
import type { Timeline } from "../record/timeline.ts";
import { MISSING } from "../sources/read.ts";
import { type SourceRef, sourceId } from "../sources/source.ts";
import { HOUR } from "../time.ts";
import type { History, PodThen, Selector } from "./history.ts";
import type { Lifetime } from "./lifetimes.ts";
import { mayHaveKept } from "./node-copy.ts";

// Kubernetes dates pods and edits to the second, and the removal of a key not at all. Where that leaves open what a pod
// has, the cluster as it was at the source's write tells which came first.

/** The API server remembers nothing of how an older pod was made, so that is not searched for. */
const YOUNG = HOUR;

type Followed = readonly [DependencyFacts, Timeline];
type Placements = Map<PodEvidence, Placement | undefined>;

interface Found {
  placements: Placements;
  copied?: PodEvidence[];
}

/** Where to look back. With a `labelSelector`, one list serves all the pods. */
export interface Place {
  history: History;
  namespace: string;
  labelSelector?: string | undefined;
  now: number;
}

function selectorOf({ labelSelector }: Place, { name }: PodEvidence): Selector {
  return labelSelector ? { labelSelector } : { fieldSelector: `metadata.name=${name}` };
}

/** A pod in an earlier list, if it had a node then. One that is missing beside a younger one only had other labels. */
function onNodeIn(
  pods: PodThen[],
  pod: PodEvidence,
): (Partial<Pick<PodThen, "read">> & Pick<PodThen, "version">) | undefined {
  const then = pods.find(({ uid }) => uid === pod.uid);
  if (then) return then.scheduled ? then : undefined;
  return pods.some(({ createdAt }) => createdAt > pod.createdAt) ? { version: 0 } : undefined;
}

/** A version at which the pod had no node yet. */
async function beforeStart(place: Place, pod: PodEvidence): Promise<number | undefined> {
  const { history, namespace, now } = place;
  if (now - pod.createdAt > YOUNG) return undefined;
  return history.searchStart(namespace, selectorOf(place, pod), pod.version, (pods) => !onNodeIn(pods, pod));
}

async function placementOf(
  place: Place,
  pod: PodEvidence,
  { required, ...ref }: SourceRef & Pick<DependencyFacts, "required">,
  write: number,
): Promise<Placement | undefined> {
  const { history, namespace } = place;
  const pods = await history.pods(namespace, selectorOf(place, pod), write);
  if (!pods)
    return pod.version > write && ((await beforeStart(place, pod)) ?? 0) >= write ? "after" : undefined;
  const then = onNodeIn(pods, pod);
  if (!then) return "after";
  if (!required || (then.read?.includes(sourceId(ref)) ?? true)) return "before";

  // A pod that was waiting for the source to be made has read nothing either.
  const justBefore = await history.source(namespace, ref, write - 1);
  if (justBefore === undefined) return undefined;
  const meanwhile = justBefore ?? (await history.source(namespace, ref, then.version));
  return meanwhile ? "before" : "after";
}

async function placementsAt(
  place: Place,
  pods: PodEvidence[],
  ref: SourceRef & Pick<DependencyFacts, "required">,
  write: number,
): Promise<Placements> {
  const placements: Placements = new Map();
  for (const pod of pods) placements.set(pod, await placementOf(place, pod, ref, write));
  return placements;
}

/** A deletion leaves no version. So a source that is missing has to have been so all through a pod's start. */
async function placementsWithout(
  place: Place,
  pods: PodEvidence[],
  ref: SourceRef,
): Promise<{ placements: Placements; lifetimes: Lifetime[] }> {
  const { history, namespace } = place;
  const starts = new Map<PodEvidence, number>();
  for (const pod of pods) {
    const from = await beforeStart(place, pod);
    if (from) starts.set(pod, from);
  }
  const lifetimes =
    starts.size > 0 && (await history.lifetimes(namespace, ref, Math.min(...starts.values())));
  const placements: Placements = new Map();
  if (!lifetimes) return { placements, lifetimes: [] };
  for (const [pod, from] of starts) {
    const { deleted = 0 } = lifetimes.findLast(({ made }) => made <= pod.version) ?? {};
    if (deleted <= from) placements.set(pod, "after");
    else if (deleted > pod.version) placements.set(pod, "before");
    else {
      const then = await history.pods(namespace, selectorOf(place, pod), deleted);
      placements.set(pod, then && (onNodeIn(then, pod) ? "before" : "after"));
    }
  }
  return { placements, lifetimes };
}

/** The same, and the pods whose node may still serve an immutable source that has gone, even before their time. */
async function withoutSource(place: Place, pods: PodEvidence[], ref: SourceRef): Promise<Found> {
  const { history, namespace, now } = place;
  const young = pods.filter(({ starts }) => starts.some((start) => now - start <= YOUNG));
  const [{ placements, lifetimes }, earlier = []] = await Promise.all([
    placementsWithout(place, pods, ref),
    young.length > 0 ? history.lifetimes(namespace, ref) : [],
  ]);
  const all = [...lifetimes, ...earlier];
  const copied: PodEvidence[] = [];
  for (const pod of young) {
    const { node, version } = pod;
    if (node && (await mayHaveKept(history, namespace, ref, all, { node, version }))) copied.push(pod);
  }
  return { placements, copied };
}

/** Adds whether each pod came to its node before the write that gave a dependency its content, if anything hangs on that. */
export async function placed(
  place: Place,
  pods: PodEvidence[],
  timelines: Followed[],
): Promise<PodEvidence[]> {
  const results = new Map(pods.map((pod) => [pod, pod]));
  const amend = (pod: PodEvidence, change: (pod: PodEvidence) => PodEvidence): unknown =>
    results.set(pod, change(results.get(pod) ?? pod));
  // The latest goes first, so that pods whose start is forgotten do not use up the search.
  const inOrder = [...pods].sort((a, b) => b.version - a.version);
  const add = async ([dependency, timeline]: Followed): Promise<void> => {
    const { source, version, required } = dependency;
    const ref = parseSelector(source);
    if (!ref) return;
    const open = inOrder.filter((pod) => hangsOnPlacement(pod, dependency, timeline, place.now));
    const write = Number(timeline.origin ?? timeline.version);
    const { placements, copied = [] }: Found =
      version === MISSING
        ? await withoutSource(place, open, ref)
        : { placements: await placementsAt(place, open, { ...ref, required }, write) };
    for (const [pod, placement] of placements)
      if (placement) amend(pod, (each) => withPlacement(each, dependency, placement));
    for (const pod of copied)
      amend(pod, (each) => ({
        ...each,
        uses: { ...each.uses, [source]: { ...each.uses[source], copy: "unknown" } },
      }));
  };
  await Promise.all(timelines.map(add));
  return [...results.values()];
}
