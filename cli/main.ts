#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { Command } from "commander";
import { bridgeCommand } from "./bridge.ts";
import { runCommand } from "./run.ts";
import { serveCommand } from "./serve.ts";

// Relative to the built file, dist/cli/main.js.
const { version }: { version: string } = JSON.parse(
  readFileSync(new URL("../../package.json", import.meta.url), "utf8"),
);

const program = new Command("reroll")
  .description(
    "Restarts a Kubernetes workload exactly when a ConfigMap or Secret that it consumes has changed.",
  )
  .version(version);
for (const command of [runCommand(), serveCommand(), bridgeCommand()]) program.addCommand(command);
await program.parseAsync();
