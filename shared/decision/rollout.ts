import { packCauses } from "../state/causes.ts";
import { NONE, type Rollout } from "../state/state.ts";
import type { Move } from "./change.ts";
import type { GateSettings } from "./gates/index.ts";
import { type Situation, sourcesOf } from "./situation.ts";
import { followerOf, type StrategyReason, strategyOf } from "./strategies/index.ts";
import { ABSORB } from "./strategies/rollout.ts";
import type { Advance } from "./strategies/strategy.ts";

/** How far the open rollout has got. While a newer change waits or starts, an earlier one is not taken further. */
export function advanceOf(
  situation: Situation<GateSettings>,
  move: Move,
): Advance<StrategyReason> | undefined {
  const { rollout } = situation.state;
  return move.kind === "idle" && rollout.phase !== "None"
    ? followerOf(rollout).advance(situation, rollout)
    : undefined;
}

/** The transition of the `rollout` region. It `ends` once it has passed and needs no slot. */
export function nextRollout(
  situation: Situation,
  move: Move,
  advance: Advance | undefined,
  ends: boolean,
): Rollout {
  const { now, workload, state } = situation;
  if (move.kind === "roll" || move.kind === "absorb") {
    const by = move.kind === "roll" ? strategyOf(situation).marker : ABSORB;
    return {
      phase: "Running",
      by,
      at: now,
      template: workload.template,
      causes: packCauses(sourcesOf(move.owed)),
    };
  }
  if (ends || state.rollout.phase === "None") return NONE;
  // When its older pods are gone, it is still followed until the new ones have passed.
  return advance && advance.phase !== "None" ? { ...state.rollout, phase: advance.phase } : state.rollout;
}
