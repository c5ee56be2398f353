// Makes dist/lambda/index.mjs, the one file of the Lambda package.
import { build } from "esbuild";

await build({
  entryPoints: ["dist/infra/lambda/index.js"],
  outfile: "dist/lambda/index.mjs",
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20",
  // Some dependencies are CommonJS, and `require` Node's own modules.
  banner: {
    js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
  },
  logLevel: "warning",
});
