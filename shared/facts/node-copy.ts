import type { Has } from "../record/state.ts";
import type { Source } from "../sources/read.ts";
import { type SourceRef, sourceId } from "../sources/source.ts";
import type { History, PodThen } from "./history.ts";
import type { Lifetime } from "./lifetimes.ts";

/** The search for a time at which a node had no holder goes back over so many generations of pods. */
const MOST_HANDOVERS = 4;

interface Holder {
  node: string;
  version: number;
  /** When it, or a pod before it, read a source by this name, and whether it cannot start without one. */
  starts?: number[] | undefined;
  requires?: boolean;
}

/** The pods that have had a node keep a source, as they were at earlier versions. */
function pastHolders(
  history: History,
  namespace: string,
  ref: SourceRef,
  node: string,
): {
  at(version: number): Promise<PodThen[] | undefined>;
  wereNone(between: [number, number]): Promise<boolean>;
} {
  const selector = { fieldSelector: `spec.nodeName=${node}` };
  const holds = (pod: PodThen): boolean => pod.holds.includes(sourceId(ref));
  const at = async (version: number): Promise<PodThen[] | undefined> =>
    (await history.pods(namespace, selector, version))?.filter(holds);
  return {
    at,
    wereNone: async ([from, to]) => {
      let version: number | undefined = to;
      for (let count = 0; version !== undefined && count < MOST_HANDOVERS; count++) {
        const then = await at(version);
        if (!then?.length) return then !== undefined;
        const isOneOfThem = ({ uid }: PodThen): boolean => then.some((each) => each.uid === uid);
        version = await history.search(namespace, selector, [from, version], (pods) =>
          pods.every((pod) => !(holds(pod) && isOneOfThem(pod))),
        );
      }
      return false;
    },
  };
}

/** Whether a pod's node may have kept a source from one of these lifetimes. Only those count that are known to have been immutable. */
export async function mayHaveKept(
  history: History,
  namespace: string,
  ref: SourceRef,
  lifetimes: Lifetime[],
  { node, version }: Holder,
): Promise<boolean> {
  const holders = pastHolders(history, namespace, ref, node);
  for (const { made, deleted } of lifetimes.toSorted((a, b) => b.deleted - a.deleted)) {
    if (made > version || !Number.isFinite(deleted)) continue;
    if ((await history.source(namespace, ref, deleted - 1))?.immutable)
      return (await holders.at(deleted))?.length !== 0 && !(await holders.wereNone([deleted, version]));
  }
  return false;
}

/**
 * What a node gave a pod of a source that reroll has not followed. The node keeps an immutable source for as long as any
 * pod on it names that, also once the source has been replaced. A record shows that such a source had `goneBy` some version.
 */
export async function nodeCopyHas(
  history: History,
  namespace: string,
  ref: SourceRef,
  present: Source | undefined,
  { node, version, starts = [], requires }: Holder,
  goneBy: number | undefined,
): Promise<Has> {
  const holders = pastHolders(history, namespace, ref, node);
  if (!present)
    return goneBy === undefined || (await holders.wereNone([goneBy, version])) ? "present" : "unproven";

  let made: number | undefined;
  let replaced: Source | undefined;
  const isOlderThan = ({ createdAt }: Source): boolean => starts.some((start) => start < createdAt);
  const isEnough = (source: Source): boolean =>
    (made !== undefined || source.createdAt < present.createdAt) &&
    (Boolean(source.immutable) || !isOlderThan(source));
  let hasGap = false;
  for await (const { source, before, isGuess = false } of history.versions(
    namespace,
    ref,
    present,
    isEnough,
  )) {
    if (made) replaced = source;
    else if (before === null) made = Number(source.version);
    hasGap ||= isGuess;
  }
  // A search can pass over a short life, which an older pod's own version may fall into.
  if (made && !replaced && version < made)
    replaced = (await history.source(namespace, ref, version)) ?? undefined;

  // A mutable source before a gap does not show that the one in the gap was mutable too.
  const earliest = replaced && (replaced.immutable || !hasGap) ? replaced : present;
  const isKept = Boolean(earliest.immutable) || goneBy !== undefined;
  if (!isKept) {
    if (!isOlderThan(earliest)) return "present";
    // The server remembers no earlier source, which tells only if it remembers the pod's whole life.
    if (!requires && made && (await holders.wereNone([1, made]))) return "present";
  }
  const then = made ? await holders.at(made) : undefined;
  if (then && !then.some(({ started }) => started)) return "present";
  if (await holders.wereNone([made ?? Number(present.version), version])) return "present";
  return then && isKept ? "unknown" : "unproven";
}
