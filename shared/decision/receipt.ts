import { BY_FORCE } from "../names.ts";
import { NONE, PROVEN, type State } from "../record/state.ts";
import { wholeSecond } from "../time.ts";
import { nextBaselines } from "./baselines.ts";
import type { Move } from "./change.ts";
import type { Effect } from "./effects.ts";
import { baselineFor, configHash, type Facts, sinceOf, sourcesOf, timelineOf } from "./facts.ts";
import { withRollNow } from "./gates/breaker.ts";
import type { GateSettings } from "./gates/index.ts";
import { isJudged } from "./gates/turn.ts";
import { healthBefore } from "./health.ts";
import { nextKept } from "./next-pins.ts";
import { nextNodeCopies } from "./node-copies.ts";
import type { Outcome } from "./reasons.ts";
import { nextRollout } from "./rollout.ts";
import { broughtBy, takeSlot } from "./slot.ts";
import { rollout } from "./strategies/rollout.ts";

/** Stands for content that is not known. No dependency has it, so it calls for a roll. */
const UNKNOWN = "0".repeat(32);

/**
 * A roll commits with its patch, and the pod template's annotations are the receipt. If the state is behind that, as after
 * a crash, this gives the state that the roll would have stored.
 */
export function catchUp(
  facts: Facts<GateSettings>,
): (Outcome & { next: State; effects: Effect[]; due: number; caughtUp: true }) | undefined {
  const { state, workload, tracked, now } = facts;
  const receipt = workload.lastRoll;
  if (!receipt || receipt.copied || !state.template || receipt.at <= state.lastRollAt) return undefined;

  const wasAsked = receipt.cause.includes(BY_FORCE);
  const then = {
    ...facts,
    forced: wasAsked,
    now: receipt.at,
    workload: { ...workload, template: state.template },
  };
  const owed = tracked.filter(({ source }) => receipt.cause.includes(source));
  const forced = wasAsked || !receipt.cause.some((each) => each.includes("/"));
  const outcome: Outcome = {
    action: "roll",
    reason: forced ? "Forced" : "Changed",
    sources: sourcesOf(owed),
  };
  const move: Move = { kind: "roll", change: NONE, owed, outcome, strategy: rollout };
  // If a source has changed again, nobody knows which of its values the roll brought.
  const isWhole = receipt.configHash === configHash(facts);
  const brought = owed.filter(
    (each) => isWhole || (facts.changed.includes(each) && sinceOf(facts, each) <= receipt.at),
  );
  const ofOwed = owed.map((each) => [
    each.source,
    brought.includes(each)
      ? baselineFor(each)
      : { ...state.baselines[each.source], basis: each.basis, digest: UNKNOWN, keyCount: 0 },
  ]);
  const baselines = isWhole
    ? nextBaselines(then, move)
    : { ...state.baselines, ...Object.fromEntries(ofOwed) };
  // The roll saw this content, at the recorded version or a later one. What has become of the source since is for the next pass.
  const timelines = brought.map((each) => {
    const writtenAt = each.writtenAt && Math.min(each.writtenAt, wholeSecond(receipt.at));
    const recorded = state.timelines[each.source]?.version || "rolled";
    const isNext = each.step?.from === recorded && each.step.to === each.version;
    const seen = {
      version: isNext ? each.version : recorded,
      origin: undefined,
      writtenAt,
      seenAt: receipt.at,
    };
    return [each.source, { ...timelineOf(facts, { ...each, ...seen }), origin: each.version }];
  });
  const next: State = {
    ...state,
    ...withRollNow(then),
    baselines,
    timelines: { ...state.timelines, ...Object.fromEntries(timelines) },
    proof: PROVEN,
    change: NONE,
    rollout: nextRollout(then, move, undefined, false),
    kept: nextKept(then, move),
    health: healthBefore(facts, receipt.at),
    // By now its pods may be down for this very roll.
    slot: { ...takeSlot(then, owed, rollout), idle: !isJudged(facts, rollout) || undefined },
    brought: broughtBy(then, brought),
    nodeCopies: nextNodeCopies(then, move, baselines).nodeCopies,
    lastRollAt: receipt.at,
  };
  return { ...outcome, next, effects: [], due: now, caughtUp: true };
}
