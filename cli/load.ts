import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { Script } from "node:vm";

const BUNDLE = new URL("program.cjs", import.meta.url);
export const CODE_CACHE = new URL("program.cache", import.meta.url);

/**
 * Loads the bundled program. Compiling it would be a third of a function's cold start, so the build keeps V8's code
 * beside it. Where that is missing, or is from another Node, V8 compiles the source as usual.
 */
export function loadProgram(): { script: Script; program: typeof import("./program.ts") } {
  const script = new Script(`(function (module, require, moduleUrl) {${readFileSync(BUNDLE, "latin1")}\n})`, {
    filename: fileURLToPath(BUNDLE),
    cachedData: existsSync(CODE_CACHE) ? readFileSync(CODE_CACHE) : undefined,
  });
  const module = { exports: {} };
  script.runInThisContext()(module, createRequire(BUNDLE), BUNDLE.href);
  return { script, program: module.exports as typeof import("./program.ts") };
}
