import type { State } from "../record/state.ts";
import { isoSecond } from "../time.ts";
import type { Decision } from "./decide.ts";
import { causesOf, type Facts, sourcesOf } from "./facts.ts";
import { describeFailure } from "./failure.ts";
import { describeReason, type Outcome } from "./reasons.ts";

export const STATES = [
  "fresh",
  "unproven",
  "pending",
  "rolling",
  "held",
  "failed",
  "reverted",
  "stale",
  "possibly stale",
  "sent",
] as const;

/** How a workload stands, for `reroll status` and for its record. */
export interface Standing {
  state: (typeof STATES)[number];
  reason: Outcome["reason"];
  detail: string;
}

/** The state of a workload at rest, by the worst that a pod has. */
export const STATE_OF = {
  present: "fresh",
  older: "stale",
  unknown: "possibly stale",
  unproven: "unproven",
} as const;

/** Whether nothing is owed, and nothing speaks against any pod. */
export const isSound = (state: string | undefined): boolean => state === "fresh" || state === "unproven";

/** What to run about a pod that reroll may not delete. */
export function deleteCommand(namespace: string, pod: string | undefined): string {
  return `kubectl delete pod ${pod} -n ${namespace}`;
}

/** What is unfinished once a decision has been carried out. It reads the same for as long as the state does. */
function unfinishedAfter(facts: Facts, decision: Decision, namespace: string): Standing | undefined {
  const { change, rollout, health, slot } = decision.next;
  const cause = health.failure && describeFailure(health.failure);
  const byDecision = (state: Standing["state"], more = ""): Standing => ({
    state,
    reason: decision.reason,
    detail: describeReason(decision) + more,
  });
  const byRegion = (
    state: Standing["state"],
    reason: Outcome["reason"],
    region: State["rollout" | "slot"],
    more = "",
  ): Standing => ({
    state,
    reason,
    detail: describeReason({ reason, sources: sourcesOf(causesOf(facts, region)) }) + more,
  });
  if (decision.action === "hold" || decision.reason === "Malformed")
    return byDecision("held", failureNote(decision.next));
  if (decision.action === "wait") return byDecision("pending", failureNote(decision.next));
  // Only a decision that was skipped leaves a change as it was.
  if (change.phase !== "None" || (decision.action === "skip" && facts.changed.length > 0))
    return byDecision(change.phase === "Held" ? "held" : "pending");
  if (decision.reason === "Unblocking")
    return byDecision(
      cause || health.before.failed ? "failed" : "rolling",
      `. Unless reroll may delete it, run ${deleteCommand(namespace, decision.on)}`,
    );
  const back =
    rollout.phase === "Reverted" && facts.workload.pins ? ". It was rolled back to the older values" : "";
  if (slot.phase === "Failed" && !cause) return byRegion("failed", "StillFailed", slot, back);
  if (cause && back) return byRegion("failed", "StillFailed", rollout, `: ${cause}${back}`);
  if (rollout.phase === "Reverted" && health.phase === "Failed")
    return byRegion("failed", "StillFailed", rollout, `: ${cause}. Undoing the roll has not helped`);
  if (rollout.phase === "Reverted") return byRegion("reverted", "StillReverted", rollout, back);
  // The slot also has the causes of an unfinished roll before.
  const blamed = causesOf(facts, slot).length > 0 ? slot : rollout;
  if (cause) return byRegion("failed", "StillFailed", blamed, `: ${cause}`);
  const { blocker } = facts.workload;
  if (rollout.phase === "Stale") return byRegion("stale", "Stale", rollout, blocker ? ` (${blocker})` : "");
  if (health.phase === "Soaking")
    return byRegion(
      "rolling",
      "Soaking",
      rollout,
      health.checks?.open
        ? `. The soak goes on, since ${health.checks.open}`
        : ` until ${isoSecond(health.time)}`,
    );
  const fix = health.before.failed ? ". It is to mend the roll before, which has failed" : "";
  const waits =
    health.phase === "Paused" && health.time > 0 ? `, and goes on at ${isoSecond(health.time)}` : "";
  const frozen = health.frozen ? `, since ${health.frozen} is frozen` : "";
  const obstacle = health.obstacle ? `. A new pod cannot start: ${health.obstacle}` : "";
  if (rollout.phase === "Running")
    return byRegion("rolling", "Rolling", rollout, frozen + waits + obstacle + fix);
  if (decision.reason !== "Cached") return undefined;
  const cached = byDecision("stale");
  const remedy = `Give it a new name, or stop every pod that uses it. If the pods have the new values, run reroll vouch ${decision.sources[0]}`;
  return { ...cached, detail: `${cached.detail}. ${remedy}` };
}

/** Says so if pods that should be pinned are not. */
export function unpinnedNote({ workload }: Facts): string {
  const count = workload.pins?.unpinned;
  if (!count) return "";
  return `${count === 1 ? "1 pod is" : `${count} pods are`} unpinned, and would get new values in a restart`;
}

/** For a workload whose fix has to wait. */
export function failureNote({ health }: State): string {
  return health.failure ? `. Its last roll has failed: ${describeFailure(health.failure)}` : "";
}

/** Where nothing is unfinished, the pods decide. */
function standingByPods({ proof, nodeCopies }: State): Standing {
  const { has, causes, count, total, leaving, sent, refreshedBy } = proof;
  const [copied] = causes.filter((source) => nodeCopies.unproven?.causes.includes(source));
  const [sources, pods] = [
    causes.join(", "),
    total > 0 ? `${count} of ${total} pods` : "its pods, which reroll cannot see,",
  ];
  const kept =
    nodeCopies.cached &&
    `A node keeps the old copy of ${nodeCopies.cached.causes.join(", ")}, which its next pod may get`;
  if (has === "present") return { state: "fresh", reason: "Unchanged", detail: kept ?? "" };
  if (has === "unproven" && copied)
    return {
      state: "unproven",
      reason: "UnprovenCopy",
      detail: `${describeReason({ reason: "UnprovenCopy", sources: [copied] })}. If it has replaced an immutable one, give it a new name. Otherwise run reroll vouch ${copied}`,
    };
  if (has === "unproven" && refreshedBy)
    return {
      state: "unproven",
      reason: "Refreshing",
      detail: `${describeReason({ reason: "Refreshing", sources: causes })}. The kubelet will have refreshed them by ${isoSecond(refreshedBy)}`,
    };
  if (has === "unproven")
    return {
      state: "unproven",
      reason: "Unproven",
      detail: `nothing proves that ${pods} have the present values of ${sources}, and nothing speaks against it`,
    };
  if (leaving)
    return {
      state: "rolling",
      reason: "Rolling",
      detail: `${pods} may have older values of ${sources}, and are about to go`,
    };
  if (sent)
    return {
      state: "sent",
      reason: "Sent",
      detail: `${pods} were sent ${sources}, and nothing confirms that the app took it`,
    };
  return has === "older"
    ? {
        state: "stale",
        reason: "Stale",
        detail: `${pods} have older values of ${sources}`,
      }
    : {
        state: "possibly stale",
        reason: "PossiblyStale",
        detail: `${pods} may have started before the last write to ${sources}`,
      };
}

/** How a workload stands once a decision has been carried out. */
export function standingAfter(facts: Facts, decision: Decision, namespace: string): Standing {
  const standing = unfinishedAfter(facts, decision, namespace) ?? standingByPods(decision.next);
  return isBroken(decision.next) ? { ...standing, state: "failed" } : standing;
}

/** A roll has broken it, and neither an undo nor a fix has brought its pods back yet. */
function isBroken({ rollout, health }: State): boolean {
  const isFixStarting =
    health.before.failed && !health.failure && rollout.phase !== "Reverted" && health.phase !== "Soaking";
  return health.phase === "Failed" || isFixStarting;
}
