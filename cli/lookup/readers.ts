import { podHas, worst } from "../../shared/decision/proof.ts";
import { firstTimeline } from "../../shared/decision/timeline.ts";
import { isVouched, notesOn } from "../../shared/facts/known-copies.ts";
import { covers, readsOf } from "../../shared/facts/pod-facts.ts";
import { firstReadOf, untrackedFacts } from "../../shared/facts/untracked.ts";
import { DEPENDS_ON } from "../../shared/names.ts";
import { readSettings } from "../../shared/policy/annotations.ts";
import { declared } from "../../shared/policy/policy.ts";
import { wasCopied } from "../../shared/record/source-record.ts";
import type { Has } from "../../shared/record/state.ts";
import type { Dependency, Reference } from "../../shared/sources/dependency.ts";
import { type SourceRef, sourceId } from "../../shared/sources/source.ts";
import type { ListedPod, Pod } from "../../shared/workloads/pods.ts";
import type { Lookup } from "./lookup.ts";
import type { Target } from "./target.ts";

/** The dependency on a source that a pod's own `depends-on` declares. It may have no references. */
export function declaredBy({ metadata }: ListedPod, ref: SourceRef): Dependency {
  const references = readSettings(metadata)
    .dependsOn.filter((each) => sourceId(each) === sourceId(ref))
    .map((each) => declared({ ...each, place: DEPENDS_ON }));
  return { ...ref, references, excludedKeys: [] };
}

/** What a pod reads of the target, without what a record of reroll's covers. */
function unfollowed(
  { ref, key }: Target,
  pod: Pod,
  dependency: Dependency | undefined,
  isFollowed: boolean,
): Reference[] {
  const named = dependency?.references.filter((each) => each.declared) ?? [];
  const ofSpec = dependency?.from ? [] : readsOf(pod).filter((each) => sourceId(each) === sourceId(ref));
  const wanted = [...ofSpec, ...named]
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
  lookup: Lookup,
  target: Target,
  pod: Pod,
  dependency?: Dependency,
  isFollowed = false,
): Promise<Has | undefined> {
  const { reads, context } = lookup;
  const references = unfollowed(target, pod, dependency, isFollowed);
  if (references.length === 0) return undefined;
  // The pod may have read a source that has since been deleted.
  if (!target.source) return "unknown";
  const reading = { ...target, dependency: { ...target.ref, references, excludedKeys: [] } };
  const facts = await untrackedFacts(context, reads, target.namespace, reading, [pod]);
  return worst(facts.pods.map((each) => podHas(each, facts, firstTimeline(facts), context.api.now())));
}

/** Whether anything speaks for a node's copy of the target. */
export async function mayBeCopied(lookup: Lookup, target: Target): Promise<boolean> {
  const [{ reads }, { namespace, ref, source }] = [lookup, target];
  const id = sourceId(ref);
  const own = await reads.sourceRecord({ namespace, source: id });
  const notes = Object.values(notesOn(id, await reads.recordsOfCopies(namespace))).flat();
  if ((own && wasCopied(own)) || notes.length > 0) return true;
  if (!source || isVouched(own, source.createdAt)) return false;
  return (
    Boolean(source.immutable) ||
    (await firstReadOf(lookup.context, reads, namespace, id, source)) < source.createdAt
  );
}
