import { Command } from "commander";
import { RerollError } from "../shared/errors.ts";
import { isoSecond } from "../shared/time.ts";
import { workloadId } from "../shared/workloads/workload.ts";
import { type LookupFlags, namedWorkloads, openLookup, withLookupFlags } from "./lookup/cluster.ts";
import { answer, finish, note, printTable } from "./lookup/output.ts";
import { printRevisions, revisionValues } from "./lookup/revisions.ts";

async function history(words: string[], flags: LookupFlags): Promise<number> {
  const { lookup, ...place } = await openLookup(flags);
  const [ref, ...more] = await namedWorkloads(words, place);
  if (!ref || more.length > 0) throw new RerollError("Name one workload, such as deployment/NAME.");
  const subject = await lookup.get(ref);
  const record = await lookup.reads.record(subject.workload);
  const rolls = (record?.status?.rolls ?? []).map((roll) => ({ ...roll, at: isoSecond(roll.at) }));
  const revisions = await revisionValues(lookup, subject);
  answer(flags.output, { namespace: ref.namespace, workload: workloadId(ref), rolls, revisions }, () => {
    const rows = rolls.flatMap(({ at, reason, reload, outcome = "", changes }) =>
      (changes.length > 0 ? changes : [undefined]).map((change) => [
        at,
        reload ? `${reason} (reload)` : reason,
        change?.source ?? "",
        change?.keys ?? "",
        change?.actor ?? change?.manager ?? "",
        outcome,
      ]),
    );
    if (rows.length > 0) printTable([["WHEN", "REASON", "SOURCE", "KEYS", "CHANGED BY", "OUTCOME"], ...rows]);
    else
      note(
        record
          ? `${workloadId(ref)} has not rolled yet.`
          : `${workloadId(ref)} has no WorkloadRecord that you can read.`,
      );
    printRevisions(revisions);
  });
  return 0;
}

export function command(): Command {
  const base = new Command("history")
    .description("show a workload's last ten rolls, and which revision has which values")
    .argument("<workload...>", "such as deploy/api");
  return withLookupFlags(base, { across: false }).action((words, flags) =>
    finish(() => history(words, flags)),
  );
}
