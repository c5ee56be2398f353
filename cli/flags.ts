import { type Command, InvalidArgumentError, Option } from "commander";
import { POLICY, type Setting, type Table } from "../infra/settings-table.ts";
import { flagName, readVariable, variableName } from "../infra/variables.ts";
import { describeError } from "../shared/errors.ts";

/** Variables that platforms set, and that stand in for a flag's own. */
const PLATFORM_VARIABLES: Record<string, string> = { port: "PORT", sink: "K_SINK" };

/** A flag whose text is read by `read`, which says how to write it if it cannot. */
export function option<T>(flags: string, description: string, read: (text: string, earlier: T) => T): Option {
  return new Option(flags, description).argParser((text, earlier: T) => {
    try {
      return read(text, earlier);
    } catch (error) {
      throw new InvalidArgumentError(describeError(error));
    }
  });
}

function flagFor(key: string, setting: Setting<unknown>): Option {
  const { help, takes, choices } = setting;
  const name = `--${flagName(key, setting)}`;
  const read = (text: string, earlier: unknown): unknown => {
    const value = setting.read(text);
    return setting.addsUp && earlier ? [...new Set([earlier, value].flat())] : value;
  };
  const flag = takes ? option(`${name} <${takes}>`, help, read) : new Option(name, help);
  if (choices) flag.choices(choices);
  if (key in POLICY) flag.helpGroup("Which workloads and sources count:");
  return flag.default(setting.default, setting.shownDefault);
}

/**
 * Gives a command a flag for each row. One that the command line leaves out is read from its variable. The option
 * `stated` lists the rows that either has set.
 */
export function withFlags(command: Command, table: Table, hidden = false): Command {
  const rows = Object.entries(table);
  for (const [key, setting] of rows) command.addOption(flagFor(key, setting).hideHelp(hidden));
  if (!hidden)
    command.addHelpText(
      "after",
      "\nEach flag can also be set as REROLL_<FLAG>, such as REROLL_KEY_NAMESPACE.",
    );
  return command.hook("preAction", () => {
    const typed = (key: string): boolean => command.getOptionValueSource(key) === "cli";
    const stated = rows.filter(
      ([key, setting]) => typed(key) || process.env[variableName(key, setting)]?.trim(),
    );
    command.setOptionValue(
      "stated",
      stated.map(([key]) => key),
    );
    try {
      for (const [key, setting] of rows)
        if (!typed(key))
          command.setOptionValue(key, readVariable(process.env, key, setting, PLATFORM_VARIABLES[key]));
    } catch (error) {
      command.error(`error: ${describeError(error)}`);
    }
  });
}
