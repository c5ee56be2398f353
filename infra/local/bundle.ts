// Bundles what has to start fast. Nothing is minified, so that what runs can still be read.
import { readFileSync, writeFileSync } from "node:fs";
import { type BuildOptions, build } from "esbuild";

const PROGRAM = "dist/cli/program.cjs";

const common: BuildOptions = { bundle: true, platform: "node", target: "node20", logLevel: "warning" };

await Promise.all([
  build({
    ...common,
    entryPoints: ["dist/infra/lambda/index.js"],
    outfile: "dist/lambda/index.mjs",
    format: "esm",
    // Some dependencies are CommonJS, and `require` Node's own modules.
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
  }),
  build({
    ...common,
    entryPoints: ["dist/cli/program.js"],
    outfile: PROGRAM,
    format: "cjs",
    // cli/load.ts gives it `require` and `moduleUrl`.
    define: { "import.meta.url": "moduleUrl" },
    supported: { "dynamic-import": false },
    // These are loaded on demand, so they need not be read at every start.
    external: [
      "cli-progress",
      "cloudevents",
      "https-proxy-agent",
      "prom-client",
      "re2js",
      "socks-proxy-agent",
    ],
    alias: { http2: "./dist/infra/node/no-http2.js" },
  }),
]);

// V8 keeps a source with any character beyond ASCII at two bytes each. These are in patterns and comments only.
const escaped = readFileSync(PROGRAM, "utf8").replace(
  /[^\0-~]/g,
  (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
);
writeFileSync(PROGRAM, escaped);
