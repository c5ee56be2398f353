import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { cached } from "./cache.ts";
import { run } from "./commands.ts";
import { condaPackages, type Tools } from "./tools.ts";

const BASE_SCRIPT = "test/node/harness/base-images.sh";

/** Puts an archive of each image that the tests use into `folder`. */
export async function prepareImages(tools: Tools, folder: string): Promise<void> {
  const node = await condaPackages("nodejs", ["nodejs=24"]);
  const base = await cached("base", [node, tools.debian, readFileSync(BASE_SCRIPT, "utf8")], (into) =>
    run([BASE_SCRIPT, into, node], { env: tools.env }),
  );
  symlinkSync(join(base, "busybox.tar"), join(folder, "busybox.tar"));
}
