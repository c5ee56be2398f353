import { Argument, Command } from "commander";
import { FUNCTION_NAMES, type FunctionName, inPlace } from "../functions/index.ts";
import { SweepTimer } from "../infra/bridge/sweep-timer.ts";
import { SERVE, type Values } from "../infra/settings-table.ts";
import { withFlags } from "./flags.ts";
import { runService } from "./service.ts";

export function command(): Command {
  const serve = new Command("serve")
    .description("serve the functions over HTTP, for events from a bridge, a broker or an audit feed")
    .addArgument(
      new Argument("[function...]", "functions to serve; all of them unless named").choices(FUNCTION_NAMES),
    );
  return withFlags(serve, SERVE).action((names: FunctionName[], flags: Values<typeof SERVE>) =>
    runService(flags, {
      functions: names.length > 0 ? names : FUNCTION_NAMES,
      watches: false,
      feed: (context, sink) => new SweepTimer(context, sink ?? inPlace(context), flags),
    }),
  );
}
