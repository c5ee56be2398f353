import { parsePending } from "../state/causes.ts";
import { IN_FLIGHT, PENDING } from "../names.ts";
import type { Workload } from "../workloads/workload.ts";

/**
 * The order in which waiting workloads are offered a slot. Namespaces with fewer rolls in flight go first,
 * and equal ones take turns, from the one after `servedLast`. Within a namespace a broken workload goes
 * first, and then the one that has waited longest.
 */
export function fairOrder(workloads: Workload[], inFlight: string[], servedLast: string): Workload[] {
  const since = ({ metadata: { labels } }: Workload): number =>
    IN_FLIGHT in labels ? 0 : (parsePending(labels[PENDING])?.since ?? 0);
  const load = new Map<string, number>();
  const take = (namespace: string): number => {
    const count = load.get(namespace) ?? 0;
    load.set(namespace, count + 1);
    return count;
  };
  inFlight.forEach(take);
  const turn = ({ namespace }: Workload): string => (namespace > servedLast ? "0" : "1") + namespace;
  return workloads
    .toSorted((a, b) => since(a) - since(b))
    .map((workload) => ({ workload, rank: take(workload.namespace), turn: turn(workload) }))
    .sort((a, b) => a.rank - b.rank || (a.turn < b.turn ? -1 : 1))
    .map(({ workload }) => workload);
}
