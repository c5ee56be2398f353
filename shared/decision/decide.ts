import { isNewerFormat } from "../state/index-labels.ts";
import { formatRolling } from "../state/causes.ts";
import { sameLabels } from "../state/ownership.ts";
import { HELD, HISTORY, ROLLING } from "../names.ts";
import { payRoll } from "./act.ts";
import { type Comparison, causesOf, indexLabels, kept, sourcesOf } from "./compare.ts";
import { type Decision, type Inspection, inspect, isInspection, type RecordReason } from "./decision.ts";
import { hold, wait } from "./defer.ts";
import { type FirstSight, firstSight } from "./first-sight.ts";
import { flightLabel, flightNow, isOverdue } from "./flight.ts";
import { type FollowThrough, followThrough } from "./follow-through.ts";
import { guard, skip } from "./guards.ts";
import { withNodeCopies } from "./node-copies.ts";
import { settledAt, startedInBetween } from "./settle.ts";
import type { DependencyState, Snapshot } from "./snapshot.ts";

/**
 * Decides what to do with one workload. It is pure: no clock, no cluster, no source value.
 *
 * @example
 * let answer = decide(snapshot);
 * // While `answer.action` is "inspect", add the evidence that it names and ask again.
 */
export function decide(snapshot: Snapshot): Decision | Inspection {
  const { workload, optIn } = snapshot;
  if (workload.deleting) return skip(snapshot, "Deleting");
  if (isNewerFormat(workload.labels)) return skip(snapshot, "NewerFormat");
  if (optIn.rule === "scope") return skip(snapshot, "OutOfScope");
  if (optIn.enabled === null) return skip(snapshot, "NamespaceUnreadable");
  const answer = optIn.enabled ? withNodeCopies(snapshot, track) : release(snapshot);
  return isInspection(answer) ? answer : guard(snapshot, answer);
}

/** The template keeps our annotations, since removing them would roll. */
function release(snapshot: Snapshot): Decision {
  if (Object.keys(snapshot.workload.labels).length > 0) {
    return { action: "record", reason: "OptedOut", sources: [], labels: {} };
  }
  return skip(
    snapshot,
    snapshot.optIn.rule === "owned" || snapshot.optIn.rule === "knative" ? "Owned" : "NotEnabled",
  );
}

/** Goes through the grounds for a roll, strongest first. */
function track(state: Comparison): Decision | Inspection {
  const { changed, unseen, pending, rolling, evidence } = state;
  if (evidence.pods === undefined && isOverdue(state)) return inspect("pods");
  const missing = state.dependencies.flatMap((dependency) => dependency.missing);
  if (missing.length > 0) {
    const complete = changed.filter((dependency) => dependency.missing.length === 0);
    return hold(state, missing, complete);
  }

  // A pending roll survives a change of basis, after which its dependency cannot be compared.
  const waiting = causesOf(state, pending).filter((dependency) => !dependency.delivered);
  const owed = state.tracked.filter(
    (d) => changed.includes(d) || (waiting.includes(d) && unseen.includes(d)),
  );
  if (state.forced) return payRoll(state, "Forced", owed);
  if (owed.length > 0) return payRoll(state, changed.length > 0 ? "Changed" : "WasPending", owed);

  const follow = rolling && followThrough(state, rolling);
  if (isInspection(follow)) return follow;
  const absorbed = causesOf(state, rolling);
  if (follow?.verdict === "AbsorbUndone" && absorbed.length > 0)
    return payRoll(state, "AbsorbUndone", absorbed);

  const sight = unseen.length > 0 ? firstSight(state) : undefined;
  if (isInspection(sight)) return sight;
  if (sight?.verdict === "ChangedBeforeFirstSight") return payRoll(state, sight.verdict, sight.dependencies);

  if (pending && waiting.length > 0) {
    if (evidence.pods === undefined) return inspect("pods");
    if (!evidence.pods || startedInBetween(state, pending.since, evidence.pods)) {
      return payRoll(state, "StartedInBetween", waiting);
    }
    const until = settledAt(state, waiting);
    if (state.now < until) return wait(state, waiting, until);
  }
  return rest(state, follow, sight);
}

/** No roll is owed. Brings the labels up to date, under the reason that a user most needs to hear. */
function rest(state: Comparison, follow: FollowThrough | undefined, sight: FirstSight | undefined): Decision {
  const flight = flightNow(state, follow?.verdict);
  // A roll in flight is followed until the workload is healthy, and not only until its older pods are gone.
  const rolling = follow?.rolling ?? (flight && state.rolling);
  const labels = {
    ...indexLabels(state, { doubted: sight?.verdict === "FirstSight" ? [] : sight?.dependencies }),
    ...(rolling && { [ROLLING]: formatRolling(rolling) }),
    ...flightLabel(flight),
    ...kept(state, HISTORY),
  };
  const followed = causesOf(state, state.rolling);
  const record = (reason: RecordReason, dependencies: DependencyState[] = []): Decision => ({
    action: "record",
    reason,
    sources: sourcesOf(dependencies),
    labels,
  });

  const verdict = follow?.verdict === "Completed" && flight ? "Rolling" : follow?.verdict;
  const failed = flight?.state === "failed";
  if (sameLabels(labels, state.workload.labels)) {
    const sources = sourcesOf(followed);
    if (follow?.step) return { ...follow.step, sources, labels };
    if (failed) return skip(state, "StillFailed", sourcesOf(causesOf(state, flight)));
    const unfinished = verdict === "Rolling" || verdict === "Stale" || verdict === "StillReverted";
    return skip(state, unfinished ? verdict : "Unchanged", sources);
  }
  if (follow?.step?.action === "record") return { ...follow.step, sources: sourcesOf(followed), labels };
  if (verdict === "Reverted") return record("Reverted", followed);
  if (failed && state.flight?.state !== "failed") return record("Failed", causesOf(state, flight));
  if (
    state.flight &&
    !flight &&
    (verdict !== "Completed" || state.workload.rolloutUnderWay) &&
    isOverdue(state)
  )
    return record("Overdue", followed);
  if (sight && sight.verdict !== "ChangedBeforeFirstSight") return record(sight.verdict, sight.dependencies);
  const waiting = causesOf(state, state.pending);
  if (waiting.length > 0) return record("ChangedBack", waiting);
  if (HELD in state.workload.labels) return record("Resumed");
  return verdict === "Completed" ? record("Completed", followed) : record("Reindexed");
}
