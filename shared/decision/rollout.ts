import { ABSORB, NONE, type Rollout } from "../record/state.ts";
import type { Move } from "./change.ts";
import { causesOf, type Facts, sourcesOf } from "./facts.ts";
import type { GateSettings } from "./gates/index.ts";
import { nextKept } from "./next-pins.ts";
import { rolledBack } from "./rollback.ts";
import { followerOf, type StrategyReason, strategyOf } from "./strategies/index.ts";
import { rollout as templateRollout } from "./strategies/rollout.ts";
import type { Advance } from "./strategies/strategy.ts";

/** How far the open rollout has got. While a newer change waits or starts, an earlier one is not taken further,
 * unless that is what it waits for. */
export function advanceOf(facts: Facts<GateSettings>, move: Move): Advance<StrategyReason> | undefined {
  const { rollout } = facts.state;
  const isAwaited = move.kind === "wait" && move.outcome.reason === "ReloadRefused";
  return (move.kind === "idle" || isAwaited) && rollout.phase !== "None"
    ? followerOf(rollout).advance(facts, rollout)
    : undefined;
}

/** The transition of the `rollout` region. It `ends` once it has passed. */
export function nextRollout(
  facts: Facts<GateSettings>,
  move: Move,
  advance: Advance | undefined,
  ends: boolean,
): Rollout {
  const { now, workload, state } = facts;
  if (move.kind === "roll" || move.kind === "absorb") {
    const by = move.kind === "roll" ? move.strategy.name : ABSORB;
    // A rollback is to end on the last revision that had passed, and so undoes all rolls since.
    // Nor are the sources of an unfinished reload or eviction forgotten by the next.
    const earlier =
      (workload.pins || (move.kind === "roll" && move.strategy.actsOnPods)) &&
      (state.rollout.phase === "Running" || state.rollout.phase === "Stale") &&
      state.rollout.by === by &&
      by !== ABSORB &&
      state.rollout;
    // A new revision may also get values that a rollback had taken back.
    const kept = nextKept(facts, move);
    const retried = facts.tracked.filter(
      ({ source }) => state.kept.includes(source) && !kept.includes(source),
    );
    const brought = [...causesOf(facts, earlier || undefined), ...retried, ...move.owed];
    // A forced roll is for all that the workload consumes.
    const causes = sourcesOf(facts.tracked.filter((each) => brought.length === 0 || brought.includes(each)));
    return {
      phase: "Running",
      by,
      at: now,
      template: earlier ? earlier.template : workload.template,
      causes,
      ...(move.kind === "roll" && move.strategy.picks?.(facts)),
    };
  }
  if (state.rollout.phase === "None" || ends) {
    // The roll that this undoes had ended, or one for another source has come in between.
    const undone = move.kind === "idle" ? sourcesOf(rolledBack(facts)) : [];
    const rest = { by: strategyOf(facts).name, at: now, template: workload.template };
    return undone.length > 0 ? { ...rest, phase: "Reverted", causes: undone } : NONE;
  }
  // When its older pods are gone, it is still followed until the new ones have passed.
  if (!advance || advance.phase === "None") return state.rollout;
  const { by, restarted } = state.rollout;
  return {
    ...state.rollout,
    phase: advance.phase,
    // Whatever is undone is followed by its template from then on.
    by: advance.phase === "Reverted" ? templateRollout.name : by,
    restarted: restarted || advance.next?.effect.type === "RestartRollout" || undefined,
  };
}
