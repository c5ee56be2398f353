import { NO_CAUSES, packCauses } from "../state/causes.ts";
import { type HeldSlot, NONE, type Slot } from "../state/state.ts";
import { wholeSecond } from "../time.ts";
import type { Move } from "./change.ts";
import type { Effect } from "./effects.ts";
import type { DependencyState } from "./facts.ts";
import { poolsOf } from "./gates/cap.ts";
import type { GateSettings } from "./gates/index.ts";
import { podsOf } from "./questions.ts";
import { causesOf, type Situation, sourcesOf } from "./situation.ts";
import { followerOf, strategyOf } from "./strategies/index.ts";
import type { Advance } from "./strategies/strategy.ts";

/** Whether the progress deadline has passed. Each new pod is progress. */
export function isOverdue(situation: Situation): boolean {
  const { state, pacing, now } = situation;
  if (state.slot.phase === "None" || state.slot.phase === "Failed") return false;
  const passedSince = (time: number): boolean => now >= time + pacing.progressDeadline;
  if (!passedSince(wholeSecond(state.slot.at))) return false;
  return (podsOf(situation) ?? []).every((pod) => !pod.current || passedSince(pod.createdAt));
}

/** A roll that restarts nothing, or nothing that works, needs no slot. */
function needsSlot(situation: Situation): boolean {
  const { pacing, workload } = situation;
  const restarts = pacing.desired > 0 && (!workload.blocker || strategyOf(situation).removesPods === true);
  return restarts && pacing.available >= pacing.desired;
}

/** The slot of a roll or an absorb that begins now. It takes over from one that was not given up. */
function take(situation: Situation, owed: DependencyState[]): HeldSlot {
  const { slot } = situation.state;
  const capped = [...causesOf(situation, slot), ...owed].filter((dependency) => dependency.maxInFlight);
  return {
    phase: slot.phase === "Failed" || slot.phase === "Retaken" ? "Retaken" : "Taken",
    at: situation.now,
    causes: capped.length > 0 ? packCauses(sourcesOf(capped)) : NO_CAUSES,
  };
}

/**
 * A slot as it stands now: freed by health, failed, or still taken. Undoing the roll or scaling to zero is what
 * people do about a bad value, so neither counts as health.
 */
function review(situation: Situation, slot: HeldSlot, advance: Advance | undefined): Slot {
  const { pacing, state, workload } = situation;
  const undone = (advance ?? state.rollout).phase === "Reverted";
  const healthy = followerOf(state.rollout).unseenByController
    ? advance?.phase === "None" && pacing.available >= pacing.desired
    : !workload.rolloutUnderWay;
  if (healthy && !undone && (pacing.desired > 0 || slot.phase !== "Failed")) return NONE;
  if (slot.phase !== "Failed" && !undone && !isOverdue(situation)) return slot;
  // Only a source's own cap halts anybody.
  return causesOf(situation, slot).some((each) => each.maxInFlight) ? { ...slot, phase: "Failed" } : NONE;
}

/** The transition of the `slot` region, with what it means for the Leases. */
export function nextSlot(
  situation: Situation<GateSettings>,
  move: Move,
  advance: Advance | undefined,
): { slot: Slot; effects: Effect[] } {
  const { slot } = situation.state;
  const held = slot.phase !== "None";
  if (move.kind === "roll" || move.kind === "absorb") {
    const claims = move.kind === "roll" && !situation.forced && (held || needsSlot(situation));
    const pools = claims ? poolsOf(situation, move.owed) : [];
    if (pools.length > 0)
      return { slot: take(situation, move.owed), effects: [{ type: "ClaimSlot", pools }] };
    return { slot: held ? take(situation, move.owed) : NONE, effects: [] };
  }
  const next = held ? review(situation, slot, advance) : slot;
  return { slot: next, effects: freeSlot(slot, next) };
}

/** A slot that has failed is given up too. */
export function freeSlot(slot: Slot, next: Slot): Effect[] {
  return slot.phase !== "None" && next.phase !== slot.phase ? [{ type: "FreeSlot", takenAt: slot.at }] : [];
}
