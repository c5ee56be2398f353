import { Command } from "commander";
import { describeKeys } from "../shared/sources/key-changes.ts";
import { type LookupFlags, openLookup, withLookupFlags } from "./lookup/cluster.ts";
import { readManifests } from "./lookup/manifests.ts";
import { answer, type Cell, count, finish, print, printTable, type Style } from "./lookup/output.ts";
import { type Plan, plan, type WorkloadPlan } from "./lookup/plan.ts";

const STYLES: Record<WorkloadPlan["outcome"], Style> = {
  restart: "green",
  reload: "green",
  wait: "yellow",
  break: "red",
  held: "yellow",
  absorbed: "gray",
  stale: "yellow",
};

function printPlan({ sources, workloads, summary }: Plan): void {
  const changes = sources.map((each) => [
    each.namespace,
    each.source,
    each.change === "refused" ? "refused (immutable)" : each.change,
    describeKeys(each),
  ]);
  printTable([["NAMESPACE", "SOURCE", "CHANGE", "KEYS"], ...changes]);
  const rows = workloads.map((each): Cell[] => [
    each.namespace,
    each.workload,
    [STYLES[each.outcome], each.outcome],
    String(each.pods),
    each.detail,
  ]);
  if (rows.length > 0) {
    print();
    printTable([["NAMESPACE", "WORKLOAD", "OUTCOME", "PODS", "DETAIL"], ...rows]);
  }
  const waiting = workloads.filter(({ outcome }) => outcome === "wait").length;
  print();
  const reloading = workloads.filter(({ outcome }) => outcome === "reload").length;
  if (reloading > 0) print(`${count(reloading, "workload")} would reload, with no restart.`);
  if (waiting > 0) print(`${count(waiting, "workload")} would wait, and restart later.`);
  print(
    `${count(summary.restart, "workload")} with ${count(summary.pods, "pod")} would restart, and ${summary.break} would break.`,
  );
}

async function run(
  flags: LookupFlags & { filename: string[]; recursive?: boolean; check?: boolean },
): Promise<number> {
  const { lookup, namespace } = await openLookup(flags);
  const result = await plan(lookup, await readManifests(flags.filename, flags.recursive ?? false, namespace));
  answer(flags.output, result, printPlan);
  return flags.check && result.summary.break > 0 ? 1 : 0;
}

export function command(): Command {
  const base = new Command("plan")
    .description("show what applying ConfigMaps and Secrets would restart or break")
    .requiredOption("-f, --filename <path...>", "manifests: files, folders, or - for standard input")
    .option("-R, --recursive", "also read the folders within a folder")
    .option("--check", "exit with 1 if a workload would break");
  return withLookupFlags(base, { across: false }).action((flags) => finish(() => run(flags)));
}
