import { isCause, packCauses } from "../state/causes.ts";
import type { NodeCopies, State } from "../state/state.ts";
import { SECOND } from "../time.ts";
import type { Move } from "./change.ts";
import type { AllEvidence, DependencyState } from "./facts.ts";
import { ask } from "./questions.ts";
import { baselineOf, causesOf, type Situation, sourcesOf } from "./situation.ts";

// The kubelet stops watching an immutable source, and serves its copy for as long as any pod on the node names
// that source. So once the source is replaced, a new pod on such a node still gets the old values.

type Holder = NonNullable<AllEvidence["holders"]>[number];

/**
 * Which sources are immutable, and which nodes may keep a replaced one. `stale` has the sources of which a pod of this
 * workload may have got such a copy.
 */
export function nextNodeCopies(
  situation: Situation,
  move: Move,
  baselines: State["baselines"],
): { nodeCopies: NodeCopies; stale: DependencyState[]; requeueAt?: number | undefined } {
  const { immutable: wereImmutable, cached: wereCached } = situation.state.nodeCopies;
  const wasImmutable = ({ source }: DependencyState): boolean => isCause(wereImmutable, source);
  const isCurrent = (each: DependencyState): boolean =>
    baselineOf({ baselines }, each)?.digest === each.digest;
  const isImmutable = (each: DependencyState): boolean =>
    each.immutableSince !== undefined && isCurrent(each);
  const moved = situation.changed.filter(isCurrent);
  // A node does not start to watch again when the same content comes back in a mutable source.
  const immutable = situation.tracked.filter(
    (each) => isImmutable(each) || (wasImmutable(each) && !moved.includes(each)),
  );

  // A pin has a name of its own, so no node has an old copy of that.
  const isLive = ({ pin }: DependencyState): boolean => !pin;
  const noted = causesOf(situation, wereCached).filter(isLive);
  const replaced = moved.filter(wasImmutable).filter(isLive);
  const unseen = situation.unseen.filter(isImmutable).filter(isLive);
  const suspects = [...new Set([...noted, ...replaced, ...unseen])];
  const holders =
    suspects.length > 0 ? ask(situation, { evidence: "holders", sources: sourcesOf(suspects) }) : [];

  const stopsFirst = move.kind === "roll" && situation.workload.stopsFirst;
  const keeps = (holder: Holder, dependency: DependencyState): boolean => {
    if (!holder.sources.includes(dependency.source)) return false;
    if (noted.includes(dependency) && isCause(wereCached?.nodes, holder.node)) return true;
    if (holder.own && stopsFirst) return false;
    const predates = holder.starts.some((start) => start < (dependency.immutableSince ?? 0));
    return replaced.includes(dependency) || (unseen.includes(dependency) && predates);
  };
  const keeping = (holders ?? []).filter((holder) => suspects.some((each) => keeps(holder, each)));
  const nodes = keeping.map(({ node }) => node);
  // Without access to pods, any node may.
  const cached = suspects.filter((each) =>
    holders ? keeping.some((holder) => keeps(holder, each)) : !unseen.includes(each),
  );
  const affected = holders?.some(({ own, node }) => own && nodes.includes(node)) ?? true;
  // A pod's end changes nothing on its workload, so no event would tell that a node has dropped its copy.
  const ending = keeping.length > 0 && keeping.every(({ terminating }) => terminating);
  return {
    nodeCopies: {
      immutable: immutable.length > 0 ? packCauses(sourcesOf(immutable)) : undefined,
      cached:
        cached.length > 0 ? { causes: packCauses(sourcesOf(cached)), nodes: packCauses(nodes) } : undefined,
    },
    stale: affected ? cached : [],
    requeueAt: ending ? situation.now + SECOND : undefined,
  };
}
