import { readFileSync } from "node:fs";
import { Command } from "commander";
import { printable } from "../infra/node/text-log.ts";
import { describeError } from "../shared/errors.ts";

const COMMANDS: Record<string, () => Promise<{ command(): Command }>> = {
  run: () => import("./run.ts"),
  serve: () => import("./serve.ts"),
  bridge: () => import("./bridge.ts"),
  status: () => import("./status.ts"),
  explain: () => import("./explain.ts"),
  plan: () => import("./plan.ts"),
  graph: () => import("./graph.ts"),
  sync: () => import("./sync.ts"),
  approve: () => import("./approve.ts"),
  resume: () => import("./resume.ts"),
  migrate: () => import("./migrate.ts"),
  uninstall: () => import("./uninstall.ts"),
  replay: () => import("./replay.ts"),
};

/** Node's own report of a crash would print the error's message, which can quote a source. */
function reportCrash(error: unknown): void {
  // A service that has started reports it in its log.
  if (process.listenerCount("uncaughtException") > 1) return;
  process.stderr.write(`error: ${printable(describeError(error))}\n`, () => process.exit(2));
}

export async function main(): Promise<void> {
  process.on("uncaughtException", reportCrash);
  // Relative to the bundle, which is in dist/cli.
  const { version }: { version: string } = JSON.parse(
    readFileSync(new URL("../../package.json", import.meta.url), "utf8"),
  );
  const program = new Command("reroll")
    .description(
      "Restarts a Kubernetes workload exactly when a ConfigMap or Secret that it consumes has changed.",
    )
    .version(version);
  // Only the command that was asked for is set up, so that a function's start pays for no other.
  const all = Object.entries(COMMANDS);
  const asked = all.filter(([name]) => name === process.argv[2]);
  for (const [, load] of asked.length > 0 ? asked : all) program.addCommand((await load()).command());
  await program.parseAsync();
}

/** Runs what a server's start runs, short of any I/O, so that the build can keep the compiled code. */
export async function warmUp(): Promise<void> {
  for (const load of Object.values(COMMANDS)) (await load()).command();
  const { parseYaml } = await import("../infra/node/yaml.ts");
  parseYaml("clusters:\n  - name: a\n    cluster: { server: 'b' }\n", "a kubeconfig", {});
  const { metadataOnly } = await import("../shared/kube/metadata.ts");
  metadataOnly.safeParse({ metadata: { labels: {}, creationTimestamp: "", managedFields: [{}] } });
  await import("../infra/node/kubeconfig.ts");
}
