import { readFileSync } from "node:fs";

// Relative to the bundle, which is in dist/cli.
export const VERSION: string = JSON.parse(
  readFileSync(new URL("../../package.json", import.meta.url), "utf8"),
).version;
