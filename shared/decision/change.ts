import { canonical, fingerprint } from "../fingerprint.ts";
import { ABSORB, type Change, NONE } from "../record/state.ts";
import { pollAt } from "../time.ts";
import { causesOf, contentOf, type Facts, sourcesOf } from "./facts.ts";
import { type FirstSight, firstSight } from "./first-sight.ts";
import type { Closed } from "./gates/gate.ts";
import { closedGate, GATE_REASONS, type GateReason, type GateSettings } from "./gates/index.ts";
import type { DependencyFacts } from "./inputs.ts";
import { isNeedless, mayBeNeedless, olderInPods } from "./pods.ts";
import { valuesBySource } from "./queues.ts";
import type { Outcome, RollReason } from "./reasons.ts";
import { newlyRolledBack, rolledBack } from "./rollback.ts";
import { pendingFor, settledAt } from "./settle.ts";
import { type AnyStrategy, followerOf, strategyFor } from "./strategies/index.ts";

/** What becomes of the change. The other regions move by it. */
export type Move = {
  change: Change;
} /** Nothing is owed. `sight` is about the dependencies that had no baseline. */ & (
  | { kind: "idle"; sight: FirstSight | undefined }
  /** The pods have to wait, and the baselines of `unmoved` with them. */
  | { kind: "wait"; unmoved: DependencyFacts[]; outcome: Outcome; due?: number | undefined }
  /** The pods are to get `owed`: by a roll of ours, or by a rollout that is under way. */
  | { kind: "roll"; owed: DependencyFacts[]; outcome: Outcome; strategy: AnyStrategy }
  | { kind: "absorb"; owed: DependencyFacts[]; outcome: Outcome }
);

const SHORTEST_POLL = 100;

/** The transition of the `change` region. It goes through the grounds for a roll, strongest first. */
export function nextChange(facts: Facts<GateSettings>): Move {
  const { state, tracked, changed, unseen, now } = facts;
  const { pending } = state.change;
  // A waiting roll stays owed when the choice of keys changes, although the digests can then no longer be compared.
  const waiting = causesOf(facts, pending).filter((dependency) => !dependency.delivered);
  // Whatever the baseline says, a pin that is behind calls for a roll, unless a rollback wants it so.
  const kept = rolledBack(facts).filter(
    (each) => !waiting.includes(each) && !facts.requests.resume?.sources.includes(each.source),
  );
  const behind = tracked.filter((each) => each.pin === "older" && !kept.includes(each));
  const owed = tracked.filter(
    (each) =>
      changed.includes(each) || behind.includes(each) || (waiting.includes(each) && unseen.includes(each)),
  );
  const missing = facts.dependencies.flatMap((dependency) => dependency.missing);
  const complete = tracked.filter(
    (each) => (changed.includes(each) && each.missing.length === 0) || behind.includes(each),
  );
  if (missing.length > 0) return hold(facts, missing, complete);

  const ground = changed.length > 0 ? "Changed" : behind.length > 0 ? "OlderPin" : "WasPending";
  if (facts.forced) return deliver(facts, "Forced", owed);
  // A new rollback is stored and reported in a pass of its own. Any roll for another source follows in the next.
  const isNews =
    changed.length === 0 &&
    waiting.length === 0 &&
    newlyRolledBack(facts).some((each) => kept.includes(each));
  if (isNews) return { kind: "idle", change: NONE, sight: undefined };
  if (owed.length > 0) return deliver(facts, ground, owed);

  const { rollout } = state;
  const older = olderInPods(facts);
  const wasAbsorbed =
    rollout.phase !== "None" && rollout.by === ABSORB && facts.workload.template !== rollout.template;
  if (older.length > 0) return deliver(facts, wasAbsorbed ? "AbsorbUndone" : "StartedInBetween", older);

  const unfinished = causesOf(facts, rollout);
  if (unfinished.length > 0 && followerOf(rollout).isAbandoned?.(facts))
    return deliver(facts, "WasPending", unfinished);

  const sight = firstSight(facts);
  if (sight?.reason === "ChangedBeforeFirstSight") return deliver(facts, sight.reason, sight.dependencies);

  // The sources that a roll was waiting for have changed back.
  const until = settledAt(facts, waiting);
  if (waiting.length > 0 && now < until) return settle(facts, waiting, until);
  return { kind: "idle", change: NONE, sight };
}

/** A roll is owed: hold it, let a rollout carry it, wait for quiet or at a gate, or do it. */
function deliver(facts: Facts<GateSettings>, reason: RollReason, owed: DependencyFacts[]): Move {
  const { now, workload, state, missingUntracked, evidence } = facts;
  const { gate } = state.change;
  const sources = sourcesOf(owed);
  const roll = (): Move => {
    // Store the state before the patch if there is no record yet, since a crash could not be caught up without one.
    // The same goes for a new rollback: the pin function reads from the record which older values are to stay.
    const isUnnoted = !facts.forced && newlyRolledBack(facts).some((each) => !owed.includes(each));
    if (facts.record === "none" || isUnnoted || evidence.early) return settle(facts, owed, now);
    const { strategy } = strategyFor(facts, owed);
    return { kind: "roll", change: NONE, owed, strategy, outcome: { action: "roll", reason, sources } };
  };
  const absorb: Move = {
    kind: "absorb",
    change: NONE,
    owed,
    outcome: { action: "record", reason: "Absorbed", sources },
  };
  if (missingUntracked.length > 0) return hold(facts, missingUntracked, owed);
  if (facts.forced) return evidence.refused ? waitAtGate(facts, owed, { reason: "Refused" }, now) : roll();

  if (mayBeNeedless(facts, owed) && isNeedless(facts, owed)) return absorb;

  // If these values already wait at a gate, they have settled, and need not do so again.
  const settled = gate?.content === contentOf(owed) ? now : settledAt(facts, owed);
  const closed = gate || now >= settled ? closedGate(facts, owed) : undefined;
  if (closed) return waitAtGate(facts, owed, closed, settled);
  if (now < settled) {
    // A release's pods show that they have the change only between their creation and their start. So look often.
    const podsExpected =
      workload.rolloutUnderWay && !workload.blocker && evidence.pods?.every((pod) => !pod.current);
    const poll = now + Math.max(SHORTEST_POLL, facts.settle / 10);
    return settle(facts, owed, settled, podsExpected ? poll : settled);
  }
  // During a long wait, every pod may have been replaced with no release.
  return gate && isNeedless(facts, owed) ? absorb : roll();
}

/** New pods could not start. No baseline moves, and a roll that is owed meanwhile stays pending. */
function hold(facts: Facts, missing: string[], owed: DependencyFacts[]): Move {
  const isOwed = owed.length > 0 || causesOf(facts, facts.state.change.pending).length > 0;
  const pending = isOwed ? pendingFor(facts, owed, true) : undefined;
  const values = valuesBySource(facts, [...facts.changed, ...owed]);
  return {
    kind: "wait",
    change: { phase: "Held", missing: fingerprint(missing, 10), pending, values },
    unmoved: facts.tracked,
    outcome: { action: "hold", reason: "Missing", sources: missing },
  };
}

function settle(facts: Facts, owed: DependencyFacts[], until: number, lookAt = until): Move {
  return {
    kind: "wait",
    change: {
      phase: "Settling",
      pending: pendingFor(facts, owed, false),
      values: valuesBySource(facts, owed),
    },
    unmoved: owed,
    outcome: { action: "wait", reason: "Settling", sources: sourcesOf(owed), until },
    due: Math.min(until, lookAt),
  };
}

/** New content is noted once it has settled, at `settled`. */
function waitAtGate(
  facts: Facts,
  owed: DependencyFacts[],
  closed: Closed<GateReason>,
  settled: number,
): Move {
  const { now, state } = facts;
  const { gate } = state.change;
  const { reason, on, other, cluster, turn } = closed;
  const { quiet, polled } = GATE_REASONS[reason];
  const until = Number.isFinite(closed.until) ? closed.until : undefined;
  const content = contentOf(owed);
  const unheeded = quiet && gate?.reason === reason;
  const same = gate?.content === content || unheeded;
  const found = gate && (same || now < settled) ? gate : { content };
  const pending = pendingFor(facts, owed, true);
  const values = unheeded ? state.change.values : valuesBySource(facts, owed);
  const hasMissed = gate && state.change.values && canonical(values) !== canonical(state.change.values);
  const missed = (gate?.missed ?? 0) + (hasMissed ? 1 : 0) || undefined;
  const times = [until, closed.due, now < settled && !quiet && settled, polled && pollAt(now, pending.since)];
  return {
    kind: "wait",
    change: {
      phase: "Gated",
      pending,
      values,
      gate: { ...found, reason, on, until, other, cluster, turn, missed },
    },
    unmoved: owed,
    outcome: { action: "wait", reason, sources: sourcesOf(owed), until, on },
    due: Math.min(...times.filter((each) => typeof each === "number")),
  };
}
