import { fingerprint } from "../fingerprint.ts";
import { type Baseline, resumed, type State } from "../record/state.ts";
import { onTrust, type Timeline } from "../record/timeline.ts";
import { countOf } from "../sources/consumed.ts";
import { MINUTE } from "../time.ts";
import type { DependencyFacts, Inputs } from "./inputs.ts";
import { firstTimeline, nextTimeline } from "./timeline.ts";

/** A request that found reroll down, or was exported to Git, must not restart anything much later. */
export const SYNC_LIFETIME = 10 * MINUTE;

/** A snapshot, with the dependencies set against the state's baselines. Ignored sources are in no list. */
export type Facts<Settings = unknown> = Inputs<Settings> & {
  /** A user asks for a roll, whether or not anything changed. */
  forced: boolean;
  tracked: DependencyFacts[];
  /** Same basis, other digest. */
  changed: DependencyFacts[];
  /** No baseline to compare with. */
  unseen: DependencyFacts[];
};

type Comparable = Pick<DependencyFacts, "source" | "basis" | "digest" | "ignored" | "delivered" | "gone">;

export function factsOf<Settings>(inputs: Inputs<Settings>): Facts<Settings> {
  const { state, requests, dependencies, now } = inputs;
  const tracked = dependencies.filter((dependency) => !dependency.ignored);
  return {
    ...inputs,
    state: resumed(state, requests),
    forced: requests.sync?.force === true && Math.abs(now - requests.sync.at) < SYNC_LIFETIME,
    tracked,
    changed: tracked.filter((each) => hasChanged(state, each)),
    unseen: tracked.filter((each) => !baselineOf(state, each)),
  };
}

export function hasChanged(state: Pick<State, "baselines">, dependency: Comparable): boolean {
  const { ignored, delivered, gone, digest } = dependency;
  return !ignored && !delivered && !gone && (baselineOf(state, dependency)?.digest ?? digest) !== digest;
}

/** The baseline that a dependency can be compared with, if there is one. */
export function baselineOf(
  { baselines }: Pick<State, "baselines">,
  dependency: Comparable,
): Baseline | undefined {
  const baseline = baselines[dependency.source];
  return baseline?.basis === dependency.basis ? baseline : undefined;
}

/** The baseline of pods that have the present content. */
export function baselineFor({ basis, digest, keys, wellFormed }: DependencyFacts): Baseline {
  return { basis, digest, keyCount: countOf(keys), ...(wellFormed && { wellFormed }) };
}

/** The dependencies that a part of the state is about. */
export function causesOf(
  { tracked }: Facts,
  part: { causes: string[] } | { phase: "None" } | undefined,
): DependencyFacts[] {
  return part && "causes" in part ? tracked.filter(({ source }) => part.causes.includes(source)) : [];
}

export function sourcesOf(dependencies: DependencyFacts[]): string[] {
  return dependencies.map((dependency) => dependency.source);
}

/** One value for all that the pods get. It is made from keyed digests, so it gives nothing away. */
export function configHash({ dependencies }: Pick<Inputs, "dependencies">): string {
  return fingerprint(
    dependencies.filter(({ ignored }) => !ignored).map(({ source, digest }) => [source, digest]),
    32,
  );
}

/** The same for the dependencies that a roll is owed for. It is of no use on another workload. */
export function contentOf(owed: DependencyFacts[]): string {
  return fingerprint(
    owed.map(({ basis, digest }) => [basis, digest]),
    10,
  );
}

/** A dependency's timeline, up to this reading of its source. A baseline that has none is taken on trust. */
export function timelineOf({ state }: Facts, dependency: DependencyFacts): Timeline {
  const baseline = baselineOf(state, dependency);
  return baseline
    ? nextTimeline(state.timelines[dependency.source] ?? onTrust(baseline), dependency)
    : firstTimeline(dependency);
}

/** By when a dependency last changed. An event's `time` plays no part. */
export function sinceOf(facts: Facts, dependency: DependencyFacts): number {
  return timelineOf(facts, dependency).since;
}

/** The pod template as reroll knew it before the latest change to a source. Any other is a release that came with it, or later. */
export function templateBefore({ state, tracked }: Facts): string {
  const isNoted = tracked.every(
    ({ source, digest }) => (state.timelines[source]?.digest ?? digest) === digest,
  );
  return (isNoted && state.change.pending?.template) || state.template;
}
