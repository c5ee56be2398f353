import { join } from "node:path";
import { RerollError } from "../../../shared/errors.ts";
import { findBinaries, findIn } from "../../local/binaries.ts";
import { CACHE } from "./cache.ts";
import { run, unshared } from "./commands.ts";
import { IMAGES, prepareImages } from "./images.ts";
import { unpackReleased } from "./released.ts";
import { type TestRun, targetVariable } from "./target.ts";
import { installTools } from "./tools.ts";

/** The scripts mount over these, so that nothing is written to the host's. */
const COVERED = /^\/(run|var\/(lib|log|cache|tmp))(\/|$)/;

function checkHost(folder: string): void {
  const otherwise = "or a cluster of your own with --context and --image (see docs/internals/real-node.md).";
  if (process.platform !== "linux" || process.getuid?.() !== 0) {
    throw new RerollError(`These tests need root on Linux, ${otherwise}`);
  }
  const missing = ["micromamba", "apt-get"].filter(
    (name) => !findIn(process.env.PATH?.split(":") ?? [], name),
  );
  if (missing.length > 0) throw new RerollError(`These tests need ${missing.join(" and ")}, ${otherwise}`);
  const hidden = [process.cwd(), CACHE, folder].find((path) => COVERED.test(path));
  if (hidden) {
    throw new RerollError(
      `The node cannot see ${hidden}. Keep the clone, REROLL_CACHE_DIR and TMPDIR out of /run and /var.`,
    );
  }
}

/** Runs `command` beside a node that ends with it. */
export async function onThrowawayNode(testRun: TestRun, command: string[]): Promise<void> {
  const { folder } = testRun;
  checkHost(folder);
  const tools = await installTools();
  await prepareImages(tools, await unpackReleased(folder), join(folder, "images"));
  const programs = await findBinaries(["kubectl", "helm"], tools.env);
  const env = { ...tools.env, ...targetVariable({ ...testRun, ...programs, ...IMAGES }) };
  console.error("Starting the node…");
  const node = ["test/node/harness/node.sh", folder, join(tools.debian, "usr/lib/cni"), ...command];
  await run(unshared(node, "--net", "--uts", "--ipc"), { env, show: true });
}
