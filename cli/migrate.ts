import { Command } from "commander";
import { describeError, RerollError } from "../shared/errors.ts";
import { type LookupFlags, openLookup, withLookupFlags } from "./lookup/cluster.ts";
import { answer, count, finish, print, printTable } from "./lookup/output.ts";
import { findLeftovers, type Leftover } from "./migrate/leftovers.ts";
import { type Outlook, outlooks } from "./migrate/report.ts";

type Result = Omit<Leftover, "mend"> & { fixed: boolean; error?: string };

async function mendAll(leftovers: Leftover[], fix: boolean): Promise<Result[]> {
  const results: Result[] = [];
  for (const { mend, ...leftover } of leftovers) {
    try {
      const owned = results.some(
        ({ kind, namespace, error }) =>
          kind === "owner-reference" && namespace === leftover.namespace && error,
      );
      if (leftover.kind === "finalizer" && owned)
        throw new RerollError("It stays until the owner references are gone.");
      if (fix) await mend();
      results.push({ ...leftover, fixed: fix });
    } catch (error) {
      results.push({ ...leftover, fixed: false, error: describeError(error) });
    }
  }
  return results;
}

function printReport({ workloads, leftovers }: { workloads: Outlook[]; leftovers: Result[] }): void {
  for (const { namespace, workload, tools, detail, differences, warnings } of workloads) {
    print(["bold", `${namespace}/${workload}`], ["gray", ` (${tools.join(", ")}) `], detail);
    for (const line of differences) print(["yellow", "  differs: "], line);
    for (const line of warnings) print(["red", "  warning: "], line);
  }
  if (leftovers.length > 0) {
    print();
    const rows = leftovers.map(({ namespace, object, kind, detail, fixed, error }) => [
      namespace,
      object,
      kind,
      fixed ? "yes" : "no",
      error ?? detail,
    ]);
    printTable([["NAMESPACE", "OBJECT", "LEFTOVER", "FIXED", "DETAIL"], ...rows]);
  }
  const open = leftovers.filter(({ fixed }) => !fixed).length;
  print();
  print(
    `${count(workloads.length, "annotated workload")}, and ${count(open, "leftover")}${open > 0 ? " that --fix would mend" : ""}.`,
  );
}

async function migrate(flags: LookupFlags & { fix?: boolean }): Promise<number> {
  const { lookup, context } = await openLookup(flags);
  const subjects = await lookup.list(flags.namespace);
  const workloads = await outlooks(lookup, subjects, flags.namespace);
  const found = await findLeftovers(
    context,
    subjects.map(({ workload }) => workload),
  );
  const leftovers = await mendAll(found, flags.fix ?? false);
  answer(flags.output, { workloads, leftovers }, printReport);
  return leftovers.some(({ error }) => error) ? 2 : 0;
}

export function command(): Command {
  const base = new Command("migrate")
    .description(
      "report what reroll makes of Reloader's and Wave's annotations, in every namespace unless -n names one",
    )
    .option("--fix", "mend what they left behind; stop them first");
  return withLookupFlags(base).action((flags) => finish(() => migrate(flags)));
}
