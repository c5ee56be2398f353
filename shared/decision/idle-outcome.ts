import type { State } from "../state/state.ts";
import type { DependencyState } from "./facts.ts";
import type { FirstSight } from "./first-sight.ts";
import type { Outcome } from "./reasons.ts";
import { causesOf, type Situation, sourcesOf } from "./situation.ts";
import { isOverdue } from "./slot.ts";
import type { StrategyReason } from "./strategies/index.ts";
import type { Advance } from "./strategies/strategy.ts";

export interface Findings {
  /** The next state has to be written. */
  changes: boolean;
  sight: FirstSight | undefined;
  advance: Advance<StrategyReason> | undefined;
  /** The sources of which the pods may have a node's old copy. */
  cached: DependencyState[];
}

/** No roll is owed. Of all that has happened or still holds, this gives the reason that a user most needs to hear. */
export function idleOutcome(
  situation: Situation,
  next: State,
  { changes, sight, advance, cached }: Findings,
): Outcome {
  const { state, workload } = situation;
  const followed = causesOf(situation, state.rollout);
  const outcome = (reason: Outcome["reason"], dependencies: DependencyState[] = []): Outcome => ({
    action: changes ? "record" : "skip",
    reason,
    sources: sourcesOf(dependencies),
  });
  const failed = next.slot.phase === "Failed";
  const finished = advance?.phase === "None" && next.slot.phase === "None";

  if (!changes) {
    if (failed) return outcome("StillFailed", causesOf(situation, next.slot));
    if (advance?.phase === "Reverted") return outcome("StillReverted", followed);
    if (advance) return outcome(advance.phase === "Stale" ? "Stale" : "Rolling", followed);
    return cached.length > 0 ? outcome("Cached", cached) : outcome("Unchanged");
  }
  if (advance?.phase === "Reverted" && state.rollout.phase !== "Reverted")
    return outcome("Reverted", followed);
  if (failed && state.slot.phase !== "Failed") return outcome("Failed", causesOf(situation, next.slot));
  const gaveUp = next.slot.phase === "None" && (!finished || workload.rolloutUnderWay);
  if (gaveUp && isOverdue(situation)) return outcome("Overdue", followed);
  if (cached.length > 0 && sight?.reason !== "Reverted") return outcome("Cached", cached);
  if (sight) return outcome(sight.reason, sight.dependencies);
  const waiting = causesOf(situation, state.change.pending);
  if (waiting.length > 0) return outcome("ChangedBack", waiting);
  if (state.change.phase === "Held") return outcome("Resumed");
  return finished ? outcome("Completed", followed) : outcome("Reindexed");
}
