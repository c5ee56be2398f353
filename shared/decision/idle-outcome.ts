import { canonical } from "../fingerprint.ts";
import { ABSORB, type State } from "../record/state.ts";
import { causesOf, type Facts, sourcesOf } from "./facts.ts";
import { describeFailure } from "./failure.ts";
import type { FirstSight } from "./first-sight.ts";
import type { DependencyFacts } from "./inputs.ts";
import type { Outcome } from "./reasons.ts";
import { newlyRolledBack } from "./rollback.ts";
import type { StrategyReason } from "./strategies/index.ts";
import type { Advance } from "./strategies/strategy.ts";

export interface Findings {
  /** The state has moved. */
  moved: boolean;
  sight: FirstSight | undefined;
  advance: Advance<StrategyReason> | undefined;
  /** The sources of which the pods may have a node's old copy. */
  cached: DependencyFacts[];
}

/** No roll is owed. Of all that has happened or still holds, this gives the reason that a user most needs to hear. */
export function idleOutcome(facts: Facts, next: State, { moved, sight, advance, cached }: Findings): Outcome {
  const { state } = facts;
  const followed = causesOf(facts, state.rollout);
  const outcome = (reason: Outcome["reason"], dependencies: DependencyFacts[] = []): Outcome => ({
    action: moved ? "record" : "skip",
    reason,
    sources: sourcesOf(dependencies),
  });
  const { health, slot } = next;
  const halts = slot.phase === "Failed";
  const failure = (reason: Outcome["reason"]): Outcome => ({
    ...outcome(reason, halts ? causesOf(facts, slot) : followed),
    ...(health.failure && { on: describeFailure(health.failure) }),
  });
  const soaking = health.phase === "Soaking" && {
    ...outcome("Soaking", followed),
    until: health.checks?.open ? undefined : health.time,
  };
  const finished = state.rollout.phase !== "None" && next.rollout.phase === "None";

  if (!moved) {
    if (halts) return failure("StillFailed");
    if (advance?.phase === "Reverted") return outcome("StillReverted", followed);
    if (health.failure) return failure("StillFailed");
    if (advance) return soaking || outcome(advance.phase === "Stale" ? "Stale" : "Rolling", followed);
    return cached.length > 0 ? outcome("Cached", cached) : outcome("Unchanged");
  }
  if (next.rollout.phase === "Reverted" && state.rollout.phase !== "Reverted") {
    if (newlyRolledBack(facts).length === 0 && state.kept.length > 0) return outcome("Completed", followed);
    // A rollback leaves no receipt, and its record's write can be lost.
    const isOurs = state.rollout.phase !== "None" && state.rollout.by !== ABSORB;
    const wasDue =
      isOurs && facts.pacing.rollsBack && facts.workload.pins && health.failure?.excused === false;
    return outcome(wasDue ? "RolledBack" : "Reverted", causesOf(facts, next.rollout));
  }
  if ((halts && state.slot.phase !== "Failed") || (health.failure && !state.health.failure))
    return failure("Failed");
  if (cached.length > 0) return outcome("Cached", cached);
  const { has, causes, leaving, sent } = next.proof;
  if (has === "unknown" && !leaving && state.proof.has !== has)
    return { ...outcome(sent ? "Sent" : "PossiblyStale"), sources: causes };
  if (sight) return outcome(sight.reason, sight.dependencies);
  const waiting = causesOf(facts, state.change.pending);
  if (waiting.length > 0) return outcome("ChangedBack", waiting);
  if (state.change.phase === "Held") return outcome("Resumed");
  if (finished) return outcome("Completed", followed);
  if (health.failure) return failure("StillFailed");
  if (soaking) return soaking;
  const followedOn = canonical([health, next.rollout]) !== canonical([state.health, state.rollout]);
  return followedOn
    ? outcome(advance?.phase === "Stale" ? "Stale" : "Rolling", followed)
    : outcome(canonical(next.proof) === canonical(state.proof) ? "Reindexed" : "Checked");
}
