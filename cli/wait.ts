import type { Command } from "commander";
import * as parse from "../infra/parse.ts";
import { RerollError } from "../shared/errors.ts";
import { RECORDS } from "../shared/kube/resources.ts";
import { parseSelector } from "../shared/policy/annotations.ts";
import { isoSecond, MINUTE } from "../shared/time.ts";
import { defineCommand } from "./command.ts";
import { option } from "./flags.ts";
import { joinNames, openLookup, type Place } from "./lookup/cluster.ts";
import { onEachCluster } from "./lookup/contexts.ts";
import { type Delivery, deliveryOf, nameOf } from "./lookup/delivery.ts";
import { type LookupFlags, withLookupFlags } from "./lookup/flags.ts";
import { follow } from "./lookup/follow.ts";
import { answer, count, finish, gatherer, note, print } from "./lookup/output.ts";
import { printStatuses } from "./lookup/status-table.ts";
import { timeFilter } from "./replay/filter.ts";
import { widthOf } from "./terminal.ts";

type Flags = LookupFlags & { timeout: number; changedSince?: number };

function show(
  { done, unchanged, failed, workloads }: Delivery,
  names: string,
  flags: Flags,
  place: Place,
): void {
  const byName = (all: Delivery["workloads"]): Delivery["workloads"] => [
    ...new Map(all.map((each) => [`${each.namespace}/${each.workload}`, each])).values(),
  ];
  const [all, others] = [byName(workloads), byName(workloads.filter(({ current }) => !current))];
  const since = isoSecond(flags.changedSince ?? 0);
  const words = {
    same: `shows no new value since ${since}`,
    unknown: `has been written since ${since}, but nothing shows a new value. No consumer's last change proves one, and the API server has forgotten its earlier versions, or you may not list its kind`,
    missing: "has been deleted",
  };
  for (const { namespace, source, why } of unchanged)
    note(`${source}${namespace && ` in namespace ${namespace}`} ${words[why]}.`);
  for (const { namespace, source, why } of failed)
    note(`The change of ${source} in namespace ${namespace} is halted, since ${why}.`);
  if (others.length > 0) {
    note(`${others.length} of ${count(all.length, "consumer")} may not have the present value of ${names}.`);
    printStatuses(others, flags, place);
  } else if (done && flags.output !== "name")
    print(
      all.length > 0
        ? `Every consumer has the present value of ${names} (${count(all.length, "workload")}).`
        : `No workload or pod ${flags.selector ? "that matches the selector " : ""}names ${names}.`,
    );
}

/** One line that is written over, where standard error is a terminal. With no `delivery`, it is wiped. */
function showProgress(delivery?: Delivery): void {
  const { stderr } = process;
  if (!stderr.isTTY || gatherer.getStore()) return;
  const { workloads = [], unchanged = [] } = delivery ?? {};
  const others = workloads.filter(({ current }) => !current);
  const states = others.map(({ state, reason }) => (reason === "Halted" ? "halted" : state));
  const counts = [...new Set(states)].map(
    (state) => `${states.filter((each) => each === state).length} ${state}`,
  );
  const line =
    unchanged.length > 0
      ? "Waiting for a new value"
      : `${workloads.length - others.length}/${workloads.length} have the present value: ${counts.join(", ")}`;
  stderr.cursorTo(0);
  stderr.write(delivery ? line.slice(0, widthOf(stderr) - 1) : "");
  stderr.clearLine(1);
}

async function wait(words: string[], flags: Flags): Promise<number> {
  const deadline = Date.now() + flags.timeout;
  if ((flags.changedSince ?? 0) > deadline + MINUTE)
    throw new RerollError(
      "--changed-since is later than the end of --timeout, so no value could be that new.",
    );
  const sources = joinNames(words).map((word) => {
    const source = parseSelector(word);
    if (source) return source;
    throw new RerollError(
      `${JSON.stringify(word)} names no source. Write secret/NAME, configmap/NAME or secret/NAME:KEY.`,
    );
  });
  const { lookup, ...place } = await openLookup(flags);
  const look = deliveryOf({ ...flags, sources, namespace: place.scope });

  let delivery: Delivery = { done: false, unchanged: [], failed: [], workloads: [] };
  const watched = { resource: RECORDS, namespace: place.scope };
  try {
    for await (delivery of follow(place.context.api, watched, () => look(lookup.anew()), deadline)) {
      // No time will confirm what was only sent.
      const isOver = delivery.workloads.every(({ current, state }) => current || state === "sent");
      if (isOver && delivery.unchanged.length === 0) break;
      showProgress(delivery);
    }
  } finally {
    showProgress();
  }
  const source = sources.map(nameOf).join(", ");
  answer(flags.output, { namespace: place.scope, source, ...delivery }, () =>
    show(delivery, source, flags, place),
  );
  return delivery.done ? 0 : 1;
}

export function command(): Command {
  const base = defineCommand("wait", "wait until every pod has the present value of some sources", [
    "reroll wait secret/db --timeout 10m",
    "reroll wait secret/db configmap/ca -A --changed-since 5m",
  ])
    .argument("<source...>", "such as secret/db, or secret/db:password for one key")
    .addOption(
      option("--timeout <duration>", "then exit with 1, and name the others; 0s looks once", (text) =>
        parse.duration(text),
      ).default(5 * MINUTE, "5m"),
    )
    .addOption(
      option(
        "--changed-since <time>",
        "first wait for a value that is newer than this time, or than this long ago",
        timeFilter,
      ),
    );
  return withLookupFlags(base, {
    fleet: true,
    formats: ["wide", "name"],
    across: true,
    selects: true,
    table: true,
  }).action((words, flags) => finish(() => onEachCluster(flags, (each) => wait(words, each))));
}
