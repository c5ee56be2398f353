import { fingerprint } from "../digest/fingerprint.ts";
import { formatRolling, packCauses } from "../labels/markers.ts";
import { CAUSE, CONFIG_HASH, HELD, PENDING, ROLLED_AT, ROLLING } from "../names.ts";
import { canAbsorb } from "./absorb.ts";
import { type Comparison, causesOf, configHash, indexLabels, keptRolling, sourcesOf } from "./compare.ts";
import { type Decision, type Inspection, inspect, type RollReason } from "./decision.ts";
import { pendingLabel, settledAt } from "./settle.ts";
import type { DependencyState } from "./snapshot.ts";

const SHORTEST_POLL = 100;

/** New pods could not start. No baseline moves, and a roll that is owed meanwhile is marked pending. */
export function hold(state: Comparison, missing: string[], owed: DependencyState[]): Decision {
  const pending = owed.length > 0 || causesOf(state, state.pending).length > 0;
  const labels = {
    ...indexLabels(state, { unmoved: state.tracked }),
    ...keptRolling(state),
    ...(pending && { [PENDING]: pendingLabel(state, owed, true) }),
    [HELD]: fingerprint(missing, 10),
  };
  return { action: "hold", reason: "Missing", sources: missing, labels };
}

/** Without `until`, the roll is left to a later event or sweep. */
export function wait(state: Comparison, owed: DependencyState[], until: number | null): Decision {
  const labels = {
    ...indexLabels(state, { unmoved: owed }),
    ...keptRolling(state),
    [PENDING]: pendingLabel(state, owed, false),
  };
  return {
    action: "wait",
    reason: until === null ? "Deferred" : "Settling",
    until,
    sources: sourcesOf(owed),
    labels,
  };
}

/** A roll is owed: hold it, let the rollout under way carry it, wait for quiet, or do it. */
export function payRoll(
  state: Comparison,
  reason: RollReason,
  owed: DependencyState[],
): Decision | Inspection {
  const { now, workload, evidence } = state;
  if (state.missingUntracked.length > 0) return hold(state, state.missingUntracked, owed);
  if (state.deferred) return wait(state, owed, null);

  const sources = sourcesOf(owed);
  const labelsAfter = (after: "roll" | "absorb"): Decision["labels"] => ({
    ...indexLabels(state),
    [ROLLING]: formatRolling({ after, at: now, template: workload.template, causes: packCauses(sources) }),
  });

  let podsExpected = false;
  if (workload.rolloutUnderWay && !state.forced) {
    if (evidence.pods === undefined) return inspect("pods");
    if (canAbsorb(state, owed, evidence.pods ?? [])) {
      return { action: "record", reason: "Absorbed", sources, labels: labelsAfter("absorb") };
    }
    podsExpected = !workload.blocker && evidence.pods?.every((pod) => !pod.current) === true;
  }

  const until = settledAt(state, [...owed, ...causesOf(state, state.pending)]);
  if (now < until && !state.forced) {
    // The moment to absorb lies between the new pods' creation and their start, and can be short.
    const poll = now + Math.max(SHORTEST_POLL, state.settle / 10);
    return wait(state, owed, podsExpected ? Math.min(until, poll) : until);
  }

  const annotations = {
    [CONFIG_HASH]: configHash(state),
    [CAUSE]: sources.join(", ") || "reroll sync --force",
    [ROLLED_AT]: new Date(now).toISOString(),
  };
  return { action: "roll", reason, sources, labels: labelsAfter("roll"), annotations };
}
