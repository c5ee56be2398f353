import { Command } from "commander";
import { fit } from "./terminal.ts";

/** A command whose help opens with examples, and fits the terminal. */
export function defineCommand(name: string, description: string, examples: string[]): Command {
  return new Command(name)
    .description(description)
    .addHelpText("before", `Examples:\n${examples.map((line) => `  ${line}\n`).join("")}`)
    .configureOutput({
      writeOut: (text) => process.stdout.write(fit(text, process.stdout)),
      writeErr: (text) => process.stderr.write(fit(text, process.stderr)),
    });
}

/** For a look-up, exit code 1 is an answer, such as "not fresh". So a usage error must not look like one. */
export function exitsWith2(command: Command): Command {
  return command.exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2));
}
