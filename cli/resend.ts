import type { Command } from "commander";
import { httpUrl, variable } from "../infra/parse.ts";
import { COMMON } from "../infra/settings-table.ts";
import { readVariables } from "../infra/variables.ts";
import { RerollError } from "../shared/errors.ts";
import { distinct, type RerollEvent, subjectOf } from "../shared/reconcile/event.ts";
import { KindTable } from "../shared/workloads/kinds.ts";
import { defineCommand } from "./command.ts";
import { option } from "./flags.ts";
import { count, finish, note } from "./lookup/output.ts";
import { InputReader } from "./replay/input.ts";
import { httpTarget, NotLetIn } from "./replay/targets.ts";

async function resend(paths: string[], flags: { to?: URL }): Promise<number> {
  const { env } = process;
  const url = flags.to ?? variable(env, "REROLL_SINK", httpUrl) ?? variable(env, "K_SINK", httpUrl);
  if (!url)
    throw new RerollError("Name the functions or their Broker with --to, or run this in the bridge's pod.");
  const send = await httpTarget(url);
  const letters: RerollEvent[] = [];
  const kinds = new KindTable(readVariables(env, { kinds: COMMON.kinds }).kinds);
  const reader = new InputReader(paths, kinds);
  for await (const input of reader.read())
    if ("event" in input && "deadLetter" in input) letters.push({ ...input.event, retried: true });
  if (letters.length === 0 && reader.skipped > 0)
    throw new RerollError(
      "No dead letter could be read. Give it the dead-letter function's log, in the JSON format.",
    );

  const events = [...new Set(letters.map(({ cluster }) => cluster))].flatMap((name) =>
    distinct(letters.filter(({ cluster }) => cluster === name)),
  );
  let refused = 0;
  for (const event of events) {
    // What has made one event a dead letter may still hold, and must not keep the others back.
    const taken = await send(event).catch((error: unknown) => {
      if (!(error instanceof RerollError) || error instanceof NotLetIn) throw error;
      note(error.message);
      return false;
    });
    refused += Number(!taken);
    console.log(`${taken ? "Sent" : "Not sent:"} ${event.type} ${subjectOf(event)}`);
  }
  note(`${count(letters.length, "dead letter")}, ${count(events.length - refused, "event")} sent again.`);
  if (reader.skipped > 0)
    note(`${count(reader.skipped, "line")} could not be read. Any dead letter there was not sent.`);
  return refused + reader.skipped > 0 ? 2 : 0;
}

export function command(): Command {
  return defineCommand("resend", "send the events again that the dead-letter function has logged", [
    "reroll resend dead-letter.log --to http://127.0.0.1:8080",
  ])
    .argument("<file...>", "that function's log; - is standard input")
    .addOption(option("--to <url>", "the functions or their Broker; the bridge's sink, unless set", httpUrl))
    .action((paths, flags) => finish(() => resend(paths, flags)));
}
