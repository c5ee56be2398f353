import { resolve } from "node:path";
import { type Command, Option } from "commander";
import { httpUrl } from "../infra/parse.ts";
import { RerollError } from "../shared/errors.ts";
import type { AnyEntry } from "../shared/journal/read.ts";
import { KindTable } from "../shared/workloads/kinds.ts";
import { defineCommand } from "./command.ts";
import { option } from "./flags.ts";
import { type LookupFlags, namespaceFlag, withCommonFlags } from "./lookup/flags.ts";
import { count, finish, note } from "./lookup/output.ts";
import {
  changeFilter,
  type Filter,
  passes,
  sourceFilter,
  timeFilter,
  tracesBehind,
  untilFilter,
  workloadFilter,
} from "./replay/filter.ts";
import { HtmlReport } from "./replay/html.ts";
import { InputReader } from "./replay/input.ts";
import { Printer } from "./replay/printer.ts";
import { httpTarget, liveTarget } from "./replay/targets.ts";
import { Timeline } from "./replay/timeline.ts";

interface ReplayFlags extends LookupFlags, Filter {
  verbose?: boolean;
  html?: string;
  live?: boolean;
  to?: URL;
  speed?: number;
}

/** How many triggers are remembered, so that the records of one fan-out replay as one event. */
const MAX_TRIGGERS = 10_000;

async function replay(paths: string[], flags: ReplayFlags): Promise<number> {
  if (flags.speed && !flags.to) throw new RerollError("--speed goes with --to.");
  if (flags.html && paths.some((path) => resolve(path) === resolve(flags.html ?? "")))
    throw new RerollError("--html would overwrite the input.");
  if ((flags.since ?? 0) > (flags.until ?? Number.POSITIVE_INFINITY))
    throw new RerollError("--since is later than --until.");
  const filter = { ...flags, aliases: new Set<string>() };
  const totals = { read: 0, decisions: 0, rolls: 0, differing: 0, old: 0, events: 0, refused: 0 };
  const timeline = new Timeline();
  const html = flags.html ? new HtmlReport(flags.html) : undefined;
  const evaluated: AnyEntry[] = [];
  const target = flags.live
    ? await liveTarget(flags, (record) => evaluated.push(record))
    : flags.to && (await httpTarget(flags.to, flags.speed));
  const reader = new InputReader(paths, new KindTable(flags.kinds));
  const printer = new Printer(flags.output, () => reader.clearProgress());

  const show = (record: AnyEntry, wanted: Filter): void => {
    timeline.remember(record);
    if (!passes({ record }, wanted)) return;
    const entry = timeline.entryFor(record);
    totals.decisions++;
    totals.rolls += Number(entry.action === "roll" && ["written", "dry-run"].includes(entry.write.result));
    totals.old += Number("asRecorded" in record);
    totals.differing += Number(entry.differs !== undefined);
    if (!timeline.isNews(entry) && !flags.verbose && !flags.live) return;
    printer.entry(entry);
    html?.add(entry, record.snapshot);
  };

  const triggers = new Set<string>();
  for await (const input of reader.read()) {
    totals.read++;
    await printer.drained();
    for (const trace of flags.change ? tracesBehind(input, flags.change) : []) filter.aliases.add(trace);
    if ("record" in input && !target) {
      show(input.record, filter);
      continue;
    }
    // Which workload a source's event concerns shows only once it is evaluated.
    if (!passes(input, flags.live ? { ...filter, workload: undefined } : filter)) continue;
    const event =
      "record" in input ? { ...input.record.trigger, cluster: input.record.cluster } : input.event;
    if ("record" in input && event.origin) {
      // An id alone will not do: senders reuse them, for other objects too.
      const trigger = JSON.stringify(event);
      if (triggers.has(trigger)) continue;
      if (triggers.size === MAX_TRIGGERS) triggers.clear();
      triggers.add(trigger);
    }
    totals.events++;
    if (target && !(await target(event))) totals.refused++;
    printer.event(event);
    for (const record of evaluated.splice(0)) show(record, { workload: flags.workload });
  }

  if (totals.read === 0) throw reader.nothingFound();
  if (flags.change && totals.decisions + totals.events === 0)
    throw new RerollError(
      `Nothing here has the trace ${flags.change}, or passes the other filters. reroll history -o wide shows each change's.`,
    );
  if (flags.cluster && totals.decisions + totals.events === 0)
    throw new RerollError(
      `Nothing here is about a cluster named ${flags.cluster}, or passes the other filters.`,
    );
  for (const trace of totals.rolls === 0 ? filter.aliases : [])
    if (!trace.startsWith(flags.change ?? ""))
      note(`The change had a trace before that audit record came. For all of it, use --change ${trace}`);
  html?.write();
  if (html?.withoutSnapshot)
    note(
      `The page has no room for the snapshots of the last ${count(html.withoutSnapshot, "decision")}. Narrow them with --since, -n, --workload or --source.`,
    );
  if (html && totals.decisions === 0)
    note("The page is empty: it shows decisions, from a journal or from --live.");
  const summary = [
    totals.events > 0 && count(totals.events, "event") + (flags.to ? " sent" : ""),
    totals.refused > 0 && `${totals.refused} failed`,
    (totals.decisions > 0 || totals.events === 0) &&
      `${count(totals.decisions, "decision")}, ${count(totals.rolls, "roll")}`,
    totals.decisions > totals.old && !flags.live && `${totals.differing} decided otherwise today`,
    totals.old > 0 && `${totals.old} in format 1, shown as recorded`,
    reader.irrelevant > 0 && `${reader.irrelevant} about other things`,
    reader.skipped > 0 && `${count(reader.skipped, "line")} skipped`,
  ];
  note(`${summary.filter(Boolean).join(", ")}.`);
  if (totals.refused > 0) return 2;
  return totals.differing > 0 ? 1 : 0;
}

function speed(text: string): number {
  const factor = Number(text.replace(/x$/, ""));
  if (factor > 0 && Number.isFinite(factor)) return factor;
  throw new RerollError("Write a factor above 0: 1 is the original pace, and 10 is ten times as fast.");
}

export function command(): Command {
  const base = defineCommand(
    "replay",
    "decide a journal again and show its timeline, or show what raw events become",
    ["reroll replay journal.jsonl --workload deploy/api --since 2h"],
  )
    .argument("<file...>", "journals, CloudEvents or audit logs; - is standard input")
    .option("--cluster <name>", "only this cluster")
    .addOption(namespaceFlag("only this namespace"))
    .addOption(option("--workload <name>", "only this workload, such as deploy/api", workloadFilter))
    .addOption(option("--source <name>", "only what concerns this source, such as secret/db", sourceFilter))
    .addOption(option("--change <trace>", "only the change with this trace ID", changeFilter))
    .addOption(option("--since <time>", "only from this time, or from this long ago", timeFilter))
    .addOption(option("--until <time>", "only up to this time", untilFilter))
    .option("-v, --verbose", "also show decisions that changed nothing")
    .addOption(new Option("-o, --output <format>", "JSON Lines or YAML documents").choices(["json", "yaml"]))
    .option("--html <file>", "also write the timeline as one page")
    .addOption(
      new Option("--live", "evaluate the events against the cluster, without writing").conflicts("to"),
    )
    .addOption(option("--to <url>", "send the events to a function", httpUrl))
    .addOption(option("--speed <factor>", "with --to, keep their pacing; 1 is the original", speed));
  return withCommonFlags(base).action((paths, flags) => finish(() => replay(paths, flags)));
}
