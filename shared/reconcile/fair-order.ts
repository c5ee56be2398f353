import { stateOf } from "../state/decode.ts";
import { needsFix } from "../state/state.ts";
import type { Workload } from "../workloads/workload.ts";

/**
 * The order in which waiting workloads are offered a slot. Namespaces with fewer rolls in flight go first.
 * Of equal ones, one with a failed workload does, and the rest take turns, from the one after `servedLast`. Within a
 * namespace a failed workload goes first, and then the one that has waited longest.
 */
export function fairOrder(workloads: Workload[], inFlight: string[], servedLast: string): Workload[] {
  const since = ({ metadata }: Workload): number => {
    const state = stateOf(metadata);
    return state.slot.phase === "None" && !needsFix(state) ? (state.change.pending?.since ?? 1) : 0;
  };
  const load = new Map<string, number>();
  const take = (namespace: string): number => {
    const count = load.get(namespace) ?? 0;
    load.set(namespace, count + 1);
    return count;
  };
  inFlight.forEach(take);
  const turn = ({ namespace }: Workload): string => (namespace > servedLast ? "0" : "1") + namespace;
  return workloads
    .map((workload) => ({ workload, since: since(workload) }))
    .sort((a, b) => a.since - b.since)
    .map(({ workload, since }) => ({
      workload,
      rank: take(workload.namespace),
      turn: Math.sign(since) + turn(workload),
    }))
    .sort((a, b) => a.rank - b.rank || (a.turn < b.turn ? -1 : 1))
    .map(({ workload }) => workload);
}
