import type { Copies, State } from "../record/state.ts";
import { MISSING } from "../sources/read.ts";
import { MINUTE, pollAt, SECOND } from "../time.ts";
import type { Move } from "./change.ts";
import { baselineOf, causesOf, type Facts, sourcesOf, timelineOf } from "./facts.ts";
import { type AllEvidence, type DependencyFacts, NO_COPY_SIGNS, type PodEvidence } from "./inputs.ts";
import { allPods } from "./pods.ts";
import { isUnchecked } from "./proof.ts";
import { ask } from "./questions.ts";

// The kubelet stops watching an immutable source, and serves its copy for as long as any pod on the node names
// that source. So once the source is replaced, a new pod on such a node still gets the old values.

/** Beyond this, a state does not list the nodes, and any node counts. */
const MOST_NODES = 100;

type Holder = NonNullable<AllEvidence["holders"]>[number];

/** Whether a state has it that this node may keep a copy of the source. */
export function isKeptOn(copies: Copies | undefined, source: string, node: string): boolean {
  return Boolean(copies?.causes.includes(source)) && (copies?.nodes?.includes(node) ?? true);
}

/**
 * Whether the workload's own record cannot tell of copies. It meets the source or some of its keys for the first time, has
 * read it from a pin, has only ever known it to be missing, or cannot tell what it has replaced.
 */
function isNew({ state, unseen }: Facts, dependency: DependencyFacts): boolean {
  const timeline = state.timelines[dependency.source];
  if (!timeline?.version || unseen.includes(dependency)) return true;
  if (dependency.wasPinned || dependency.remade?.forgotten) return true;
  const hadNone = (baselineOf(state, dependency) ?? timeline).digest === timeline.digest;
  return timeline.version === MISSING && dependency.version !== MISSING && hadNone;
}

/** The digests of the immutable versions since the last look, that one included. Any pod may have had its node fetch one. */
function immutableSinceLook({ state }: Facts, { source, version, remade }: DependencyFacts): string[] {
  const last = state.timelines[source];
  return [
    ...(remade?.immutable ?? []),
    ...(last?.immutable && last.version !== version ? [last.digest] : []),
  ];
}

/** Whether one of those has gone, and no roll is going to note that. */
function hasPassed(facts: Facts, dependency: DependencyFacts): boolean {
  const { source, digest, immutableSince } = dependency;
  const { nodeCopies, baselines } = facts.state;
  const baseline = baselines[source]?.digest;
  const isFollowed = (content: string): boolean =>
    content === baseline
      ? content === digest || (nodeCopies.immutable?.includes(source) ?? false)
      : content === digest && immutableSince !== undefined;
  return !immutableSinceLook(facts, dependency).every(isFollowed);
}

/** The pods that have started since a missing source was last looked for. An immutable one may have come and gone. */
function newStarts(facts: Facts, move: Move, dependency: DependencyFacts): PodEvidence[] {
  const timeline = timelineOf(facts, dependency);
  if (move.kind === "roll" || timeline.checkedUntil === undefined) return [];
  return allPods(facts).filter((pod) => isUnchecked(pod, dependency, timeline));
}

/** The nodes that keep a copy of some of `suspects`, and those of which a pod of this workload may have got it. */
function kept(
  suspects: DependencyFacts[],
  holders: Holder[],
  keeps: (holder: Holder, dependency: DependencyFacts) => boolean,
): { copies: Copies | undefined; reached: DependencyFacts[]; keeping: Holder[] } {
  const holds = (holder: Holder, each: DependencyFacts): boolean =>
    holder.sources.includes(each.source) && keeps(holder, each);
  const keeping = holders.filter((holder) => suspects.some((each) => holds(holder, each)));
  const nodes = [...new Set(keeping.map(({ node }) => node))].sort();
  const causes = suspects.filter((each) => keeping.some((holder) => holds(holder, each)));
  const copies = { causes: sourcesOf(causes).sort(), nodes: nodes.length <= MOST_NODES ? nodes : undefined };
  const isReached = holders.some(({ own, node }) => own && nodes.includes(node));
  return { copies: causes.length > 0 ? copies : undefined, reached: isReached ? causes : [], keeping };
}

/** Without access to pods, any node may keep a copy. */
function keptAnywhere(suspects: DependencyFacts[]): ReturnType<typeof kept> {
  const copies = suspects.length > 0 ? { causes: sourcesOf(suspects).sort() } : undefined;
  return { copies, reached: suspects, keeping: [] };
}

/**
 * Which sources are immutable, and which nodes may keep a replaced one. A pod of this workload may have got such a copy
 * of the `stale` sources. Of the `unproven` ones, nobody knows whether they have replaced another.
 */
export function nextNodeCopies(
  facts: Facts,
  move: Move,
  baselines: State["baselines"],
): Record<"stale" | "unproven", DependencyFacts[]> & {
  nodeCopies: State["nodeCopies"];
  due: number | undefined;
} {
  const { nodeCopies: before } = facts.state;
  const wasImmutable = ({ source }: DependencyFacts): boolean => before.immutable?.includes(source) ?? false;
  const isCurrent = (each: DependencyFacts): boolean =>
    baselineOf({ baselines }, each)?.digest === each.digest;
  const isImmutable = (each: DependencyFacts): boolean =>
    (each.immutableSince !== undefined || immutableSinceLook(facts, each).includes(each.digest)) &&
    isCurrent(each);
  const moved = facts.changed.filter(isCurrent);
  // A node does not start to watch again when the same content comes back in a mutable source.
  const immutable = facts.tracked.filter(
    (each) => isImmutable(each) || (wasImmutable(each) && !moved.includes(each)),
  );

  // A pin has a name of its own, so no node has an old copy of that.
  const isLive = ({ pin }: DependencyFacts): boolean => !pin;
  const noted = causesOf(facts, before.cached).filter(isLive);
  const doubted = causesOf(facts, before.unproven).filter(isLive);
  const hasComeAndGone = (each: DependencyFacts): boolean =>
    newStarts(facts, move, each).some(({ uses }) => uses[each.source]?.copy === "unknown");
  const passed = facts.tracked.filter((each) => hasPassed(facts, each) || hasComeAndGone(each));
  const replaced = [...moved.filter(wasImmutable), ...passed].filter(isLive);
  const isMet = (each: DependencyFacts): boolean =>
    isNew(facts, each) || newStarts(facts, move, each).length > 0;
  const met = sourcesOf(facts.tracked.filter((each) => isLive(each) && isMet(each)));
  const signs = met.length > 0 ? ask(facts, { evidence: "copySigns", sources: met }) : NO_COPY_SIGNS;
  const unseen = causesOf(facts, { causes: signs.suspected });
  const [inherited = [], inheritedDoubt = []] = [signs.cached, signs.unproven].map((notes) =>
    notes.flatMap((each) => causesOf(facts, each)),
  );
  const suspects = [
    ...new Set([...noted, ...doubted, ...replaced, ...unseen, ...inherited, ...inheritedDoubt]),
  ];
  const question = { evidence: "holders", sources: sourcesOf(suspects), unseen: sourcesOf(unseen) } as const;
  const holders = suspects.length > 0 ? ask(facts, question) : [];

  const stopsFirst = move.kind === "roll" && facts.workload.stopsFirst;
  const keeps = (holder: Holder, dependency: DependencyFacts): boolean => {
    const { source, immutableSince = 0 } = dependency;
    if ([before.cached, ...signs.cached].some((each) => isKeptOn(each, source, holder.node))) return true;
    if (holder.own && stopsFirst) return false;
    const isOlder =
      facts.unseen.includes(dependency) &&
      unseen.includes(dependency) &&
      holder.starts.some((start) => start < immutableSince);
    return replaced.includes(dependency) || holder.copies?.[source] === "unknown" || isOlder;
  };
  const mayKeep = (holder: Holder, { source }: DependencyFacts): boolean =>
    [before.unproven, ...signs.unproven].some((each) => isKeptOn(each, source, holder.node)) ||
    (holder.copies?.[source] ?? "present") !== "present";
  const cached = holders
    ? kept(suspects, holders, keeps)
    : keptAnywhere([...new Set([...noted, ...inherited, ...replaced])]);
  const others = suspects.filter(({ source }) => !cached.copies?.causes.includes(source));
  const unproven = holders ? kept(others, holders, mayKeep) : keptAnywhere(others.filter(isImmutable));
  // A pod's end changes nothing on its workload, so no event would tell that a node has dropped its copy.
  const ending = [cached, unproven].some(
    ({ keeping }) => keeping.length > 0 && keeping.every(({ terminating }) => terminating),
  );
  return {
    nodeCopies: {
      immutable: immutable.length > 0 ? sourcesOf(immutable) : undefined,
      cached: cached.copies,
      unproven: unproven.copies,
    },
    stale: cached.reached,
    unproven: unproven.reached,
    due: ending
      ? facts.now + SECOND
      : cached.copies && pollAt(facts.now, facts.state.lastRollAt || facts.now, MINUTE),
  };
}
