import { fingerprint } from "../fingerprint.ts";
import { isCause } from "../state/causes.ts";
import { ABSORB, type Change, NONE } from "../state/state.ts";
import { canAbsorb, mayBeDelivered } from "./absorb.ts";
import type { DependencyState } from "./facts.ts";
import { type FirstSight, firstSight } from "./first-sight.ts";
import type { Closed } from "./gates/gate.ts";
import { closedGate, GATE_REASONS, type GateReason, type GateSettings } from "./gates/index.ts";
import { podsOf } from "./questions.ts";
import type { Outcome, RollReason } from "./reasons.ts";
import { rolledBack } from "./rollback.ts";
import { pendingFor, settledAt, startedInBetween, startedWithout } from "./settle.ts";
import { causesOf, contentOf, type Situation, sourcesOf } from "./situation.ts";
import { type AnyStrategy, followerOf, strategyFor } from "./strategies/index.ts";
import { isUndone } from "./strategies/rollout.ts";

/** What becomes of the change. The other regions move by it. */
export type Move = {
  change: Change;
} /** Nothing is owed. `sight` is about the dependencies that had no baseline. */ & (
  | { kind: "idle"; sight: FirstSight | undefined }
  /** The pods have to wait, and the baselines of `unmoved` with them. */
  | { kind: "wait"; unmoved: DependencyState[]; outcome: Outcome; requeueAt?: number | undefined }
  /** The pods are to get `owed`: by a roll of ours, or by a rollout that is under way. */
  | { kind: "roll"; owed: DependencyState[]; outcome: Outcome; strategy: AnyStrategy }
  | { kind: "absorb"; owed: DependencyState[]; outcome: Outcome }
);

const SHORTEST_POLL = 100;

/** The transition of the `change` region. It goes through the grounds for a roll, strongest first. */
export function nextChange(situation: Situation<GateSettings>): Move {
  const { state, tracked, changed, unseen, now } = situation;
  const { pending } = state.change;
  // A pending roll survives a change of basis, after which its dependency cannot be compared.
  const waiting = causesOf(situation, pending).filter((dependency) => !dependency.delivered);
  // Whatever the baseline says, a pin that is behind calls for a roll, unless a rollback wants it so.
  const kept = rolledBack(situation).filter(
    (each) => !waiting.includes(each) && !isCause(state.resumed, each.source),
  );
  const behind = tracked.filter((each) => each.pin === "older" && !kept.includes(each));
  const owed = tracked.filter(
    (each) =>
      changed.includes(each) || behind.includes(each) || (waiting.includes(each) && unseen.includes(each)),
  );
  const missing = situation.dependencies.flatMap((dependency) => dependency.missing);
  const complete = tracked.filter(
    (each) => (changed.includes(each) && each.missing.length === 0) || behind.includes(each),
  );
  if (missing.length > 0) return hold(situation, missing, complete);

  const ground = changed.length > 0 ? "Changed" : behind.length > 0 ? "OlderPin" : "WasPending";
  if (situation.forced) return deliver(situation, "Forced", owed);
  if (owed.length > 0) return deliver(situation, ground, owed);

  const { rollout } = state;
  const absorbed = causesOf(situation, rollout).filter(({ pin }) => !pin);
  if (
    rollout.phase !== "None" &&
    rollout.by === ABSORB &&
    absorbed.length > 0 &&
    isUndone(situation, rollout)
  )
    return deliver(situation, "AbsorbUndone", absorbed);

  const unfinished = causesOf(situation, rollout);
  if (unfinished.length > 0 && followerOf(rollout).isAbandoned?.(situation))
    return deliver(situation, "WasPending", unfinished);

  const sight = firstSight(situation);
  if (sight?.reason === "ChangedBeforeFirstSight")
    return deliver(situation, sight.reason, sight.dependencies);

  const missed = tracked.filter((each) => !each.pin && startedWithout(situation, each));
  if (missed.length > 0) return deliver(situation, "StartedInBetween", missed);

  // The sources that a roll was waiting for have changed back.
  if (pending && waiting.length > 0) {
    const pods = podsOf(situation);
    if (waiting.some(({ pin }) => pin !== "present") && (!pods || startedInBetween(situation, pending, pods)))
      return deliver(situation, "StartedInBetween", waiting);
    const until = settledAt(situation, waiting);
    if (now < until) return settle(situation, waiting, until);
  }
  return { kind: "idle", change: NONE, sight };
}

/** A roll is owed: hold it, let a rollout carry it, wait for quiet or at a gate, or do it. */
function deliver(situation: Situation<GateSettings>, reason: RollReason, owed: DependencyState[]): Move {
  const { now, workload, state, missingUntracked, evidence } = situation;
  const { gate, pending } = state.change;
  const sources = sourcesOf(owed);
  const roll = (): Move => {
    const { strategy } = strategyFor(situation, owed);
    return { kind: "roll", change: NONE, owed, strategy, outcome: { action: "roll", reason, sources } };
  };
  const absorb: Move = {
    kind: "absorb",
    change: NONE,
    owed,
    outcome: { action: "record", reason: "Absorbed", sources },
  };
  if (missingUntracked.length > 0) return hold(situation, missingUntracked, owed);
  if (situation.deferred) return settle(situation, owed, null);
  if (situation.forced) return roll();

  const released = workload.rolloutUnderWay || (gate && gate.template !== workload.template);
  if (
    (released || owed.every(({ pin }) => pin) || mayBeDelivered(situation, owed)) &&
    canAbsorb(situation, owed)
  )
    return absorb;

  // Content that is noted at a gate has settled before.
  const settled =
    gate?.content === contentOf(owed)
      ? now
      : settledAt(situation, [...owed, ...causesOf(situation, pending)]);
  const closed = gate || now >= settled ? closedGate(situation, owed) : undefined;
  if (closed) return waitAtGate(situation, owed, closed, settled);
  if (now < settled) {
    // The moment to absorb lies between the new pods' creation and their start, and can be short.
    const podsExpected =
      workload.rolloutUnderWay && !workload.blocker && evidence.pods?.every((pod) => !pod.current);
    const poll = now + Math.max(SHORTEST_POLL, situation.settle / 10);
    return settle(situation, owed, podsExpected ? Math.min(settled, poll) : settled);
  }
  // During a long wait, every pod may have been replaced with no release.
  return gate && canAbsorb(situation, owed) ? absorb : roll();
}

/** New pods could not start. No baseline moves, and a roll that is owed meanwhile stays pending. */
function hold(situation: Situation, missing: string[], owed: DependencyState[]): Move {
  const isOwed = owed.length > 0 || causesOf(situation, situation.state.change.pending).length > 0;
  const pending = isOwed ? pendingFor(situation, owed, true) : undefined;
  return {
    kind: "wait",
    change: { phase: "Held", missing: fingerprint(missing, 10), pending },
    unmoved: situation.tracked,
    outcome: { action: "hold", reason: "Missing", sources: missing },
  };
}

/** Without `until`, the roll is left to a later event or sweep. */
function settle(situation: Situation, owed: DependencyState[], until: number | null): Move {
  return {
    kind: "wait",
    change: { phase: "Settling", pending: pendingFor(situation, owed, false) },
    unmoved: owed,
    outcome: {
      action: "wait",
      reason: until === null ? "Deferred" : "Settling",
      sources: sourcesOf(owed),
      until,
    },
    requeueAt: until ?? undefined,
  };
}

/** New content is noted once it has settled, at `settled`. No request waits for the gate itself to open. */
function waitAtGate(
  situation: Situation,
  owed: DependencyState[],
  closed: Closed<GateReason>,
  settled: number,
): Move {
  const { now, state, workload } = situation;
  const { gate } = state.change;
  const { reason, on, other = null } = closed;
  const { quiet } = GATE_REASONS[reason];
  const until = Number.isFinite(closed.until) ? (closed.until ?? null) : null;
  const content = contentOf(owed);
  const stays = gate?.content === content || now < settled || (quiet && gate?.reason === reason);
  const found = gate && stays ? gate : { content, template: workload.template, at: now };
  const recheckAt = now < settled && !quiet ? settled : undefined;
  return {
    kind: "wait",
    change: {
      phase: "Gated",
      pending: pendingFor(situation, owed, true),
      gate: { ...found, reason, until, other },
    },
    unmoved: owed,
    outcome: {
      action: "wait",
      reason,
      sources: sourcesOf(owed),
      until,
      ...(on && { on }),
      ...(recheckAt && { recheckAt }),
    },
    requeueAt: recheckAt,
  };
}
