#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { Command } from "commander";
import { printable } from "../infra/node/text-log.ts";
import { describeError } from "../shared/errors.ts";
import { command as approve } from "./approve.ts";
import { command as bridge } from "./bridge.ts";
import { command as explain } from "./explain.ts";
import { freezeCommand, unfreezeCommand } from "./freeze.ts";
import { command as graph } from "./graph.ts";
import { command as history } from "./history.ts";
import { command as migrate } from "./migrate.ts";
import { command as plan } from "./plan.ts";
import { command as replay } from "./replay.ts";
import { command as resume } from "./resume.ts";
import { command as run } from "./run.ts";
import { command as serve } from "./serve.ts";
import { command as status } from "./status.ts";
import { command as sync } from "./sync.ts";
import { command as uninstall } from "./uninstall.ts";

const COMMANDS = [
  run,
  serve,
  bridge,
  status,
  explain,
  history,
  plan,
  graph,
  sync,
  approve,
  resume,
  freezeCommand,
  unfreezeCommand,
  migrate,
  uninstall,
  replay,
];

// Node's own report of a crash would print the error's message, which can quote a source.
process.on("uncaughtException", (error) => {
  // A service that has started reports it in its log.
  if (process.listenerCount("uncaughtException") > 1) return;
  process.stderr.write(`error: ${printable(describeError(error))}\n`, () => process.exit(2));
});

// Relative to the bundle, which is in dist/cli.
const { version }: { version: string } = JSON.parse(
  readFileSync(new URL("../../package.json", import.meta.url), "utf8"),
);
const program = new Command("reroll")
  .description(
    "Restarts a Kubernetes workload exactly when a ConfigMap or Secret that it consumes has changed.",
  )
  .version(version);
for (const command of COMMANDS) program.addCommand(command());
await program.parseAsync();
