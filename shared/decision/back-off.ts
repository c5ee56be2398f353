import { MINUTE, SECOND } from "../time.ts";
import type { AllEvidence } from "./facts.ts";

const FREE_RELABELS = 5;
const FIRST_DELAY = 30 * SECOND;
const LONGEST_DELAY = 5 * MINUTE;
const FORGET_AFTER = 15 * MINUTE;

export function recentRelabels(history: AllEvidence["relabels"] | undefined, now: number): number {
  return history && now - history.at < FORGET_AFTER ? history.count : 0;
}

/** Whether another writer has removed our labels so often that putting them back now would only feed a loop. */
export function isBackingOff(history: AllEvidence["relabels"], now: number): boolean {
  const excess = recentRelabels(history, now) - FREE_RELABELS;
  return (
    history !== null && excess >= 0 && now < history.at + Math.min(FIRST_DELAY * 2 ** excess, LONGEST_DELAY)
  );
}
