import { packCauses } from "../state/causes.ts";
import type { Pending } from "../state/state.ts";
import { SECOND, wholeSecond } from "../time.ts";
import type { DependencyState, PodEvidence } from "./facts.ts";
import { podsOf } from "./questions.ts";
import { causesOf, changedAt, type Situation, sourcesOf } from "./situation.ts";

/** The longest that one request waits. It exceeds the time between sweeps, so one of them is on time. */
export const LONGEST_WAIT = 35 * SECOND;

const SETTLE_LIMIT = 10;

/** A hold or a gate does not use up the limit: what ends it may be the first edit of a burst. */
function settlingSince({ state: { change }, now }: Situation): number {
  return change.phase === "Settling" ? Math.min(change.pending.settlingSince, now) : now;
}

/** The latest time at which the source can have changed. An event's `time` plays no part. */
function quietSince(situation: Situation, dependency: DependencyState): number {
  const { seenAt, earlierSeenAt } = dependency;
  const second = changedAt(situation, dependency);
  if (second !== null && second + SECOND > (earlierSeenAt ?? 0)) return Math.min(second + SECOND, seenAt);
  // No request lasts through a long settle, so there the state has to stand in for the first sighting.
  const outlasts = situation.settle > LONGEST_WAIT && earlierSeenAt === null;
  return outlasts ? Math.min(situation.state.change.pending?.since ?? seenAt, seenAt) : seenAt;
}

/** When the sources will have been quiet for long enough, or the wait will have reached its limit. */
export function settledAt(situation: Situation, dependencies: DependencyState[]): number {
  const quiet = Math.max(...dependencies.map((dependency) => quietSince(situation, dependency)));
  return Math.min(quiet + situation.settle, settlingSince(situation) + SETTLE_LIMIT * situation.settle);
}

/** A roll that waits for `owed`, at a hold or a gate if it is `blocked`. It keeps its start and its earlier causes. */
export function pendingFor(situation: Situation, owed: DependencyState[], blocked: boolean): Pending {
  const { pending } = situation.state.change;
  const since = pending?.since ?? situation.now;
  return {
    since,
    settlingSince: blocked ? since : settlingSince(situation),
    settle: situation.settle,
    causes: packCauses(sourcesOf([...causesOf(situation, pending), ...owed])),
  };
}

/** Whether a container may have got a value that has since been changed back. */
export function startedInBetween(situation: Situation, pending: Pending, pods: PodEvidence[]): boolean {
  // A write that is no later than `since` was not the change back, which then has no known time.
  const backAt = causesOf(situation, pending).map(({ writtenAt }) =>
    writtenAt !== null && writtenAt > pending.since ? writtenAt : Number.POSITIVE_INFINITY,
  );
  const until = Math.max(...backAt);
  return pods.some((pod) =>
    pod.starts.some((start) => start >= wholeSecond(pending.since) && start <= until),
  );
}

/** Whether a container started while a source was missing that is now back as it was. */
export function startedWithout(
  situation: Situation,
  { absence, createdAt, required }: DependencyState,
): boolean {
  if (required || !absence || createdAt === undefined) return false;
  return (podsOf(situation) ?? []).some((pod) =>
    pod.starts.some((start) => start > absence.since && start <= createdAt),
  );
}
