import type { StringMap } from "../kube/metadata.ts";
import { packCauses } from "../state/causes.ts";
import { type Flight, formatFlight, NO_CAUSES } from "../labels/pacing.ts";
import { IN_FLIGHT } from "../names.ts";
import { wholeSecond } from "../time.ts";
import { type Comparison, causesOf, sourcesOf } from "./compare.ts";
import type { FollowThrough } from "./follow-through.ts";
import type { DependencyState } from "./snapshot.ts";

export function flightLabel(flight: Flight | undefined): StringMap {
  return flight ? { [IN_FLIGHT]: formatFlight(flight) } : {};
}

/** Whether a roll now would take a slot. One that restarts nothing, or nothing that works, takes none. */
export function takesSlot({ pacing, flight, workload }: Comparison): boolean {
  if (flight || !pacing) return flight !== undefined;
  const restarts = pacing.desired > 0 && (!workload.blocker || pacing.strategy === "evict");
  return restarts && pacing.available >= pacing.desired;
}

/** The flight that begins with a roll or an absorb now. It takes over from one that has not ended. */
export function takeOff(state: Comparison, owed: DependencyState[]): Flight {
  const { flight, now } = state;
  const paced = [...causesOf(state, flight), ...owed].filter((dependency) => dependency.maxInFlight);
  return {
    state: flight && flight.state !== "first" ? "retry" : "first",
    at: now,
    causes: paced.length > 0 ? packCauses([...new Set(sourcesOf(paced))]) : NO_CAUSES,
  };
}

/** Whether the progress deadline has passed. Each new pod is progress, as far as the evidence shows any. */
export function isOverdue({ flight, pacing, now, evidence }: Comparison): boolean {
  if (!flight || !pacing || flight.state === "failed") return false;
  const created = (evidence.pods ?? []).filter((pod) => pod.current).map((pod) => pod.createdAt);
  return now >= Math.max(wholeSecond(flight.at), ...created) + pacing.progressDeadline;
}

/**
 * The flight as it stands now: ended by health, failed, or still going. Undoing the roll or scaling to
 * zero is what people do about a bad value, so neither counts as health.
 */
export function flightNow(state: Comparison, verdict?: FollowThrough["verdict"]): Flight | undefined {
  const { flight, pacing, rolling, workload } = state;
  if (!flight || !pacing) return undefined;
  const undone = verdict === "Reverted" || (rolling?.after === "revert" && verdict !== "Completed");
  const through =
    rolling?.after === "evict" || rolling?.after === "restart"
      ? verdict === "Completed" && pacing.available >= pacing.desired
      : !workload.rolloutUnderWay;
  if (through && !undone && (pacing.desired > 0 || flight.state !== "failed")) return undefined;
  if (flight.state !== "failed" && !undone && !isOverdue(state)) return flight;
  return causesOf(state, flight).some((each) => each.maxInFlight)
    ? { ...flight, state: "failed" }
    : undefined;
}
