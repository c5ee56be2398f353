import { parseFlight, parseWaiting } from "../labels/pacing.ts";
import { HELD, IN_FLIGHT, WAITING } from "../names.ts";
import { causesOf, compare, sourcesOf } from "./compare.ts";
import type { Decision } from "./decision.ts";
import { describeReason } from "./reasons.ts";
import type { Snapshot } from "./snapshot.ts";

// Each of these is a move of a label. The write is conditional, so however many instances race and
// however often they sweep, exactly one sees it happen.

export const MILESTONES = ["rolled", "held", "halted", "reverted", "awaiting-approval"] as const;

export interface Milestone {
  kind: (typeof MILESTONES)[number];
  sources: string[];
  /** What happened, in words. */
  detail: string;
}

export function beginsHold({ workload }: Snapshot, { action, labels }: Decision): boolean {
  return action === "hold" && labels[HELD] !== workload.labels[HELD];
}

/** Whether the roll has come to another gate, or needs another approval. */
export function reachesGate({ workload }: Snapshot, { labels }: Decision): boolean {
  const [before, after] = [workload.labels, labels].map((each) => parseWaiting(each[WAITING]));
  if (!after) return false;
  if (before?.reason !== after.reason || before.other !== after.other) return true;
  return after.reason === "AwaitingApproval" && before.content !== after.content;
}

/** The halt that begins with this decision, if one does. */
export function haltOf(snapshot: Snapshot, { labels }: Decision): Milestone | undefined {
  const flight = parseFlight(labels[IN_FLIGHT]);
  if (flight?.state !== "failed" || labels[IN_FLIGHT] === snapshot.workload.labels[IN_FLIGHT])
    return undefined;
  const sources = sourcesOf(causesOf(compare(snapshot), flight));
  const detail = `${describeReason({ reason: "Failed", sources })}. Fix the value, or run reroll resume ${sources[0]}`;
  return { kind: "halted", sources, detail };
}

/** What people want to be told of a decision, once it is written. */
export function milestonesOf(snapshot: Snapshot, decision: Decision): Milestone[] {
  const { action, reason, sources } = decision;
  const kind =
    (action === "roll" && "rolled") ||
    (beginsHold(snapshot, decision) && "held") ||
    (reason === "Reverted" && "reverted") ||
    (reason === "AwaitingApproval" && reachesGate(snapshot, decision) && "awaiting-approval");
  const own: Milestone | undefined = kind ? { kind, sources, detail: describeReason(decision) } : undefined;
  return [own, haltOf(snapshot, decision)].filter((each) => each !== undefined);
}
