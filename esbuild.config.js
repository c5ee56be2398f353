// Nothing is minified, so that what runs can be read.
import { existsSync } from "node:fs";
import { build } from "esbuild";

const node = { bundle: true, platform: "node", target: "node20", format: "esm" };
// Some dependencies are CommonJS, and `require` Node's own modules.
const banner = {
  js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
};

await Promise.all([
  build({
    ...node,
    banner,
    entryPoints: ["cli/main.ts"],
    outfile: "dist/cli/main.js",
    external: ["selfsigned"],
  }),
  build({ ...node, banner, entryPoints: ["infra/lambda/index.ts"], outfile: "dist/lambda/index.mjs" }),
  build({ entryPoints: ["cli/replay/page/page.ts"], outfile: "dist/cli/replay/page/page.js" }),
]);

// The image is built without test/.
if (existsSync("test")) {
  const entryPoints = {
    demo: "test/local/demo.ts",
    bench: "test/bench/main.ts",
    "bench-reload": "test/bench/reload.ts",
    chaos: "test/chaos/main.ts",
    node: "test/node/harness/main.ts",
  };
  await build({ ...node, entryPoints, packages: "external", outdir: "dist/test" });
}
