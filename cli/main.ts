#!/usr/bin/env node
import type { Command } from "commander";
import { printable } from "../infra/node/text-log.ts";
import { describeError } from "../shared/errors.ts";
import { defineCommand, exitsWith2 } from "./command.ts";
import { VERSION } from "./package-version.ts";

/** A command's code is loaded only if it is needed. */
const COMMANDS: Record<string, () => Promise<{ command(): Command }>> = {
  run: () => import("./run.ts"),
  serve: () => import("./serve.ts"),
  bridge: () => import("./bridge.ts"),
  status: () => import("./status.ts"),
  changes: () => import("./changes.ts"),
  ui: () => import("./ui.ts"),
  explain: () => import("./explain.ts"),
  history: () => import("./history.ts"),
  wait: () => import("./wait.ts"),
  plan: () => import("./plan.ts"),
  graph: () => import("./graph.ts"),
  sync: () => import("./sync.ts"),
  approve: () => import("./approve.ts"),
  resume: () => import("./resume.ts"),
  undo: () => import("./undo.ts"),
  fail: () => import("./fail.ts"),
  promote: () => import("./promote.ts"),
  vouch: () => import("./vouch.ts"),
  freeze: () => import("./freeze.ts"),
  unfreeze: async () => ({ command: (await import("./freeze.ts")).unfreezeCommand }),
  migrate: () => import("./migrate.ts"),
  uninstall: () => import("./uninstall.ts"),
  replay: () => import("./replay.ts"),
  resend: () => import("./resend.ts"),
  version: () => import("./version.ts"),
  options: () => import("./options.ts"),
};

// Node's own report of a crash would print the error's message, which can quote a source.
process.on("uncaughtException", (error) => {
  // A service that has started reports it in its log.
  if (process.listenerCount("uncaughtException") > 1) return;
  process.stderr.write(`error: ${printable(describeError(error))}\n`, () => process.exit(2));
});

const program = defineCommand(
  "reroll",
  "Restarts a Kubernetes workload exactly when a ConfigMap or Secret that it consumes has changed.",
  ["reroll status -A", "reroll -n shop explain deploy/api"],
);
exitsWith2(program).version(VERSION).enablePositionalOptions();

const args = process.argv.slice(2);
const named = Object.entries(COMMANDS).filter(([name]) => name === args[0]);
for (const [, load] of named.length > 0 ? named : Object.entries(COMMANDS))
  program.addCommand((await load()).command());
if (named.length === 0) {
  const { default: addCompletion } = await import("@bomb.sh/tab/commander");
  addCompletion(program, { completionCommandName: "completion" });
  program.commands
    .find((each) => each.name() === "completion")
    ?.addHelpText("before", "Examples:\n  source <(reroll completion bash)\n");
}

// As with kubectl, flags may come before the command. A flag's value is no command, even in `-n status`.
const flags = program.commands.flatMap(({ options }) => options.filter(({ required }) => required));
const takesValue = (word: string | undefined): boolean =>
  word !== undefined && flags.some(({ short, long }) => word === short || word === long);
const at = args.findIndex((word, i) => !word.startsWith("-") && !takesValue(args[i - 1]));
await program.parseAsync([...(at > 0 ? args.splice(at, 1) : []), ...args], { from: "user" });
