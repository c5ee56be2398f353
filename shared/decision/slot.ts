import { NO_CAUSES, packCauses } from "../state/causes.ts";
import { ABSORB, type HeldSlot, NONE, type Slot } from "../state/state.ts";
import type { Move } from "./change.ts";
import type { Effect } from "./effects.ts";
import type { DependencyState } from "./facts.ts";
import { isCapped, poolsOf } from "./gates/cap.ts";
import type { GateSettings } from "./gates/index.ts";
import type { Judgement } from "./health.ts";
import { causesOf, type Situation, sourcesOf } from "./situation.ts";
import type { AnyStrategy } from "./strategies/index.ts";

/** A roll that restarts nothing, or nothing that works, needs no slot. */
function needsSlot(situation: Situation, strategy: AnyStrategy): boolean {
  const { pacing, workload } = situation;
  const restarts = pacing.desired > 0 && (!workload.blocker || strategy.actsOnPods === true);
  return restarts && pacing.available > 0;
}

/** The slot of a roll or an absorb that begins now. It takes over from one that was not given up. */
function take(situation: Situation, owed: DependencyState[]): HeldSlot {
  const { slot } = situation.state;
  const capped = [...causesOf(situation, slot), ...owed].filter(isCapped);
  return {
    phase: slot.phase === "Failed" || slot.phase === "Retaken" ? "Retaken" : "Taken",
    at: situation.now,
    causes: capped.length > 0 ? packCauses(sourcesOf(capped)) : NO_CAUSES,
  };
}

/** A slot as it stands now: freed, failed, or still taken. */
function review(situation: Situation, slot: HeldSlot, { verdict }: Judgement): Slot {
  if (verdict === "passed") return NONE;
  if (slot.phase !== "Failed" && verdict === "open") return slot;
  if (slot.phase !== "Failed" && verdict === "excused") return NONE;
  // Only a source's own cap halts anybody.
  return causesOf(situation, slot).some(isCapped) ? { ...slot, phase: "Failed" } : NONE;
}

/** The slot that an excused roll gave up, if its value has since turned out to be to blame. */
function excusedSlot(situation: Situation, { verdict }: Judgement): HeldSlot | undefined {
  const { health, rollout } = situation.state;
  const blamed =
    verdict === "failed" && health.failure?.excused && rollout.phase !== "None" && rollout.by !== ABSORB;
  return blamed ? take(situation, causesOf(situation, rollout)) : undefined;
}

/** A halt belongs to a value, so a source that has changed since the roll has no part in it. */
function haltEffects(situation: Situation, slot: HeldSlot, next: Slot, { verdict }: Judgement): Effect[] {
  const { changed, pacing } = situation;
  const sources = sourcesOf(
    causesOf(situation, slot).filter((each) => isCapped(each) && !changed.includes(each)),
  );
  if (next.phase === "Failed" && slot.phase !== "Failed") return [{ type: "Halt", sources }];
  // A halt is raised before the failure is written, so a roll that seems never to have failed may have one too.
  const recovered = verdict === "passed" && sources.length > 0 && pacing.desired > 0;
  return recovered ? [{ type: "LiftHalts", sources, resumed: false }] : [];
}

/** The transition of the `slot` region, with what it means for the Leases. */
export function nextSlot(
  situation: Situation<GateSettings>,
  move: Move,
  judgement: Judgement,
): { slot: Slot; effects: Effect[] } {
  const { slot } = situation.state;
  const held = slot.phase !== "None";
  if (move.kind === "roll" || move.kind === "absorb") {
    const claims = move.kind === "roll" && !situation.forced && (held || needsSlot(situation, move.strategy));
    const pools = claims ? poolsOf(situation, move.owed) : [];
    if (pools.length > 0)
      return { slot: take(situation, move.owed), effects: [{ type: "ClaimSlot", pools }] };
    return { slot: held ? take(situation, move.owed) : NONE, effects: [] };
  }
  const reviewed = held ? slot : excusedSlot(situation, judgement);
  if (!reviewed) return { slot, effects: [] };
  const next = review(situation, reviewed, judgement);
  return {
    slot: next,
    effects: [...haltEffects(situation, reviewed, next, judgement), ...freeSlot(slot, next)],
  };
}

/** A slot that has failed is given up too. */
export function freeSlot(slot: Slot, next: Slot): Effect[] {
  return slot.phase !== "None" && next.phase !== slot.phase ? [{ type: "FreeSlot", takenAt: slot.at }] : [];
}
