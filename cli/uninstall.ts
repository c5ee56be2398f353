import { Command } from "commander";
import pMap from "p-map";
import { connect, type LookupFlags, withLookupFlags } from "./lookup/cluster.ts";
import { CONCURRENCY } from "./lookup/lookup.ts";
import { answer, count, finish, note, printTable } from "./lookup/output.ts";
import { type Removal, removeLabels } from "./migrate/uninstall.ts";

async function uninstall(flags: LookupFlags & { dryRun?: boolean }): Promise<number> {
  const { context } = await connect(flags);
  const removals: Removal[] = [];
  for (const kind of await context.kinds.served()) {
    for await (const { items } of context.workloads.pages({ kind, namespace: flags.namespace })) {
      const results = await pMap(
        items,
        (workload) => removeLabels(context, workload, flags.dryRun ?? false),
        {
          concurrency: CONCURRENCY,
        },
      );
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
