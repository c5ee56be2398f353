import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findBinaries } from "../../../infra/local/binaries.ts";
import { afterOurDeath } from "../../../infra/local/processes.ts";
import { RerollError } from "../../../shared/errors.ts";
import { interrupt, run, ShownFailure, unshared } from "./commands.ts";
import { prepareImages } from "./images.ts";
import type { Target } from "./target.ts";
import { installTools } from "./tools.ts";

const vitest = [
  process.execPath,
  "node_modules/vitest/vitest.mjs",
  "run",
  "--config=test/node/vitest.config.ts",
];

async function onThrowawayNode(folder: string, args: string[]): Promise<void> {
  if (process.platform !== "linux" || process.getuid?.() !== 0) {
    throw new RerollError("The throwaway node needs root on Linux.");
  }
  const tools = await installTools();
  mkdirSync(join(folder, "images"));
  await prepareImages(tools, join(folder, "images"));
  const target: Target = {
    run: randomBytes(3).toString("hex"),
    kubeconfig: join(folder, "kubeconfig"),
    folder,
    ...(await findBinaries(["kubectl", "helm"], tools.env)),
    image: "local.test/reroll:current",
    appImages: ["local.test/busybox:1", "local.test/busybox:2"],
  };
  const node = ["test/node/harness/node.sh", folder, join(tools.debian, "usr/lib/cni"), ...vitest, ...args];
  const env = { ...tools.env, REROLL_TEST_TARGET: JSON.stringify(target) };
  await run(unshared(node, "--net", "--uts", "--ipc"), { env, show: true });
}

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => interrupt.abort(new RerollError("Interrupted.")));
}
const folder = mkdtempSync(join(tmpdir(), "reroll-node-"));
const keepFolder = afterOurDeath('sleep 3; rm -rf "$1"', folder);
try {
  await onThrowawayNode(folder, process.argv.slice(2));
} catch (error) {
  if (!(error instanceof ShownFailure)) console.error(error instanceof RerollError ? error.message : error);
  process.exitCode = 1;
} finally {
  rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
  keepFolder();
}
