import { Argument, Command } from "commander";
import { FUNCTION_NAMES, type FunctionName, inPlace } from "../functions/index.ts";
import { type SweepIntervals, SweepTimer } from "../infra/bridge/sweep-timer.ts";
import { type CommonFlags, commonFlags, sinkFlag, timerFlags, withFlags } from "./flags.ts";
import { runService } from "./service.ts";

export function command(): Command {
  const serve = new Command("serve")
    .description("serve the functions over HTTP, for events from a bridge, a broker or an audit feed")
    .addArgument(
      new Argument("[function...]", "functions to serve; all of them unless named").choices(FUNCTION_NAMES),
    );
  const own = [
    sinkFlag("where audit forwards its events, in place of handling them"),
    ...timerFlags("0s", "0s"),
  ];
  return withFlags(serve, [...commonFlags(), ...own]).action(
    (names: FunctionName[], flags: CommonFlags & SweepIntervals) =>
      runService(flags, {
        functions: names.length > 0 ? names : FUNCTION_NAMES,
        watches: false,
        feed: (context, sink) => new SweepTimer(context, sink ?? inPlace(context), flags),
      }),
  );
}
