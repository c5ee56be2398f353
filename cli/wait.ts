import type { Command } from "commander";
import * as parse from "../infra/parse.ts";
import { RerollError } from "../shared/errors.ts";
import { sourceId } from "../shared/sources/source.ts";
import { MINUTE } from "../shared/time.ts";
import { defineCommand } from "./command.ts";
import { option } from "./flags.ts";
import { namedSource, openLookup } from "./lookup/cluster.ts";
import { type ConsumerStatus, consumersOf } from "./lookup/consumers.ts";
import { type LookupFlags, withLookupFlags } from "./lookup/flags.ts";
import { follow } from "./lookup/follow.ts";
import type { Lookup } from "./lookup/lookup.ts";
import { answer, count, finish, note, print } from "./lookup/output.ts";
import { printStatuses } from "./lookup/status-table.ts";

async function wait(words: string[], flags: LookupFlags & { timeout: number }): Promise<number> {
  const deadline = Date.now() + flags.timeout;
  const source = namedSource(words);
  if (!source)
    throw new RerollError("Name one source, such as secret/NAME, configmap/NAME or secret/NAME:KEY.");
  const id = sourceId(source);
  const { lookup, ...place } = await openLookup(flags);
  const look = (each: Lookup): ReturnType<typeof consumersOf> =>
    consumersOf(each, place.namespace, source, flags.selector);

  let workloads: ConsumerStatus[] = [];
  for await (const found of follow(lookup, place.namespace, look, deadline)) {
    // Just after a change, the records still tell of the value before.
    if (!found.readable)
      throw new RerollError(`You may not read ${id}, so wait cannot tell which value is the present one.`);
    workloads = found.workloads;
    if (workloads.every(({ current }) => current)) break;
  }
  const others = workloads.filter(({ current }) => !current);
  answer(
    flags.output,
    { namespace: place.namespace, source: id, done: others.length === 0, workloads },
    () => {
      if (others.length > 0) {
        note(
          `${others.length} of ${count(workloads.length, "consumer")} may not have the present value of ${id}.`,
        );
        printStatuses(others, flags, place);
      } else if (flags.output !== "name")
        print(
          workloads.length > 0
            ? `Every consumer has the present value of ${id} (${count(workloads.length, "workload")}).`
            : `No workload names ${id}.`,
        );
    },
  );
  return others.length > 0 ? 1 : 0;
}

export function command(): Command {
  const base = defineCommand("wait", "wait until every consumer has a source's present value", [
    "reroll wait secret/db --timeout 10m",
  ])
    .argument("<source...>", "such as secret/db, or secret/db:password for one key")
    .addOption(
      option("--timeout <duration>", "then exit with 1, and name the others; 0s looks once", (text) =>
        parse.duration(text),
      ).default(5 * MINUTE, "5m"),
    );
  return withLookupFlags(base, { formats: ["wide", "name"], selects: true, table: true }).action(
    (words, flags) => finish(() => wait(words, flags)),
  );
}
