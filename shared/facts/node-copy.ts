import type { Has } from "../record/state.ts";
import type { Source } from "../sources/read.ts";
import { type SourceRef, sourceId } from "../sources/source.ts";
import type { History, PodThen } from "./history.ts";

interface Holder {
  node: string;
  version: number;
  /** When it, or a pod before it, read a source by this name, and whether it cannot start without one. */
  starts?: number[] | undefined;
  requires?: boolean;
}

/**
 * What a node gave a pod of a source that reroll has not followed. The node keeps an immutable source for as long as any
 * pod on it names that, also once the source has been replaced. `copied` says that some node is known to have done so.
 */
export async function nodeCopyHas(
  history: History,
  namespace: string,
  ref: SourceRef,
  present: Source,
  { node, version, starts = [], requires }: Holder,
  copied: boolean,
): Promise<Has> {
  let made: number | undefined;
  let replaced: Source | undefined;
  const isOlderThan = ({ createdAt }: Source): boolean => starts.some((start) => start < createdAt);
  const isEnough = (source: Source): boolean =>
    (made !== undefined || source.createdAt < present.createdAt) &&
    (Boolean(source.immutable) || !isOlderThan(source));
  for await (const { source, before } of history.versions(namespace, ref, present, isEnough)) {
    if (made) replaced = source;
    else if (before === null) made = Number(source.version);
  }
  // That search can pass over a short life, which an older pod's own version may fall into.
  if (made && !replaced && version < made)
    replaced = (await history.source(namespace, ref, version)) ?? undefined;

  const selector = { fieldSelector: `spec.nodeName=${node}` };
  const holders = (pods: PodThen[]): PodThen[] => pods.filter(({ holds }) => holds.includes(sourceId(ref)));
  const wasFree = async (between: [number, number]): Promise<boolean> =>
    (await history.search(namespace, selector, between, (pods) => holders(pods).length === 0)) !== undefined;

  const earliest = replaced ?? present;
  const isKept = Boolean(earliest.immutable) || copied;
  if (!isKept) {
    if (!isOlderThan(earliest)) return "present";
    // The server remembers no earlier source, which tells only if it remembers the pod's whole life.
    if (!requires && made && (await wasFree([1, made]))) return "present";
  }
  const then = made ? await history.pods(namespace, selector, made) : undefined;
  if (then && !holders(then).some(({ started }) => started)) return "present";
  if (await wasFree([made ?? Number(present.version), version])) return "present";
  return then && isKept ? "unknown" : "unproven";
}
