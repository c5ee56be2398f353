import { stateOf } from "../state/decode.ts";
import type { Workload } from "../workloads/workload.ts";

/**
 * The order in which waiting workloads are offered a slot. Namespaces with fewer rolls in flight go first,
 * and equal ones take turns, from the one after `servedLast`. Within a namespace a broken workload goes
 * first, and then the one that has waited longest.
 */
export function fairOrder(workloads: Workload[], inFlight: string[], servedLast: string): Workload[] {
  const since = ({ metadata }: Workload): number => {
    const { slot, change } = stateOf(metadata);
    return slot.phase === "None" ? (change.pending?.since ?? 0) : 0;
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
    .map(({ workload }) => ({ workload, rank: take(workload.namespace), turn: turn(workload) }))
    .sort((a, b) => a.rank - b.rank || (a.turn < b.turn ? -1 : 1))
    .map(({ workload }) => workload);
}
