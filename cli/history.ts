import type { Command } from "commander";
import { RerollError } from "../shared/errors.ts";
import { unless } from "../shared/kube/api-error.ts";
import { memoryOf } from "../shared/migration/memory.ts";
import { sourceId } from "../shared/sources/source.ts";
import { isoSecond } from "../shared/time.ts";
import { workloadId } from "../shared/workloads/workload.ts";
import { defineCommand } from "./command.ts";
import { listChanges, printChanges } from "./lookup/changes.ts";
import { connect, namedSource, namedWorkloads, openLookup } from "./lookup/cluster.ts";
import { onEachCluster } from "./lookup/contexts.ts";
import { type LookupFlags, withLookupFlags } from "./lookup/flags.ts";
import { answer, finish, note, printListing } from "./lookup/output.ts";
import { oneSource, recordNamed } from "./lookup/requests.ts";
import { printRevisions, revisionValues } from "./lookup/revisions.ts";
import { notesOn } from "./lookup/status.ts";

async function ofSources(words: string[], flags: LookupFlags): Promise<number> {
  const sources = words.length > 0 ? [sourceId(oneSource(words))] : [];
  const { context, scope } = await connect(flags);
  answer(flags.output, await listChanges(context.api, scope, sources, true), (rows) => {
    if (rows.length > 0) printChanges(rows, flags, scope);
    else
      note(
        `No change${sources.map((each) => ` of ${each}`)} is recorded in ${scope ? `namespace ${scope}` : "any namespace"}.`,
      );
  });
  return 0;
}

async function history(words: string[], flags: LookupFlags): Promise<number> {
  if (words.length === 0 || namedSource(words)) return ofSources(words, flags);
  const { lookup, ...place } = await openLookup(flags);
  const [ref, ...more] = await namedWorkloads(words, place);
  if (!ref || more.length > 0) throw new RerollError("Name one workload, such as deployment/NAME.");
  const subject = await unless([403], lookup.get(ref));
  const { record } = subject ?? (await recordNamed(lookup.context, ref));
  const memory = subject?.memory ?? memoryOf(record);
  const rolls = (memory?.status.rolls ?? []).map((roll) => ({
    ...roll,
    at: isoSecond(roll.at),
    changedAt: roll.changedAt && isoSecond(roll.changedAt),
  }));
  const revisions = subject && (await revisionValues(lookup, subject));
  answer(flags.output, { namespace: ref.namespace, workload: workloadId(ref), rolls, revisions }, () => {
    const wide = flags.output === "wide";
    const rows = rolls.flatMap(({ at, reason, reload, outcome, changes, changedAt, approvedBy }) =>
      (changes.length > 0 ? changes : [undefined]).map((change) =>
        [
          at,
          reload ? `${reason} (reload)` : reason,
          change?.source,
          change?.keys,
          ...(wide ? [changedAt] : []),
          change?.actor ?? change?.manager,
          approvedBy,
          outcome,
          ...(wide ? [change?.trace] : []),
        ].map((text) => text || "-"),
      ),
    );
    const header = [
      "WHEN",
      "REASON",
      "SOURCE",
      "KEYS",
      ...(wide ? ["OWED SINCE"] : []),
      "CHANGED BY",
      "APPROVED BY",
      "OUTCOME",
      ...(wide ? ["TRACE"] : []),
    ];
    if (rows.length > 0) printListing(flags, [header, ...rows]);
    else
      note(
        record
          ? `${workloadId(ref)} has not rolled yet.`
          : `${workloadId(ref)} has no WorkloadRecord that you can read.`,
      );
    printRevisions(revisions);
    if (record && lookup.noKey) notesOn(lookup, [{ fromRecord: true }]).forEach(note);
  });
  return 0;
}

export function command(): Command {
  const base = defineCommand("history", "show the last changes of sources, or a workload's last ten rolls", [
    "reroll history deploy/api",
    "reroll history secret/db",
    "reroll history -A",
  ]).argument("[object...]", "such as deploy/api or secret/db; all sources unless named");
  return withLookupFlags(base, { fleet: true, formats: ["wide"], across: true, table: true }).action(
    (words, flags) => finish(() => onEachCluster(flags, (each) => history(words, each))),
  );
}
