import { canonical } from "../fingerprint.ts";
import { type State, UNTRACKED } from "../record/state.ts";
import { nextBaselines } from "./baselines.ts";
import { type Move, nextChange } from "./change.ts";
import { dueOf } from "./due.ts";
import type { Effect } from "./effects.ts";
import { causesOf, type Facts, factsOf, sourcesOf } from "./facts.ts";
import { withRollNow } from "./gates/breaker.ts";
import type { GateSettings } from "./gates/index.ts";
import { nextHealth } from "./health.ts";
import { idleOutcome } from "./idle-outcome.ts";
import { nextKept, nextPassed } from "./next-pins.ts";
import { nextTimelines } from "./next-timelines.ts";
import { nextNodeCopies } from "./node-copies.ts";
import { nextProof } from "./pods.ts";
import { type Inspection, orQuestion } from "./questions.ts";
import type { Outcome, SkipReason } from "./reasons.ts";
import { catchUp } from "./receipt.ts";
import { rollbackOf } from "./rollback.ts";
import { advanceOf, nextRollout } from "./rollout.ts";
import { nextSlot } from "./slot.ts";
import type { Snapshot } from "./snapshot.ts";
import { undo } from "./undo.ts";

/** What to do with one workload, as plain JSON. docs/states.md lists the reasons. */
export interface Decision extends Outcome {
  /** The state to store. */
  next: State;
  effects: Effect[];
  /** When to look again, although no event comes. */
  due?: number | undefined;
  /** The roll is in the pod template already, and only the state was behind. */
  caughtUp?: true;
}

/**
 * Decides what to do with one workload. It is pure: no clock, no cluster, no source value.
 *
 * @example
 * let answer = decide(snapshot);
 * // While `answer.action` is "inspect", add the evidence that it names and ask again.
 */
export function decide(snapshot: Snapshot): Decision | Inspection {
  const { workload, optIn, state } = snapshot;
  const skip = (reason: SkipReason): Decision => ({
    action: "skip",
    reason,
    sources: [],
    next: state,
    effects: [],
  });
  if (workload.deleting) return skip("Deleting");
  if (snapshot.record === "newer") return skip("NewerFormat");
  if (optIn.rule === "scope") return skip("OutOfScope");
  if (optIn.enabled === null) return skip("NamespaceUnreadable");
  if (optIn.enabled)
    return orQuestion(
      () => undo(factsOf(snapshot)) ?? catchUp(factsOf(snapshot)) ?? transition(factsOf(snapshot)),
    );
  if (!state.template)
    return skip(optIn.rule === "owned" || optIn.rule === "knative" ? "Owned" : "NotEnabled");
  // The template keeps our annotations, since removing them would roll.
  return { action: "record", reason: "OptedOut", sources: [], next: UNTRACKED, effects: [] };
}

/** Whether anything differs that a user would call the workload's state. */
export function hasMoved(state: State, next: State): boolean {
  const regions = ({ baselines, change, rollout, health, slot, kept, nodeCopies, proof }: State): string =>
    canonical([baselines, change, rollout, health, slot, kept, nodeCopies, proof.has, proof.causes]);
  return regions(state) !== regions(next);
}

/** A fix that is only settling is about to roll in any case. */
function mayRollBack(move: Move): boolean {
  return move.kind === "idle" || (move.kind === "wait" && move.change.phase !== "Settling");
}

/** Moves each region of the state. */
function transition(facts: Facts<GateSettings>): Decision {
  const { state, workload, now } = facts;
  const move = nextChange(facts);
  const advance = advanceOf(facts, move);
  const judgement = nextHealth(facts, move, advance);
  const { slot, brought } = nextSlot(facts, move, judgement);
  const baselines = nextBaselines(facts, move);
  const copies = nextNodeCopies(facts, move, baselines);
  const rollout = nextRollout(facts, move, advance, judgement.verdict === "passed");
  const rollback = mayRollBack(move) && judgement.verdict === "failed" ? rollbackOf(facts) : undefined;
  const start = move.kind === "roll" ? move.strategy.start(facts, move.outcome.sources) : undefined;
  const restarts = move.kind === "roll" && !move.strategy.keepsPods;
  const regions: State = {
    ...state,
    baselines,
    template: workload.template,
    change: move.change,
    rollout: rollback && rollout.phase !== "None" ? { ...rollout, phase: "Reverted" } : rollout,
    health: judgement.health,
    slot,
    brought,
    kept: nextKept(facts, move),
    nodeCopies: copies.nodeCopies,
    lastRollAt: Math.max(
      state.lastRollAt,
      workload.lastRoll?.copied ? 0 : (workload.lastRoll?.at ?? 0),
      restarts ? now : 0,
    ),
    ...(start && withRollNow(facts)),
  };
  const { proof, due: proofDue } = nextProof(facts, regions, sourcesOf(copies.unproven));
  const next: State = {
    ...regions,
    proof,
    passed: nextPassed(facts, regions),
    timelines: nextTimelines(facts, regions, move),
  };
  const effects = start?.effects ?? [];
  const decision = (outcome: Outcome, more: Effect[] = [], due?: number): Decision => ({
    ...outcome,
    next,
    effects: [...effects, ...more],
    due: dueOf(facts, next, judgement, [due, start?.due, advance?.due, copies.due, proofDue]),
  });

  if (rollback)
    return decision(
      { action: "record", reason: "RolledBack", sources: sourcesOf(causesOf(facts, rollout)) },
      [rollback],
    );
  const task = advance?.next;
  if (move.kind === "wait")
    return decision(move.outcome, task ? [task.effect] : [], task ? task.due : move.due);
  if (move.kind !== "idle") return decision(move.outcome);

  // No roll is owed. So it takes the open rollout further, or else says how things stand.
  const moved = hasMoved(state, next);
  if (task && (!moved || task.action === "record")) {
    const { effect, due, ...outcome } = task;
    return decision({ ...outcome, sources: sourcesOf(causesOf(facts, state.rollout)) }, [effect], due);
  }
  const findings = { moved, sight: move.sight, advance, cached: copies.stale };
  // Any eviction or reload waits until this state is stored, so the workload is due again at once.
  return decision(idleOutcome(facts, next, findings), [], task && now);
}
