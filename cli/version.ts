import type { Command } from "commander";
import { defineCommand } from "./command.ts";
import { connect } from "./lookup/cluster.ts";
import { type LookupFlags, withLookupFlags } from "./lookup/flags.ts";
import { answer, finish, print } from "./lookup/output.ts";
import { VERSION } from "./package-version.ts";

async function version(flags: LookupFlags & { client?: boolean }): Promise<number> {
  if (!flags.output) print(`Client: ${VERSION}`);
  const place = flags.client ? undefined : await connect(flags, { everywhere: true });
  const installation = place?.installation && { ...place.installation, settings: undefined };
  answer(flags.output, { client: VERSION, installation }, () => {
    if (installation)
      print(
        `Server: ${installation.image}, as deployment/${installation.name} in namespace ${installation.namespace}`,
      );
  });
  return 0;
}

export function command(): Command {
  const base = defineCommand("version", "show the versions of this command and of the installation", [
    "reroll version",
  ]).option("--client", "do not ask the cluster");
  return withLookupFlags(base).action((flags) => finish(() => version(flags)));
}
