import { Argument, Command } from "commander";
import { FUNCTION_NAMES, FUNCTIONS, type FunctionName } from "../functions/index.ts";
import { type CommonFlags, commonFlags, withFlags } from "./flags.ts";
import { runService } from "./service.ts";

export function serveCommand(): Command {
  const command = new Command("serve")
    .description("serve the functions over HTTP, for events from a bridge or a broker")
    .addArgument(
      new Argument("[function...]", "functions to serve; all of them unless named").choices(FUNCTION_NAMES),
    );
  return withFlags(command, commonFlags()).action((names: FunctionName[], flags: CommonFlags) =>
    runService(flags, {
      functions: (context) =>
        (names.length > 0 ? names : FUNCTION_NAMES).map((name) => FUNCTIONS[name](context)),
    }),
  );
}
