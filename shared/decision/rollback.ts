import { withRecord } from "../state/record.ts";
import { ABSORB } from "../state/state.ts";
import type { Effect } from "./effects.ts";
import type { DependencyState } from "./facts.ts";
import { ask } from "./questions.ts";
import { causesOf, type Situation, sourcesOf } from "./situation.ts";

// With pins, an earlier revision brings its values back. Whether they are to stay depends on why it has returned.

/** Whether the present template undoes a roll of ours, or a rollout that had not passed. */
function isRollback({ state: { rollout }, workload, record }: Situation): boolean {
  if (rollout.phase === "Reverted") return true;
  // `kubectl replace` takes our annotations and labels off together, and means no rollback.
  if (!workload.lastRoll && withRecord(workload, record?.labels).wiped) return false;
  const wentBack =
    rollout.phase !== "None" &&
    (rollout.by === ABSORB ? workload.template !== rollout.template : workload.lastRoll?.at !== rollout.at);
  return wentBack || workload.pins?.undoesRoll === true;
}

/** The dependencies whose older values a rollback has brought back. */
export function rolledBack(situation: Situation): DependencyState[] {
  const older = situation.tracked.filter(({ pin }) => pin === "older");
  return older.length > 0 && isRollback(situation) ? older : [];
}

/** For `reroll.dev/on-failure: rollback`: what undoes a roll of ours that has failed on its value. */
export function rollbackOf(situation: Situation): Effect | undefined {
  const { state, workload, pacing } = situation;
  const { rollout, health } = state;
  if (!pacing.rollsBack || !workload.pins || health.failure?.excused !== false) return undefined;
  if (rollout.phase !== "Running" || rollout.by === ABSORB || workload.lastRoll?.at !== rollout.at)
    return undefined;
  const sources = sourcesOf(causesOf(situation, rollout));
  const annotations = ask(situation, { evidence: "rollbackTarget", template: rollout.template, sources });
  return annotations ? { type: "RestoreTemplate", annotations } : undefined;
}
