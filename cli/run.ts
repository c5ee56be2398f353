import { Command } from "commander";
import { FUNCTION_NAMES, inPlace } from "../functions/index.ts";
import { Bridge, type BridgeOptions } from "../infra/bridge/bridge.ts";
import { bridgeFlags, type CommonFlags, commonFlags, withFlags } from "./flags.ts";
import { runService } from "./service.ts";

export function command(): Command {
  const run = new Command("run").description("watch the cluster and roll workloads, in one process");
  return withFlags(run, [...commonFlags(), ...bridgeFlags()]).action((flags: CommonFlags & BridgeOptions) =>
    runService(flags, {
      functions: FUNCTION_NAMES,
      watches: true,
      feed: (context) => new Bridge(context, inPlace(context), { ...flags, forwardAll: flags.dryRun }),
    }),
  );
}
