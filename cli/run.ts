import { Command, Option } from "commander";
import { FUNCTION_NAMES, inPlace } from "../functions/index.ts";
import { Bridge, type BridgeOptions } from "../infra/bridge/bridge.ts";
import { BundleBridge } from "../infra/bridge/bundle-bridge.ts";
import { bridgeFlags, type CommonFlags, commonFlags, withFlags } from "./flags.ts";
import { allOf, runService } from "./service.ts";

export function command(): Command {
  const run = new Command("run").description("watch the cluster and roll workloads, in one process");
  const only = new Option("--only-bundles", "apply Bundles and roll nothing, for an identity of their own");
  return withFlags(run, [...commonFlags(), ...bridgeFlags(), only]).action(
    (flags: CommonFlags & BridgeOptions & { onlyBundles?: boolean }) =>
      runService(flags, {
        functions: flags.onlyBundles ? ["apply"] : FUNCTION_NAMES,
        watches: true,
        feed(context) {
          const sink = inPlace(context);
          if (flags.onlyBundles) return new BundleBridge(context, sink, flags);
          const bridge = new Bridge(context, sink, { ...flags, forwardAll: flags.dryRun });
          // The first bridge's sweeps cover the Bundles too.
          return flags.bundles
            ? allOf(bridge, new BundleBridge(context, sink, { ...flags, sweepInterval: 0 }))
            : bridge;
        },
      }),
  );
}
