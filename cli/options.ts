import type { Command } from "commander";
import { defineCommand, exitsWith2 } from "./command.ts";
import { withCommonFlags } from "./lookup/flags.ts";

export function command(): Command {
  const base = defineCommand("options", "list the flags that every look-up takes", [
    "reroll --context prod --as jane status",
  ]);
  return withCommonFlags(exitsWith2(base), { hidden: false }).action(() => base.help());
}
