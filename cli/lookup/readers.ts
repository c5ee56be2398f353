import { podHas, worst } from "../../shared/decision/proof.ts";
import { firstTimeline } from "../../shared/decision/timeline.ts";
import { covers, readsOf } from "../../shared/facts/pod-facts.ts";
import type { SourceReading } from "../../shared/facts/reads.ts";
import { untrackedFacts } from "../../shared/facts/untracked.ts";
import type { Has } from "../../shared/record/state.ts";
import type { Dependency, Reference } from "../../shared/sources/dependency.ts";
import { type SourceRef, sourceId } from "../../shared/sources/source.ts";
import type { Pod } from "../../shared/workloads/pods.ts";
import type { Lookup } from "./lookup.ts";

/** A source that a user asks about, or one key of it, as it has just been read. */
export interface Target extends SourceReading {
  namespace: string;
  ref: SourceRef;
  key: string | null;
}

/** What a pod reads of the target, without what a record of reroll's covers. */
function unfollowed(
  { ref, key }: Target,
  pod: Pod,
  dependency: Dependency | undefined,
  isFollowed: boolean,
): Reference[] {
  const declared = dependency?.references.filter((each) => each.declared) ?? [];
  const ofSpec = dependency?.from ? [] : readsOf(pod).filter((each) => sourceId(each) === sourceId(ref));
  const wanted = [...ofSpec, ...declared]
    .filter((each) => !key || (each.key ?? key) === key)
    .map((each) => ({ ...each, key: each.key ?? key, consumed: true }));
  if (!dependency || !isFollowed) return wanted;
  const isCovered = (each: Reference): boolean =>
    !dependency.excludedKeys.includes(each.key ?? "") &&
    dependency.references.some((other) => other.consumed && covers(other, each));
  return wanted
    .flatMap((each) =>
      each.key === null ? [each, ...dependency.excludedKeys.map((key) => ({ ...each, key }))] : [each],
    )
    .filter((each) => !isCovered(each));
}

/**
 * What a pod has of the keys that reroll does not follow for it, by the source's own past and the pod's pin. It is
 * `undefined` if the pod reads none. `dependency` is that of the pod's workload.
 */
export async function unfollowedHas(
  { reads, context }: Lookup,
  target: Target,
  pod: Pod,
  dependency?: Dependency,
  isFollowed = false,
): Promise<Has | undefined> {
  const references = unfollowed(target, pod, dependency, isFollowed);
  if (references.length === 0) return undefined;
  const reading = { ...target, dependency: { ...target.ref, references, excludedKeys: [] } };
  const facts = await untrackedFacts(context, reads, target.namespace, reading, [pod]);
  return worst(facts.pods.map((each) => podHas(each, facts, firstTimeline(facts), context.api.now())));
}
