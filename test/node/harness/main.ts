import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { RerollError } from "../../../shared/errors.ts";
import { afterOurDeath } from "../../local/processes.ts";
import { interrupt, ShownFailure } from "./commands.ts";
import { type OwnCluster, onOwnCluster } from "./own-cluster.ts";
import { RELEASED } from "./target.ts";
import { onThrowawayNode } from "./throwaway-node.ts";

interface Flags {
  context?: string;
  kubeconfig?: string;
  image?: string;
  releasedImage?: string;
  appImages?: string;
}

const VITEST = [
  process.execPath,
  "node_modules/vitest/vitest.mjs",
  "run",
  "--config=test/node/vitest.config.ts",
];
const APP_IMAGES = "busybox:1.36,busybox:1.37";

/** The current context is never taken for granted, since it may be a cluster that matters. */
function ownCluster(flags: Flags): OwnCluster | undefined {
  if (Object.keys(flags).length === 0) return undefined;
  const { context, image, appImages = APP_IMAGES } = flags;
  if (!context || !image) throw new RerollError("A cluster of your own needs both --context and --image.");
  if (!/^[^@]+:[\w.-]+$/.test(image))
    throw new RerollError(`--image needs a tag, as in reroll:dev. Got ${image}.`);
  const [first, second, ...more] = appImages.split(",");
  if (!first || !second || first === second || more.length > 0) {
    throw new RerollError(`--app-images needs two different images, as in ${APP_IMAGES}.`);
  }
  return { ...flags, context, image, appImages: [first, second] };
}

const program = new Command("npm run test:node --")
  .description("run test/node on a throwaway node, or on the cluster that --context names")
  .argument("[args...]", "for vitest, such as a file's name or -t PATTERN")
  .option("--context <name>", "use this cluster of your own")
  .option("--kubeconfig <file>", "where that context is, if not where kubectl looks")
  .option("--image <name:tag>", "reroll's image, which that cluster can run")
  .option(
    "--released-image <name:tag>",
    `the image of ${RELEASED}; without it the test of an upgrade is skipped`,
  )
  .option("--app-images <a,b>", `two images with BusyBox (default: ${APP_IMAGES})`)
  .option("--exec <command>", "run this shell command in place of the tests")
  .allowUnknownOption()
  .parse();
const { exec, ...flags } = program.opts<Flags & { exec?: string }>();
const command = exec ? ["sh", "-c", exec] : [...VITEST, ...program.args];

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => interrupt.abort(new RerollError("Interrupted.")));
}
const folder = mkdtempSync(join(tmpdir(), "reroll-node-"));
const keepFolder = afterOurDeath('sleep 3; rm -rf "$1"', folder);
try {
  const testRun = { run: randomBytes(3).toString("hex"), folder, kubeconfig: join(folder, "kubeconfig") };
  const own = ownCluster(flags);
  await (own ? onOwnCluster(testRun, own, command) : onThrowawayNode(testRun, command));
} catch (error) {
  if (!(error instanceof ShownFailure)) console.error(error instanceof RerollError ? error.message : error);
  process.exitCode = 1;
} finally {
  rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
  keepFolder();
}
