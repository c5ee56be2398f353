import { Command } from "commander";
import pMap from "p-map";
import { CONCURRENCY } from "./lookup/lookup.ts";
import { type Removal, removeLabels } from "./migrate/uninstall.ts";
import { createWorkloadStore } from "../shared/reconcile/apply.ts";
import { connect, type LookupFlags, withLookupFlags } from "./lookup/cluster.ts";
import { answer, count, finish, note, printTable } from "./lookup/output.ts";

async function uninstall(flags: LookupFlags & { dryRun?: boolean }): Promise<number> {
  const { api, log, kinds } = (await connect(flags)).context;
  const store = createWorkloadStore(api, log);
  const removals: Removal[] = [];
  for (const kind of await kinds.served()) {
    for await (const page of store.pages(kind, flags.namespace)) {
      const results = await pMap(page, (workload) => removeLabels(store, workload, flags.dryRun ?? false), {
        concurrency: CONCURRENCY,
      });
      removals.push(...results.filter((each) => each !== undefined));
    }
  }
  answer(flags.output, removals, () => {
    const rows = removals.map((each) => [
      each.namespace,
      each.workload,
      `${each.result} ${count(each.labels.length, "label")}`,
      each.detail,
    ]);
    if (rows.length === 0) return note("No workload has reroll's labels.");
    printTable([["NAMESPACE", "WORKLOAD", "RESULT", "DETAIL"], ...rows]);
    note("A reroll that is still running puts its labels back.");
  });
  return removals.some(({ result }) => result === "kept") ? 1 : 0;
}

export function command(): Command {
  const base = new Command("uninstall")
    .description("remove reroll's labels and restart nothing, in every namespace unless -n names one")
    .option("--dry-run", "show what would be removed, and write nothing");
  return withLookupFlags(base).action((flags) => finish(() => uninstall(flags)));
}
