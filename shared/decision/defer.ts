import { fingerprint } from "../fingerprint.ts";
import { formatWaiting } from "../labels/pacing.ts";
import { APPROVED, HELD, HISTORY, PENDING, ROLLING, WAITING } from "../names.ts";
import { type Comparison, causesOf, contentOf, indexLabels, kept, sourcesOf } from "./compare.ts";
import type { Decision } from "./decision.ts";
import { flightLabel, flightNow } from "./flight.ts";
import type { Closed } from "./gates.ts";
import { pendingLabel } from "./settle.ts";
import type { DependencyState } from "./snapshot.ts";

/** An earlier roll is left to go on, and gives up its slot when it is done. */
function meanwhile(state: Comparison, unmoved: DependencyState[]): Decision["labels"] {
  return {
    ...indexLabels(state, { unmoved }),
    ...(state.rolling && kept(state, ROLLING)),
    ...kept(state, HISTORY, APPROVED),
    ...flightLabel(flightNow(state)),
  };
}

/** New pods could not start. No baseline moves, and a roll that is owed meanwhile is marked pending. */
export function hold(state: Comparison, missing: string[], owed: DependencyState[]): Decision {
  const pending = owed.length > 0 || causesOf(state, state.pending).length > 0;
  const labels = {
    ...meanwhile(state, state.tracked),
    ...(pending && { [PENDING]: pendingLabel(state, owed, true) }),
    [HELD]: fingerprint(missing, 10),
  };
  return { action: "hold", reason: "Missing", sources: missing, labels };
}

/** Without `until`, the roll is left to a later event or sweep. */
export function wait(state: Comparison, owed: DependencyState[], until: number | null): Decision {
  const labels = { ...meanwhile(state, owed), [PENDING]: pendingLabel(state, owed, false) };
  const reason = until === null ? "Deferred" : "Settling";
  return { action: "wait", reason, until, sources: sourcesOf(owed), labels };
}

/**
 * Waits at a gate. New content is noted once it has settled at `settledAt`, and not at all under the
 * circuit breaker, so that a flapping source causes no writes.
 */
export function waitAt(
  state: Comparison,
  owed: DependencyState[],
  gate: Closed,
  settledAt: number,
): Decision {
  const { now, waiting, workload } = state;
  const { reason, on, other = null } = gate;
  const until = Number.isFinite(gate.until) ? (gate.until ?? null) : null;
  const content = contentOf(owed);
  const stays =
    waiting?.content === content || now < settledAt || (reason === "Flapping" && waiting?.reason === reason);
  const found = waiting && stays ? waiting : { content, template: workload.template, at: now };
  const labels = {
    ...meanwhile(state, owed),
    [PENDING]: pendingLabel(state, owed, true),
    [WAITING]: formatWaiting({ ...found, reason, until, other }),
  };
  const recheckAt = now < settledAt && reason !== "Flapping" ? { recheckAt: settledAt } : {};
  return { action: "wait", reason, until, ...(on && { on }), ...recheckAt, sources: sourcesOf(owed), labels };
}
