import type { Milestone } from "../record/record.ts";
import type { State } from "../record/state.ts";
import { changesOf } from "./changes.ts";
import { causesOf, type Facts, sourcesOf } from "./facts.ts";
import { describeFailure } from "./failure.ts";
import type { GateWording } from "./gates/gate.ts";
import { GATE_REASONS } from "./gates/index.ts";
import { describeReason, type Outcome } from "./reasons.ts";
import { followerOf } from "./strategies/index.ts";

// Each of these is a move of the state. The write is conditional, so however many instances race and
// however often they sweep, exactly one sees it happen.

type Found = Pick<Milestone, "kind" | "did" | "change" | "sources" | "detail" | "changes">;

export function beginsHold({ change: before }: State, { change: after }: State): boolean {
  return after.phase === "Held" && !(before.phase === "Held" && before.missing === after.missing);
}

/** The gate that the roll has just come to, or at which it needs another approval. */
export function gateReached(
  { change: { gate: before } }: State,
  { change: { gate: after } }: State,
): GateWording | undefined {
  const [, wording] = Object.entries(GATE_REASONS).find(([reason]) => reason === after?.reason) ?? [];
  const same = (["reason", "other", "cluster"] as const).every((field) => before?.[field] === after?.[field]);
  return !same || (wording?.perContent && before?.content !== after?.content) ? wording : undefined;
}

/** The failure that this decision finds, if it does. */
export function failureOf(facts: Facts, { health, rollout }: State): Found | undefined {
  if (!health.failure || health.failure.excused === facts.state.health.failure?.excused) return undefined;
  const sources = sourcesOf(causesOf(facts, rollout));
  const detail = describeReason({ reason: "Failed", sources, on: describeFailure(health.failure) });
  return { kind: "failed", sources, detail, changes: changesOf(facts, sources) };
}

/** What people want to be told of a decision, once it is stored. `id` names the workload, and `trace` is the decision's. */
export function milestonesOf(
  facts: Facts,
  next: State,
  outcome: Outcome,
  { id, namespace, trace }: { id: string; namespace: string; trace: string | undefined },
): Milestone[] {
  const { action, reason, sources } = outcome;
  const kind =
    (action === "roll" && "rolled") ||
    ((beginsHold(facts.state, next) || (reason === "Malformed" && gateReached(facts.state, next))) &&
      "held") ||
    (["Reverted", "RolledBack", "Undone"].includes(reason) && "reverted") ||
    (reason === "AwaitingApproval" && gateReached(facts.state, next) && "awaiting-approval");
  const change = kind === "awaiting-approval" ? next.change.gate?.content : undefined;
  const command = change ? `. Run reroll approve ${id} -n ${namespace} --change ${change}` : "";
  const own: Found | undefined = kind
    ? {
        kind,
        ...(action === "roll" && { did: followerOf(next.rollout).words.did }),
        change,
        sources,
        detail: describeReason(outcome) + command,
        changes: changesOf(facts, sources),
      }
    : undefined;
  const at = action === "roll" && next.rollout.phase !== "None" ? next.rollout.at : facts.now;
  return [own, failureOf(facts, next)].flatMap((found) => {
    if (!found) return [];
    const [actor, ...others] = new Set(found.changes.map((each) => each.actor));
    const first = found.changes.find((each) => each.trace);
    return {
      ...found,
      at,
      reason,
      actor: others.length > 0 ? undefined : actor,
      trace: first?.trace ?? trace,
    };
  });
}
