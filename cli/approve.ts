import { Command } from "commander";
import { workloadId } from "../shared/workloads/workload.ts";
import { connect, type LookupFlags, namedWorkloads, withLookupFlags } from "./lookup/cluster.ts";
import { approve } from "./lookup/open-gates.ts";
import { answer, finish, print } from "./lookup/output.ts";

async function run(names: string[], flags: LookupFlags): Promise<number> {
  const place = await connect(flags);
  const approved: { namespace: string; workload: string; sources: string[] }[] = [];
  try {
    for (const ref of await namedWorkloads(names, place))
      approved.push({
        namespace: ref.namespace,
        workload: workloadId(ref),
        sources: await approve(place.context, ref),
      });
  } finally {
    answer(flags.output, approved, () => {
      for (const { workload, sources } of approved)
        print(`${workload} is approved to roll for ${sources.join(", ") || "what is pending"}.`);
    });
  }
  return 0;
}

export function command(): Command {
  const base = new Command("approve")
    .description("let the pending roll of a workload with reroll.dev/approval: manual go ahead")
    .argument("<workload...>", "such as deploy/api");
  return withLookupFlags(base, { across: false }).action((names, flags) => finish(() => run(names, flags)));
}
