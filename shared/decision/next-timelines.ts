import type { State } from "../record/state.ts";
import type { Span, Timeline } from "../record/timeline.ts";
import { SECOND, wholeSecond } from "../time.ts";
import type { Move } from "./change.ts";
import { type Facts, timelineOf } from "./facts.ts";
import { isQuiet } from "./gates/index.ts";
import type { DependencyFacts, PodEvidence } from "./inputs.ts";
import { allPods, hasOf } from "./pods.ts";
import { hasFrom, isUnchecked, podTag, spansRead } from "./proof.ts";

const MOST_SUSPECTS = 50;

/** Whether no pod can have any of the past. One that has not started may still turn out to have. */
function isOver(facts: Facts, dependency: DependencyFacts): boolean {
  const isCertain = ({ name, scheduled, starts }: PodEvidence): boolean =>
    !name || !scheduled || starts.length > 0;
  return (
    !dependency.gone &&
    allPods(facts).every((pod) => isCertain(pod) && hasOf(facts, pod, dependency) === "present")
  );
}

/** Notes which pods each close call is about. A pod that is made later in the same second is then known to be none of them. */
function withSuspects(facts: Facts, dependency: DependencyFacts, timeline: Timeline): Span[] {
  const pods = allPods(facts).map((pod) => ({ pod, spans: spansRead(pod, dependency, timeline, facts.now) }));
  if (pods.some(({ pod }) => !pod.name)) return timeline.past;
  return timeline.past.map((span) => {
    if (span.suspects || (span.digest === dependency.digest && !span.unseen)) return span;
    const isClose = ({ madeAt, starts }: PodEvidence): boolean =>
      span.undated !== undefined || Math.max(madeAt, ...starts) >= wholeSecond(span.until - 1);
    const suspects = pods
      .filter(({ pod, spans }) => spans.some(({ until }) => until === span.until) && isClose(pod))
      .map(({ pod }) => pod);
    // What speaks against a pod may be gone at the next look.
    const missed = span.undated && suspects.some((pod) => hasFrom(span, pod, dependency) === "unknown");
    return {
      ...span,
      ...(missed && { missed }),
      ...(suspects.length <= MOST_SUSPECTS && { suspects: suspects.map(podTag) }),
    };
  });
}

/** Notes the starts at which an optional source has been shown to be missing, while the API server still can. */
function withChecked(facts: Facts, dependency: DependencyFacts, timeline: Timeline): Timeline {
  if (timeline.checkedUntil === undefined) return timeline;
  const pods = allPods(facts).filter((pod) => isUnchecked(pod, dependency, timeline));
  if (pods.length === 0 || pods.some(({ placed }) => placed?.[dependency.source] !== "after"))
    return timeline;
  return { ...timeline, checkedUntil: Math.max(...pods.flatMap(({ starts }) => starts)) + SECOND };
}

/** The timelines to store. Each loses its past once the workload is at rest, and no pod can have any of it. */
export function nextTimelines(facts: Facts, next: State, move: Move): State["timelines"] {
  const { now, state } = facts;
  const { phase, gate } = next.change;
  // Behind the circuit breaker, the record is not written for each new value. That time will count as unseen.
  if (gate && gate.reason === state.change.gate?.reason && isQuiet(gate.reason)) return state.timelines;
  const atRest = phase === "None" && next.rollout.phase === "None";
  const stored = (dependency: DependencyFacts): Timeline => {
    const timeline = timelineOf(facts, dependency);
    if (move.kind === "roll")
      return move.strategy.keepsPods && move.owed.includes(dependency)
        ? { ...timeline, reloadedAt: now }
        : timeline;
    const checked = withChecked(facts, dependency, timeline);
    if (timeline.past.length === 0) return checked;
    if (atRest && isOver(facts, dependency)) return { ...checked, past: [], reloadedAt: undefined };
    const isFresh = timeline.past.some(({ until, suspects }) => !suspects && until > wholeSecond(now));
    const looks = atRest || move.kind === "absorb" || (isFresh && (phase === "Gated" || phase === "Held"));
    return looks ? { ...checked, past: withSuspects(facts, dependency, timeline) } : checked;
  };
  const kept = facts.tracked.filter(({ source }) => source in next.baselines);
  return Object.fromEntries(kept.map((each) => [each.source, stored(each)]));
}
