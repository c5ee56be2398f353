import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { cached } from "./cache.ts";
import { run, unshared } from "./commands.ts";
import { RELEASED, type Target } from "./target.ts";
import { condaPackages, debianPackages, SERVERS, type Tools } from "./tools.ts";

const BASE_SCRIPT = "test/node/harness/base-images.sh";
const SERVERS_SCRIPT = "test/node/harness/server-images.sh";
const PACK_SCRIPT = "test/node/harness/pack.sh";
const BUILD_SCRIPT = "test/node/harness/build-image.sh";

export const IMAGES: Required<Pick<Target, "image" | "releasedImage" | "appImages" | "serverImages">> = {
  image: "local.test/reroll:current",
  releasedImage: `local.test/reroll:${RELEASED}`,
  appImages: ["local.test/busybox:1", "local.test/busybox:2"],
  serverImages: { nginx: "local.test/nginx:1", prometheus: "local.test/prometheus:1" },
};

/** Puts an archive of each of `IMAGES` into `folder`. `released` holds the last release's files. */
export async function prepareImages({ env, debian }: Tools, released: string, folder: string): Promise<void> {
  const scripts = (path: string): string[] => [path, PACK_SCRIPT].map((each) => readFileSync(each, "utf8"));
  const node = await condaPackages("nodejs", ["nodejs=24"]);
  const base = await cached("base", [node, debian, ...scripts(BASE_SCRIPT)], (into) =>
    run([BASE_SCRIPT, into, node], { env }),
  );
  const store = await cached("layers", [base], async () => {});
  // Runs take turns in the store, since none can see what another has mounted.
  const build = (context: string, tag: string, out: string): Promise<string> => {
    const script = [BUILD_SCRIPT, join(store, "store"), join(base, "node.tar"), resolve(context), tag, out];
    return run(["flock", join(store, "lock"), ...unshared(script)], { env });
  };

  mkdirSync(folder);
  symlinkSync(join(base, "busybox.tar"), join(folder, "busybox.tar"));
  const packages = await debianPackages(SERVERS);
  const servers = await cached("servers", [packages, ...scripts(SERVERS_SCRIPT)], (into) =>
    run([SERVERS_SCRIPT, into, packages], { env }),
  );
  for (const name of ["nginx.tar", "prometheus.tar"]) symlinkSync(join(servers, name), join(folder, name));
  const old = await cached("released", [base, RELEASED], (into) =>
    build(released, IMAGES.releasedImage, join(into, "image.tar")),
  );
  symlinkSync(join(old, "image.tar"), join(folder, "released.tar"));
  console.error("Building the image…");
  await build(".", IMAGES.image, join(folder, "current.tar"));
}
