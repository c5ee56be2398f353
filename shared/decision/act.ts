import { formatRolling, packCauses, type Rolling } from "../state/causes.ts";
import { formatHistory } from "../labels/pacing.ts";
import { CAUSE, CONFIG_HASH, HISTORY, ROLLED_AT, ROLLING } from "../names.ts";
import type { Strategy } from "../pacing/settings.ts";
import { canAbsorb, carriedWhileWaiting } from "./absorb.ts";
import { historyAfterRoll } from "./breaker.ts";
import { type Comparison, causesOf, configHash, contentOf, indexLabels, kept, sourcesOf } from "./compare.ts";
import { type Decision, type Inspection, inspect, isInspection, type RollReason } from "./decision.ts";
import { hold, wait, waitAt } from "./defer.ts";
import { flightLabel, takeOff, takesSlot } from "./flight.ts";
import { restartTime } from "./follow-through.ts";
import { closedGate, poolsOf } from "./gates.ts";
import { settledAt } from "./settle.ts";
import type { DependencyState } from "./snapshot.ts";

const SHORTEST_POLL = 100;
const MARKERS: Record<Strategy, Rolling["after"]> = {
  rollout: "roll",
  evict: "evict",
  restart: "restart",
  "run-job": "job",
};

function labelsAfter(
  state: Comparison,
  after: Rolling["after"],
  owed: DependencyState[],
): Decision["labels"] {
  const causes = packCauses(sourcesOf(owed));
  return {
    ...indexLabels(state),
    ...(after === "absorb" && kept(state, HISTORY)),
    ...flightLabel(state.flight && takeOff(state, owed)),
    [ROLLING]: formatRolling({ after, at: state.now, template: state.workload.template, causes }),
  };
}

/** Lets pods that have the new values, or are about to get them, stand in for the roll. */
function absorb(state: Comparison, owed: DependencyState[]): Decision | Inspection | undefined {
  const { evidence, workload, pacing } = state;
  // No rollout replaces these pods, whereas evictions will.
  if (workload.blocker && pacing?.strategy === "evict") return undefined;
  if (evidence.pods === undefined) return inspect("pods");
  const pods = evidence.pods ?? [];
  if (!(workload.rolloutUnderWay && canAbsorb(state, owed, pods)) && !carriedWhileWaiting(state, owed, pods))
    return undefined;
  const labels = labelsAfter(state, "absorb", owed);
  return { action: "record", reason: "Absorbed", sources: sourcesOf(owed), labels };
}

function roll(state: Comparison, reason: RollReason, owed: DependencyState[]): Decision {
  const { now, pacing, forced } = state;
  const sources = sourcesOf(owed);
  const strategy = pacing?.strategy ?? "rollout";
  const history = pacing && historyAfterRoll(state, pacing);
  const pools = pacing && !forced && takesSlot(state) ? poolsOf(state, pacing, owed) : [];
  const { [ROLLING]: marker, ...rest } = labelsAfter(state, MARKERS[strategy], owed);
  const { olderPods, blocker } = state.workload;
  const noPods =
    strategy === "rollout" &&
    pacing?.desired === 0 &&
    pacing.existing === 0 &&
    !olderPods &&
    !blocker &&
    !state.flight;
  const labels = {
    ...rest,
    ...(marker && !noPods && { [ROLLING]: marker }),
    ...(pools.length > 0 && flightLabel(takeOff(state, owed))),
    ...(history && { [HISTORY]: formatHistory(history) }),
  };
  const annotations = {
    [CONFIG_HASH]: configHash(state),
    [CAUSE]: sources.join(", ") || "reroll sync --force",
    [ROLLED_AT]: new Date(now).toISOString(),
  };
  return {
    action: "roll",
    reason,
    sources,
    labels,
    annotations: strategy === "rollout" ? annotations : {},
    ...(strategy === "restart" && { restartAt: restartTime(now) }),
    ...(pools.length > 0 && { pools }),
  };
}

function settle(state: Comparison, owed: DependencyState[], until: number): Decision {
  const { now, workload, evidence } = state;
  // The moment to absorb lies between the new pods' creation and their start, and can be short.
  const podsExpected =
    workload.rolloutUnderWay && !workload.blocker && evidence.pods?.every((pod) => !pod.current);
  const poll = now + Math.max(SHORTEST_POLL, state.settle / 10);
  return wait(state, owed, podsExpected ? Math.min(until, poll) : until);
}

/** A roll is owed: hold it, let a rollout carry it, wait for quiet or at a gate, or do it. */
export function payRoll(
  state: Comparison,
  reason: RollReason,
  owed: DependencyState[],
): Decision | Inspection {
  const { now, workload, pacing, waiting } = state;
  if (state.missingUntracked.length > 0) return hold(state, state.missingUntracked, owed);
  if (state.deferred) return wait(state, owed, null);
  if (state.forced) return roll(state, reason, owed);

  const released = workload.rolloutUnderWay || (waiting && waiting.template !== workload.template);
  const carried = released ? absorb(state, owed) : undefined;
  if (carried) return carried;

  // Content that is noted at a gate has settled before.
  const settled =
    waiting?.content === contentOf(owed)
      ? now
      : settledAt(state, [...owed, ...causesOf(state, state.pending)]);
  const gate = pacing && (waiting || now >= settled) ? closedGate(state, pacing, owed) : undefined;
  if (gate) return isInspection(gate) ? gate : waitAt(state, owed, gate, settled);
  if (now < settled) return settle(state, owed, settled);
  // During a long wait, every pod may have been replaced with no release.
  return (waiting && absorb(state, owed)) || roll(state, reason, owed);
}
