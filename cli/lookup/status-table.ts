import { groupOf } from "../../shared/kube/resources.ts";
import type { Place } from "./cluster.ts";
import type { LookupFlags } from "./flags.ts";
import { type Cell, printListing } from "./output.ts";
import type { Status } from "./status.ts";

export function stateCell({ state, estimate }: Pick<Status, "state" | "estimate">): Cell {
  if (state === "fresh") return ["green", estimate ? "fresh (estimate)" : state];
  if (state === "unproven") return state;
  return [["held", "failed", "reverted", "stale"].includes(state) ? "red" : "yellow", state];
}

/** For `-o name`: with their groups, so that kubectl cannot take a Knative Service for a plain one. */
export function printNames(workloads: { workload: string }[], { context }: Place): void {
  for (const { workload } of workloads) {
    const named = context.kinds.parseName(workload);
    const kind = named && [named.kind.kind.toLowerCase(), groupOf(named.kind)].filter(Boolean).join(".");
    console.log(named ? `${kind}/${named.name}` : workload);
  }
}

export function printStatuses(statuses: Status[], flags: LookupFlags, place: Place): void {
  if (flags.output === "name") {
    printNames(statuses, place);
    return;
  }
  const wide = flags.output === "wide";
  const rows = statuses.map((each) => [
    each.namespace,
    each.workload,
    stateCell(each),
    ...(wide ? [each.since ?? "<none>", each.lastRoll ?? "<none>", each.sources.join(",") || "<none>"] : []),
    each.reason ? `${each.detail} (${each.reason})` : each.detail,
  ]);
  const header = [
    "NAMESPACE",
    "WORKLOAD",
    "STATE",
    ...(wide ? ["SINCE", "LAST ROLL", "SOURCES"] : []),
    "DETAIL",
  ];
  printListing(
    flags,
    [header, ...rows].map((row) => row.slice(place.scope ? 1 : 0)),
  );
}
