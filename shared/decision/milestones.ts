import type { RecordedChange } from "../state/record.ts";
import type { State } from "../state/state.ts";
import { changesOf } from "./changes.ts";
import { describeFailure } from "./failure.ts";
import type { GateWording } from "./gates/gate.ts";
import { GATE_REASONS } from "./gates/index.ts";
import { describeReason, type Outcome } from "./reasons.ts";
import { causesOf, type Situation, sourcesOf } from "./situation.ts";
import { followerOf } from "./strategies/index.ts";

// Each of these is a move of the state. The write is conditional, so however many instances race and
// however often they sweep, exactly one sees it happen.

export const MILESTONES = ["rolled", "held", "failed", "halted", "reverted", "awaiting-approval"] as const;

export interface Milestone {
  kind: (typeof MILESTONES)[number];
  sources: string[];
  /** For a roll: what was done, such as "Restarted". */
  did?: string;
  /** What happened, in words. */
  detail: string;
  changes: RecordedChange[];
}

export function beginsHold({ change: before }: State, { change: after }: State): boolean {
  return after.phase === "Held" && !(before.phase === "Held" && before.missing === after.missing);
}

/** The gate that the roll has just come to, or at which it needs another approval. */
export function gateReached(
  { change: { gate: before } }: State,
  { change: { gate: after } }: State,
): GateWording | undefined {
  const [, wording] = Object.entries(GATE_REASONS).find(([reason]) => reason === after?.reason) ?? [];
  const same = before?.reason === after?.reason && before?.other === after?.other;
  return !same || (wording?.perContent && before?.content !== after?.content) ? wording : undefined;
}

/** The failure that this step finds, if it does. */
export function failureOf(situation: Situation, { health, rollout }: State): Milestone | undefined {
  if (!health.failure || health.failure.excused === situation.state.health.failure?.excused) return undefined;
  const sources = sourcesOf(causesOf(situation, rollout));
  const detail = describeReason({ reason: "Failed", sources, on: describeFailure(health.failure) });
  return { kind: "failed", sources, detail, changes: changesOf(situation, sources) };
}

/** The halt that begins with this step, if one does. */
export function haltOf(situation: Situation, next: State): Milestone | undefined {
  if (next.slot.phase !== "Failed" || situation.state.slot.phase === "Failed") return undefined;
  const sources = sourcesOf(causesOf(situation, next.slot));
  const detail = `${describeReason({ reason: "Failed", sources })}, which halts the other consumers. Fix the value, or run reroll resume ${sources[0]}`;
  return { kind: "halted", sources, detail, changes: changesOf(situation, sources) };
}

/** What people want to be told of a step, once it is written. */
export function milestonesOf(situation: Situation, next: State, outcome: Outcome): Milestone[] {
  const { action, reason, sources } = outcome;
  const kind =
    (action === "roll" && "rolled") ||
    (beginsHold(situation.state, next) && "held") ||
    ((reason === "Reverted" || reason === "RolledBack") && "reverted") ||
    (reason === "AwaitingApproval" && gateReached(situation.state, next) && "awaiting-approval");
  const own: Milestone | undefined = kind
    ? {
        kind,
        ...(action === "roll" && { did: followerOf(next.rollout).words.did }),
        sources,
        detail: describeReason(outcome),
        changes: changesOf(situation, sources),
      }
    : undefined;
  return [own, failureOf(situation, next), haltOf(situation, next)].filter((each) => each !== undefined);
}
