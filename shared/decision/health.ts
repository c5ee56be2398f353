import { ALL_AT_ONCE } from "../policy/waves.ts";
import { type Health, type OpenRollout, UNJUDGED } from "../record/state.ts";
import { SECOND, wholeSecond } from "../time.ts";
import type { Move } from "./change.ts";
import { judgeChecks } from "./checks.ts";
import { causesOf, type Facts, sinceOf } from "./facts.ts";
import { isSlow, lastProgress, overdueFailure, plainFailure } from "./failure.ts";
import type { GateSettings } from "./gates/index.ts";
import type { DependencyFacts, PodHealth } from "./inputs.ts";
import { healthOf, isKeptOut, isWorse, newPodsOf, soakedAt, troubleOf, usualOf } from "./pod-health.ts";
import { followerOf } from "./strategies/index.ts";
import type { Advance } from "./strategies/strategy.ts";

export interface Judgement {
  health: Health;
  /** An `excused` roll has failed, but not through its value. */
  verdict: "open" | "passed" | "failed" | "excused" | "undone";
  /** When the rollout last got further. */
  progressAt: number;
  /** Only a person or a later roll will take it further. */
  idle?: boolean;
  /** When its checks are to be run again. */
  due?: number | undefined;
}

/** After so long, a pod that is kept from starting keeps no other workload waiting. */
const PATIENCE = 30 * SECOND;

const PASSED: Judgement = { health: UNJUDGED, verdict: "passed", progressAt: 0 };

/** The transition of the `health` region. */
export function nextHealth(facts: Facts<GateSettings>, move: Move, advance: Advance | undefined): Judgement {
  const { state, now } = facts;
  if (move.kind === "roll" || move.kind === "absorb")
    return { health: atStart(facts, move.owed), verdict: "open", progressAt: now };
  if (state.rollout.phase === "None") return PASSED;
  // While a newer change waits, the rollout gets no help, but it is still judged.
  const progress = advance ?? followerOf(state.rollout).advance(facts, state.rollout);
  return judge(
    facts,
    state.rollout,
    advance || !progress.next || progress.phase === "Reverted"
      ? progress
      : {
          phase: "Running",
          paused: true,
          failure: progress.failure,
          ...(move.change.phase !== "Settling" && { idle: true }),
        },
  );
}

/** What an unfinished roll of ours has broken is no excuse for the next. */
function inherited({ state: { health, rollout }, workload }: Facts): Health | undefined {
  if (rollout.phase === "None" || (workload.blocker && !followerOf(rollout).actsOnPods)) return undefined;
  return {
    ...UNJUDGED,
    before: { ...health.before, failed: health.before.failed || health.phase === "Failed" },
  };
}

/** Notes what is wrong already. */
function atStart(facts: Facts, owed: DependencyFacts[]): Health {
  const { pacing, now } = facts;
  const down = Math.max(0, pacing.desired - pacing.available);
  const earlier = inherited(facts);
  // No list of pods delays a change that is to go out all at once. The next look sees what is left of them.
  const hurries = owed.every(({ waves }) => waves === ALL_AT_ONCE) && !pacing.rollsBack && !pacing.checks;
  if (earlier || (down === 0 && (hurries || pacing.existing === 0))) return earlier ?? UNJUDGED;
  const pods = healthOf(facts);
  const trouble = down > 0 && troubleOf(facts, pods);
  // A pod that has never had another value does not show what is usual.
  const earlierPods = pods.filter(({ createdAt }) => owed.some((each) => createdAt <= sinceOf(facts, each)));
  const usual = usualOf(facts, earlierPods.length > 0 ? earlierPods : pods, now);
  return { ...UNJUDGED, before: { ...UNJUDGED.before, down, ...trouble, ...usual } };
}

/** The facts, with what the pods that are left from before the roll tell, if that was not noted at its start. */
function withUsual(facts: Facts, { at }: OpenRollout): Facts {
  const { state, pacing } = facts;
  const { before } = state.health;
  if (before.restarts !== undefined && (before.checked || !pacing.checks)) return facts;
  const older = healthOf(facts).filter((pod) => !pod.current || pod.createdAt < wholeSecond(at));
  const health = { ...state.health, before: { ...usualOf(facts, older, at), ...before } };
  return { ...facts, state: { ...state, health } };
}

/** The pods that a roll is judged by. */
function podsToJudge(facts: Facts, rollout: OpenRollout, replaced: boolean): PodHealth[] {
  const { keepsPods, unseenByController } = followerOf(rollout);
  if (!replaced && !keepsPods) return newPodsOf(facts, rollout, !unseenByController);
  const all = healthOf(facts).filter((pod) => pod.state !== "terminating");
  // Knative keeps an older revision's pods for a while.
  return !keepsPods && all.some(({ current }) => current) ? all.filter(({ current }) => current) : all;
}

/** The same for a roll that began earlier, `at` that time. Only the pods that are left from before it can tell. */
export function healthBefore(facts: Facts, at: number): Health {
  const earlier = inherited(facts);
  if (earlier) return earlier;
  const pods = healthOf(facts).filter((pod) => !pod.current && pod.createdAt <= at);
  const trouble = troubleOf(facts, pods);
  return {
    ...UNJUDGED,
    before: { down: trouble.broken, ...trouble, failed: false, ...usualOf(facts, pods, at) },
  };
}

function verdictOn({ failure }: Health): Judgement["verdict"] {
  return failure ? (failure.excused ? "excused" : "failed") : "open";
}

/** Without pins, the pods that come back get the bad value too. The roll counts as failed for as long as any is down. */
function afterUndo(facts: Facts, rollout: OpenRollout): Health {
  const { state, pacing } = facts;
  const { health } = state;
  const pods = newPodsOf(facts, rollout, false);
  const failure = health.failure ?? plainFailure(facts, pods);
  if (!failure) return health;
  const isDown = pacing.available < pacing.desired - health.before.down || isWorse(facts, pods);
  return { ...health, failure, phase: isDown ? "Failed" : "Starting" };
}

function judge(known: Facts, rollout: OpenRollout, advance: Advance): Judgement {
  const { pacing, workload, now } = known;
  const { slot } = known.state;
  const standing = (next: Health, progressAt = rollout.at): Judgement => ({
    health: next,
    verdict: verdictOn(next),
    progressAt,
    // The pods that a paused roll has reached get their soak, before another workload gets the value.
    idle:
      (advance.idle && now >= soakedAt(known, progressAt)) ||
      advance.phase === "Stale" ||
      pacing.desired === 0,
  });
  const replaced = advance.phase === "None";
  // Undoing the roll or scaling to zero is what people do about a bad value, so neither ends a halt.
  if (advance.phase === "Reverted") return { ...standing(afterUndo(known, rollout)), verdict: "undone" };
  const isBroken = slot.phase === "Failed" || known.state.health.failure?.excused === false;
  const staysBroken = isBroken && causesOf(known, rollout).length > 0;
  if (pacing.desired === 0) return replaced && !staysBroken ? PASSED : standing(known.state.health);

  const needed = Math.max(1, pacing.desired - known.state.health.before.down);
  const up = replaced && pacing.available >= needed;
  if (up && !pacing.soak) return PASSED;
  const facts = withUsual(known, rollout);
  const { health } = facts.state;
  const { before } = health;
  // Errors also stop when the traffic does, so only a person or a new value ends a check's halt.
  if (health.failure?.kind === "check" && slot.phase === "Failed") return standing(health);

  const pods = podsToJudge(facts, rollout, replaced);
  const end = up ? soakEnd(facts, pods, needed) : undefined;
  const checked = end !== undefined && pacing.checks ? judgeChecks(facts, rollout, pods, end) : undefined;
  const soaking = end !== undefined && (now < end || checked?.holds === true);
  if (end !== undefined && !soaking && !isWorse(facts, pods)) return PASSED;

  const startedAt = health.phase === "Starting" ? health.time : 0;
  const isLate = now >= lastProgress(rollout, advance, pods, startedAt) + pacing.progressDeadline;
  const paused =
    advance.paused ||
    workload.verdict === "Waiting" ||
    advance.phase === "Stale" ||
    (isLate && isSlow(facts, pods));
  const resumedAt = health.phase === "Paused" && !paused ? wholeSecond(now) : startedAt;
  const progressAt = lastProgress(rollout, advance, pods, resumedAt);
  const found =
    advance.failure ??
    plainFailure(facts, pods) ??
    checked?.failure ??
    (soaking || paused ? undefined : overdueFailure(facts, advance, pods, progressAt));
  // The first cause stands, unless the value turns out to be to blame after all.
  const failure =
    !health.failure || (health.failure.excused && found?.excused === false) ? found : health.failure;
  const wakeAt = Math.ceil((advance.until ?? 0) / SECOND) * SECOND;
  const timed = {
    before,
    time: soaking ? end : wakeAt,
    soak: pacing.soak,
    ...(checked && { checks: checked.checks }),
  };
  if (failure) return { ...standing({ ...timed, phase: "Failed", failure }, progressAt), due: checked?.due };
  if (soaking) return { ...standing({ ...timed, phase: "Soaking" }, progressAt), due: checked?.due };

  const behind = pods.filter((pod) => pod.state !== "ready");
  const obstacle = behind.find((pod) => pod.obstacle)?.obstacle?.said;
  const isStuck =
    behind.length > 0 && behind.every((pod) => isKeptOut(pod) && now >= pod.createdAt + PATIENCE);
  const starting: Health = {
    ...UNJUDGED,
    before,
    ...(obstacle && { obstacle }),
    ...(advance.frozen && { frozen: advance.frozen }),
    ...(paused ? { phase: "Paused", time: wakeAt } : { time: resumedAt }),
  };
  return { ...standing(starting, progressAt), ...(isStuck && { idle: true }) };
}

/** When `needed` pods will have stayed up for the soak. Where the pods cannot be seen, it runs from the first look. */
function soakEnd(facts: Facts, pods: PodHealth[], needed: number): number | undefined {
  const { state, pacing, now } = facts;
  const noted = ["Soaking", "Failed"].includes(state.health.phase) && state.health.time;
  if (pods.length < needed) return noted || wholeSecond(now + pacing.soak) + SECOND;
  const ends = pods
    .filter((pod) => pod.state === "ready")
    .map((pod) => soakedAt(facts, Math.max(pod.since, wholeSecond(pod.reloaded?.at ?? 0))));
  return ends.sort((a, b) => a - b)[needed - 1];
}
