import type { History } from "../labels/pacing.ts";
import { MINUTE, SECOND } from "../time.ts";
import type { Comparison } from "./compare.ts";
import type { Pacing } from "./snapshot.ts";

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

/**
 * The history with a roll made now. The delay doubles for as long as rolls are frequent, or have to wait for
 * it. A roll on its own needs no history, since the template has its time.
 */
export function historyAfterRoll(state: Comparison, pacing: Pacing): History | undefined {
  const { now, history, pending, workload, rolling } = state;
  const last = Math.max(workload.lastRoll?.at ?? 0, rolling?.after === "revert" ? rolling.at : 0);
  const recent = pacing.circuitBreaker ? (history?.rolls ?? [last]).filter((at) => now - at < PERIOD) : [];
  const flapping =
    recent.length >= ROLLS || (pacing.circuitBreaker && (pending?.since ?? now) < breakerEnd(history));
  if (recent.length === 0 && !flapping && !pacing.cooldown && pacing.strategy === "rollout") return undefined;
  return {
    strikes: flapping ? Math.min((history?.strikes ?? 0) + 1, MAX_STRIKES) : 0,
    rolls: [now, ...recent].slice(0, ROLLS),
  };
}
