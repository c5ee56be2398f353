import { formatPending, packCauses } from "../state/causes.ts";
import { HELD } from "../names.ts";
import { SECOND, wholeSecond } from "../time.ts";
import { type Comparison, causesOf, changedAt, ownLabel, sourcesOf } from "./compare.ts";
import type { DependencyState, PodEvidence } from "./snapshot.ts";

/** The longest that one request waits. It exceeds the time between sweeps, so one of them is on time. */
export const LONGEST_WAIT = 35 * SECOND;

const SETTLE_LIMIT = 10;

/** A hold or a gate does not use up the limit: what ends it may be the first edit of a burst. */
function settlingSince(state: Comparison): number {
  return ownLabel(state, HELD) || state.waiting
    ? state.now
    : Math.min(state.pending?.settlingSince ?? state.now, state.now);
}

/** The latest time at which the source can have changed. An event's `time` plays no part. */
function quietSince(state: Comparison, dependency: DependencyState): number {
  const { seenAt, earlierSeenAt } = dependency;
  const second = changedAt(state, dependency);
  if (second !== null && second + SECOND > (earlierSeenAt ?? 0)) return Math.min(second + SECOND, seenAt);
  // No request lasts through a long settle, so there the label has to stand in for the first sighting.
  const outlasts = state.settle > LONGEST_WAIT && earlierSeenAt === null;
  return outlasts ? Math.min(state.pending?.since ?? seenAt, seenAt) : seenAt;
}

/** When the sources will have been quiet for long enough, or the wait will have reached its limit. */
export function settledAt(state: Comparison, dependencies: DependencyState[]): number {
  const quiet = Math.max(...dependencies.map((dependency) => quietSince(state, dependency)));
  return Math.min(quiet + state.settle, settlingSince(state) + SETTLE_LIMIT * state.settle);
}

/** Since when a roll has been owed. A change that was made while reroll was down counts from then. */
export function owedSince(state: Comparison, owed: DependencyState[]): number {
  const { pending, now } = state;
  const written = owed
    .filter((each) => state.changed.includes(each))
    .map((each) => changedAt(state, each) ?? now);
  return Math.min(pending?.since ?? now, ...written);
}

/** The `pending` label for a roll that waits on `dependencies`. It keeps its start and its earlier causes. */
export function pendingLabel(state: Comparison, dependencies: DependencyState[], held: boolean): string {
  const since = state.pending?.since ?? state.now;
  return formatPending({
    since,
    settlingSince: held ? since : settlingSince(state),
    settle: state.settle,
    causes: packCauses([...new Set(sourcesOf([...causesOf(state, state.pending), ...dependencies]))]),
  });
}

/** Whether a container may have got a value that has since been changed back. */
export function startedInBetween(state: Comparison, since: number, pods: PodEvidence[]): boolean {
  // A write that is no later than `since` was not the change back, which then has no known time.
  const backAt = causesOf(state, state.pending).map(({ writtenAt }) =>
    writtenAt !== null && writtenAt > since ? writtenAt : Number.POSITIVE_INFINITY,
  );
  const until = Math.max(...backAt);
  return pods.some((pod) => pod.starts.some((start) => start >= wholeSecond(since) && start <= until));
}
