import type { Has } from "../record/state.ts";
import type { Source } from "../sources/read.ts";
import { type SourceRef, sourceId } from "../sources/source.ts";
import type { History, PodThen } from "./history.ts";

/**
 * What a node gave a pod of a source that reroll has not followed. The node keeps an immutable source for as long as any
 * pod on it names that, also once the source has been replaced. A pod that `needed` it at starts from before it was made has
 * had an earlier one.
 */
export async function nodeCopyHas(
  history: History,
  namespace: string,
  ref: SourceRef,
  present: Source,
  { node, version, needed = [] }: { node: string; version: number; needed?: number[] },
): Promise<Has> {
  let made: number | undefined;
  let replaced: Source | undefined;
  const isEarlier = (source: Source): boolean => made !== undefined || source.createdAt < present.createdAt;
  for await (const { source, before } of history.versions(namespace, ref, present, isEarlier)) {
    if (made) replaced = source;
    else if (before === null) made = Number(source.version);
  }
  if (!(replaced ?? present).immutable)
    return !replaced && needed.some((start) => start < present.createdAt) ? "unproven" : "present";

  const selector = { fieldSelector: `spec.nodeName=${node}` };
  const holders = (pods: PodThen[]): PodThen[] => pods.filter(({ holds }) => holds.includes(sourceId(ref)));
  const then = made ? await history.pods(namespace, selector, made) : undefined;
  if (then && !holders(then).some(({ started }) => started)) return "present";
  const from = made ?? Number(present.version);
  const wasDropped = await history.search(
    namespace,
    selector,
    [from, version],
    (pods) => holders(pods).length === 0,
  );
  return wasDropped ? "present" : then ? "unknown" : "unproven";
}
