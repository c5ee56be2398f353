import { Command } from "commander";
import { type LookupFlags, namedWorkloads, openLookup, withLookupFlags } from "./lookup/cluster.ts";
import { answer, type Cell, finish, note, printTable } from "./lookup/output.ts";
import { type State, statusReport } from "./lookup/status.ts";

export function stateCell({ state, estimate }: { state: State; estimate: boolean }): Cell {
  if (state === "fresh") return ["green", estimate ? "fresh (estimate)" : state];
  return [["held", "failed", "reverted", "stale"].includes(state) ? "red" : "yellow", state];
}

async function status(names: string[], flags: LookupFlags & { check?: boolean }): Promise<number> {
  const { lookup, ...place } = await openLookup(flags);
  const subjects = await lookup.list(place.scope, await namedWorkloads(names, place));
  const report = await statusReport(lookup, subjects, names.length > 0);
  answer(flags.output, report, ({ workloads, notes }) => {
    const rows = workloads.map((each) => [
      each.namespace,
      each.workload,
      stateCell(each),
      each.reason ? `${each.detail} (${each.reason})` : each.detail,
    ]);
    const table = [["NAMESPACE", "WORKLOAD", "STATE", "DETAIL"], ...rows].map((row) =>
      row.slice(place.scope ? 1 : 0),
    );
    if (rows.length > 0) printTable(table);
    else note(`No workload is tracked in ${place.scope ? `namespace ${place.scope}` : "any namespace"}.`);
    notes.forEach(note);
  });
  const states = report.workloads.map(({ state }) => state);
  if (!flags.check) return 0;
  if (states.some((state) => state !== "fresh" && state !== "unknown")) return 1;
  return states.includes("unknown") ? 2 : 0;
}

export function command(): Command {
  const base = new Command("status")
    .description("show whether each workload's pods have the present values")
    .argument("[workload...]", "such as deploy/api; all tracked ones unless named")
    .option("--check", "exit with 1 unless all are fresh");
  return withLookupFlags(base).action((names, flags) => finish(() => status(names, flags)));
}
