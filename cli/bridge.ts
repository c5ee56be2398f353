import { Command } from "commander";
import { Bridge, type BridgeOptions } from "../infra/bridge/bridge.ts";
import { dryRunSink } from "../shared/events/sink.ts";
import { bridgeFlags, type CommonFlags, commonFlags, sinkFlag, withFlags } from "./flags.ts";
import { runService } from "./service.ts";

export function bridgeCommand(): Command {
  const command = new Command("bridge").description("watch the cluster and post CloudEvents to a sink");
  const all = [sinkFlag("where to post the events"), ...commonFlags(), ...bridgeFlags()];
  return withFlags(command, all).action((flags: CommonFlags & BridgeOptions) => {
    if (!flags.sink && !flags.dryRun) command.error("error: --sink <url> is required, or K_SINK.");
    return runService(flags, {
      functions: [],
      watches: true,
      feed: (context, sink) => new Bridge(context, sink ?? dryRunSink(context.log), flags),
    });
  });
}
