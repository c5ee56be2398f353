import { Command, InvalidArgumentError, Option } from "commander";
import { Bridge } from "../infra/bridge/bridge.ts";
import { dryRunSink, httpSink } from "../infra/bridge/sinks.ts";
import { type BridgeFlags, bridgeFlags, type CommonFlags, commonFlags, withFlags } from "./flags.ts";
import { runService } from "./service.ts";

function httpUrl(text: string): URL {
  if (/^\s*https?:\/\//i.test(text) && URL.canParse(text)) return new URL(text);
  throw new InvalidArgumentError("Write a URL such as http://127.0.0.1:8080.");
}

export function bridgeCommand(): Command {
  const command = new Command("bridge").description("watch the cluster and post CloudEvents to a sink");
  const sink = new Option("--sink <url>", "where to post the events").argParser(httpUrl);
  return withFlags(command, [sink, ...commonFlags(), ...bridgeFlags()]).action(
    (flags: CommonFlags & BridgeFlags & { sink?: URL }) => {
      const url = flags.dryRun
        ? undefined
        : (flags.sink ?? command.error("error: --sink <url> is required."));
      return runService(flags, {
        feed: ({ api, log }) =>
          new Bridge(api, url ? httpSink(url, log) : dryRunSink(log), log, { ...flags, forwardAll: false }),
      });
    },
  );
}
