import { decodeState } from "../state/decode.ts";
import { MINUTE, SECOND } from "../time.ts";
import type { AllEvidence } from "./facts.ts";
import { ask } from "./questions.ts";
import { type Situation, sourcesOf } from "./situation.ts";
import { type Step, skip } from "./step-result.ts";

const FREE_RELABELS = 5;
const FIRST_DELAY = 30 * SECOND;
const LONGEST_DELAY = 5 * MINUTE;
const FORGET_AFTER = 15 * MINUTE;
/** Another instance may have rolled just before the labels went, and be about to write the record. */
const RECORD_LAG = SECOND;
const LONGEST_RECORD_WAIT = MINUTE;

export function recentRelabels(history: AllEvidence["relabels"] | undefined, now: number): number {
  return history && now - history.at < FORGET_AFTER ? history.count : 0;
}

/** Whether another writer has removed our labels so often that putting them back now would only feed a loop. */
function isBackingOff(history: AllEvidence["relabels"], now: number): boolean {
  const excess = recentRelabels(history, now) - FREE_RELABELS;
  return (
    history !== null && excess >= 0 && now < history.at + Math.min(FIRST_DELAY * 2 ** excess, LONGEST_DELAY)
  );
}

/**
 * A roll that leaves no trace in the template touches no pod until the record has it, or else wiped labels could hide
 * that pods were replaced. A record that cannot be written holds it up only so long.
 */
export function awaitsRecord({ state: { rollout }, record, now }: Situation): boolean {
  if (!record || rollout.phase === "None" || now > rollout.at + LONGEST_RECORD_WAIT) return false;
  const recorded = decodeState({ labels: record.labels, foreign: {} }).rollout;
  return recorded.phase === "None" || recorded.at !== rollout.at;
}

/** The last checks before a write: that it repeats no roll, feeds no loop, and restarts nothing by accident. */
export function unlessHarmful(situation: Situation, proposed: Step): Step {
  const { state, now, changed, forced } = situation;
  const { write, action, reason, effects, requeueAt, wiped } = proposed;
  if (!write) return proposed;
  const unwritten: Step = { ...proposed, next: state, write: undefined, effects: [] };

  const until = Math.max(...changed.map(({ seenAt }) => seenAt + RECORD_LAG));
  if (wiped && !forced && now < until && (action === "roll" || state.change.phase === "None"))
    return {
      next: state,
      effects: [],
      action: "wait",
      reason: "Settling",
      sources: sourcesOf(changed),
      until,
      requeueAt: until,
    };

  const relabels = write.relabels ? ask(situation, { evidence: "relabels" }) : null;
  // The pods are due to restart in any case.
  if (action === "roll" || effects.some(({ type }) => type === "CreateJob" || type === "RestoreTemplate"))
    return proposed;
  if (isBackingOff(relabels, now)) {
    if (!wiped) return action === "wait" ? unwritten : skip(state, "BackingOff");
    return {
      ...proposed,
      write: undefined,
      recordOnly: true,
      ...(reason === "Restored" && { action: "skip", reason: "BackingOff" }),
    };
  }
  const alters = ask(situation, { evidence: "admissionAltersTemplate", labels: write.labels });
  // A roll that is settling still comes when it is due.
  return alters ? { ...skip(state, "AdmissionAltersTemplate"), requeueAt } : proposed;
}
