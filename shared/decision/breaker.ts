import type { History } from "../labels/pacing.ts";
import { MINUTE, SECOND } from "../time.ts";
import type { Comparison } from "./compare.ts";

const ROLLS = 5;
const PERIOD = 10 * MINUTE;
const FIRST_DELAY = 10 * SECOND;
const LONGEST_DELAY = 10 * MINUTE;
const MAX_STRIKES = 10;

/** Before when the circuit breaker lets no roll through. 0 when it has not tripped. */
export function breakerEnd(history: History | undefined): number {
  if (!history || (history.strikes === 0 && history.rolls.length < ROLLS)) return 0;
  return (history.rolls[0] ?? 0) + Math.min(FIRST_DELAY * 2 ** history.strikes, LONGEST_DELAY);
}

/** The history with a roll made now. The delay doubles for as long as rolls are frequent, or have to wait for it. */
export function historyAfterRoll({ now, history, pending }: Comparison, breaker: boolean): History {
  if (!history || !breaker) return { strikes: 0, rolls: [now] };
  const recent = history.rolls.filter((at) => now - at < PERIOD);
  const flapping = recent.length >= ROLLS || (pending?.since ?? now) < breakerEnd(history);
  return {
    strikes: flapping ? Math.min(history.strikes + 1, MAX_STRIKES) : 0,
    rolls: [now, ...recent].slice(0, ROLLS),
  };
}
