import { type Command, Option } from "commander";
import { RerollError } from "../shared/errors.ts";
import { hasStatus, unless } from "../shared/kube/api-error.ts";
import { RECORDS } from "../shared/kube/resources.ts";
import { matchesLabels } from "../shared/kube/selector.ts";
import { RECORD_OF } from "../shared/names.ts";
import { indexLabel } from "../shared/record/index-labels.ts";
import { listRecords } from "../shared/record/store.ts";
import { sourceId } from "../shared/sources/source.ts";
import { workloadId } from "../shared/workloads/workload.ts";
import { defineCommand } from "./command.ts";
import { namedSource, namedWorkloads, openLookup, type Place } from "./lookup/cluster.ts";
import { consumersOf } from "./lookup/consumers.ts";
import { onEachCluster } from "./lookup/contexts.ts";
import { type LookupFlags, withLookupFlags } from "./lookup/flags.ts";
import { follow, printNews } from "./lookup/follow.ts";
import type { Lookup } from "./lookup/lookup.ts";
import { answer, finish, note } from "./lookup/output.ts";
import { notesOn, type Status, statusByRecord, statusReport } from "./lookup/status.ts";
import { printStatuses } from "./lookup/status-table.ts";
import { dependencyOn, targetIn } from "./lookup/target.ts";

interface Report {
  notes: string[];
  workloads: (Status & { current?: boolean })[];
}

async function reportOn(names: string[], flags: LookupFlags, place: Place, lookup: Lookup): Promise<Report> {
  const source = namedSource(names);
  if (!source) {
    const subjects = await lookup.list(place.scope, await namedWorkloads(names, place), flags.selector);
    return statusReport(lookup, subjects, names.length > 0);
  }
  if (!place.scope) throw new RerollError("A name needs one namespace: use -n in place of -A.");
  const namespace = place.scope;
  const subjects = await lookup.list(namespace);
  const target = await targetIn(lookup, namespace, source);
  if (target && !target.source)
    throw new RerollError(`There is no ${sourceId(source)} in namespace ${namespace}.`);
  const { key, ...ref } = source;
  const naming = subjects.filter(
    (each) =>
      dependencyOn({ namespace, ref, key }, each) &&
      matchesLabels(flags.selector, each.workload.metadata.labels),
  );
  // Without the source, only the records tell.
  const { workloads } = target
    ? await consumersOf(lookup, subjects, target, flags.selector)
    : await statusReport(lookup, naming, true);
  return { notes: notesOn(lookup, workloads), workloads };
}

/** For a user who may read the records, and not the workloads. */
async function reportFromRecords(names: string[], place: Place, lookup: Lookup): Promise<Report> {
  const source = namedSource(names);
  const ids = source ? [] : (await namedWorkloads(names, place)).map(workloadId);
  const all = await listRecords(place.context.records, {
    namespace: place.scope,
    selector: source ? indexLabel(source) : RECORD_OF,
  });
  const missing = ids.find((id) => !all.some(({ workload }) => workload === id));
  if (missing) throw new RerollError(`You may not read ${missing}, and it has no WorkloadRecord.`);
  const workloads = all
    .filter(({ workload }) => ids.length === 0 || ids.includes(workload))
    .flatMap((each) => statusByRecord(lookup, each));
  return {
    notes: [
      "This is from the WorkloadRecords, as reroll last saw things, since you may not read the workloads.",
    ],
    workloads,
  };
}

async function status(
  names: string[],
  flags: LookupFlags & { check?: boolean; watch?: boolean },
): Promise<number> {
  const { lookup, ...place } = await openLookup(flags);
  const look = (): Promise<Report> =>
    reportOn(names, flags, place, lookup.anew()).catch(async (error: unknown) => {
      const report =
        hasStatus(error, 403) &&
        !flags.selector &&
        (await unless([403], reportFromRecords(names, place, lookup)));
      if (!report) throw error;
      return report;
    });
  const report = await look();
  if (flags.watch) {
    report.notes.forEach(note);
    const watched = { resource: RECORDS, namespace: place.scope };
    await printNews(
      follow(place.context.api, watched, async () => (await look()).workloads),
      flags,
      {
        idOf: ({ namespace, workload }) => `${namespace}/${workload}`,
        lineOf: ({ state, detail }) => `${state} ${detail}`,
        print: (rows, headers) => printStatuses(rows, { ...flags, headers }, place),
      },
    );
  }
  answer(flags.output, report, ({ workloads, notes }) => {
    const source = namedSource(names);
    if (workloads.length > 0) printStatuses(workloads, flags, place);
    else if (source) note(`No workload names ${sourceId(source)}.`);
    else note(`No workload is tracked in ${place.scope ? `namespace ${place.scope}` : "any namespace"}.`);
    notes.forEach(note);
  });
  const others = report.workloads.filter(
    ({ state, current }) => state !== "unproven" && !(current ?? state === "fresh"),
  );
  if (!flags.check || others.length === 0) return 0;
  return others.every(({ state }) => state === "unknown") ? 2 : 1;
}

export function command(): Command {
  const base = defineCommand("status", "show whether each workload's pods have the present values", [
    "reroll status -A",
    "reroll status secret/db --watch",
  ])
    .argument(
      "[object...]",
      "such as deploy/api, or secret/db for its consumers; all tracked workloads unless named",
    )
    .option("--check", "exit with 1 unless all are fresh or unproven")
    .addOption(new Option("-w, --watch", "go on, and print each change").conflicts("check"));
  return withLookupFlags(base, {
    fleet: true,
    formats: ["wide", "name"],
    across: true,
    selects: true,
    table: true,
  }).action((names, flags) => finish(() => onEachCluster(flags, (each) => status(names, each))));
}
