import { Command } from "commander";
import { FUNCTIONS } from "../functions/index.ts";
import { Bridge } from "../infra/bridge/bridge.ts";
import { localSink } from "../infra/bridge/sinks.ts";
import { type BridgeFlags, bridgeFlags, type CommonFlags, commonFlags, withFlags } from "./flags.ts";
import { runService } from "./service.ts";

export function runCommand(): Command {
  const command = new Command("run").description("watch the cluster and roll workloads, in one process");
  return withFlags(command, [...commonFlags(), ...bridgeFlags()]).action((flags: CommonFlags & BridgeFlags) =>
    runService(flags, {
      functions: (context) => Object.values(FUNCTIONS).map((create) => create(context)),
      feed: ({ api, log }, app) =>
        new Bridge(api, localSink(app), log, { ...flags, forwardAll: flags.dryRun }),
    }),
  );
}
