import { type Health, type OpenRollout, UNJUDGED } from "../state/state.ts";
import { SECOND, wholeSecond } from "../time.ts";
import type { Move } from "./change.ts";
import type { PodHealth } from "./facts.ts";
import { overdueFailure, plainFailure } from "./failure.ts";
import type { GateSettings } from "./gates/index.ts";
import { healthOf, isWorse, newPodsOf, soakedAt, troubleOf } from "./pod-health.ts";
import { podsOf } from "./questions.ts";
import type { Situation } from "./situation.ts";
import { followerOf } from "./strategies/index.ts";
import type { Advance } from "./strategies/strategy.ts";

export interface Judgement {
  health: Health;
  /** An `excused` roll has failed, but not through its value. */
  verdict: "open" | "passed" | "failed" | "excused" | "undone";
}

const PASSED: Judgement = { health: UNJUDGED, verdict: "passed" };

/** The transition of the `health` region. */
export function nextHealth(
  situation: Situation<GateSettings>,
  move: Move,
  advance: Advance | undefined,
): Judgement {
  const { state, pacing } = situation;
  const judged = pacing.soak !== undefined;
  if (move.kind === "roll" || move.kind === "absorb")
    return { health: judged ? atStart(situation) : UNJUDGED, verdict: "open" };
  if (!judged || state.rollout.phase === "None")
    return { health: UNJUDGED, verdict: verdictByCounts(situation, advance) };
  // While a newer change waits, the rollout gets no help, but it is still judged.
  const progress = advance ?? followerOf(state.rollout).advance(situation, state.rollout);
  return judge(
    situation,
    state.rollout,
    advance || !progress.next || progress.phase === "Reverted"
      ? progress
      : { phase: "Running", paused: true, failure: progress.failure },
  );
}

/** Notes what is wrong already. What an unfinished roll of ours has broken is no excuse for the next. */
function atStart(situation: Situation): Health {
  const { state, pacing, workload } = situation;
  const { health, rollout } = state;
  if (rollout.phase !== "None" && (!workload.blocker || followerOf(rollout).actsOnPods))
    return {
      ...UNJUDGED,
      before: { ...health.before, failed: health.before.failed || health.phase === "Failed" },
    };
  const down = Math.max(0, pacing.desired - pacing.available);
  if (down === 0) return UNJUDGED;
  return { ...UNJUDGED, before: { down, ...troubleOf(situation, healthOf(situation)), failed: false } };
}

function standing(health: Health): Judgement {
  return { health, verdict: health.failure ? (health.failure.excused ? "excused" : "failed") : "open" };
}

function judge(situation: Situation, rollout: OpenRollout, advance: Advance): Judgement {
  const { state, pacing, workload, now } = situation;
  const { health, slot } = state;
  const { before } = health;
  const replaced = advance.phase === "None";
  // Undoing the roll or scaling to zero is what people do about a bad value, so neither ends a halt.
  if (advance.phase === "Reverted") return { health, verdict: "undone" };
  if (pacing.desired === 0) return replaced && slot.phase !== "Failed" ? PASSED : standing(health);

  const needed = Math.max(1, pacing.desired - before.down);
  const up = replaced && pacing.available >= needed;
  if (up && !pacing.soak) return PASSED;
  const pods =
    replaced || followerOf(rollout).keepsPods
      ? healthOf(situation).filter((pod) => pod.state !== "terminating")
      : newPodsOf(situation, rollout, !followerOf(rollout).unseenByController);
  const end = up ? soakEnd(situation, pods, needed) : undefined;
  if (end !== undefined && now >= end && !isWorse(situation, pods)) return PASSED;

  const soaking = end !== undefined && now < end;
  // A slot must not wait for a rollout that nothing will finish.
  const paused =
    advance.paused || workload.verdict === "Waiting" || (advance.phase === "Stale" && slot.phase === "None");
  const resumedAt = { Paused: wholeSecond(now), Starting: health.time, Soaking: 0, Failed: 0 }[health.phase];
  const found =
    advance.failure ??
    plainFailure(situation, pods) ??
    (soaking || paused ? undefined : overdueFailure(situation, rollout, advance, pods, resumedAt));
  // The first cause stands, unless the value turns out to be to blame after all.
  const failure =
    !health.failure || (health.failure.excused && found?.excused === false) ? found : health.failure;
  const wakeAt = Math.ceil((advance.until ?? 0) / SECOND) * SECOND;
  const timed = { before, time: soaking ? end : wakeAt, soak: pacing.soak ?? 0 };
  if (failure) return standing({ ...timed, phase: "Failed", failure });
  if (soaking) return standing({ ...timed, phase: "Soaking" });
  return standing({
    ...UNJUDGED,
    before,
    ...(paused ? { phase: "Paused", time: wakeAt } : { time: resumedAt }),
  });
}

/** When `needed` pods will have stayed up for the soak. Where the pods cannot be seen, it runs from the first look. */
function soakEnd(situation: Situation, pods: PodHealth[], needed: number): number | undefined {
  const { state, pacing, now } = situation;
  const noted = ["Soaking", "Failed"].includes(state.health.phase) && state.health.time;
  if (pods.length < needed) return noted || wholeSecond(now + (pacing.soak ?? 0)) + SECOND;
  const ends = pods
    .filter((pod) => pod.state === "ready")
    .map((pod) => soakedAt(situation, Math.max(pod.since, wholeSecond(pod.reloaded?.at ?? 0))));
  return ends.sort((a, b) => a - b)[needed - 1];
}

/** For a snapshot with no soak, as callers of `decide` may pass. Only a roll with a slot is followed to its health. */
function verdictByCounts(situation: Situation, advance: Advance | undefined): Judgement["verdict"] {
  const { state, pacing, workload, now } = situation;
  const { slot, rollout } = state;
  if (slot.phase === "None") return advance?.phase === "None" ? "passed" : "open";
  if ((advance ?? rollout).phase === "Reverted") return "undone";
  const healthy = followerOf(rollout).unseenByController
    ? advance?.phase === "None" && pacing.available >= pacing.desired
    : !workload.rolloutUnderWay;
  if (healthy && (pacing.desired > 0 || slot.phase !== "Failed")) return "passed";
  const passedSince = (time: number): boolean => now >= time + pacing.progressDeadline;
  if (slot.phase === "Failed" || !passedSince(wholeSecond(slot.at))) return "open";
  return (podsOf(situation) ?? []).every((pod) => !pod.current || passedSince(pod.createdAt))
    ? "failed"
    : "open";
}
