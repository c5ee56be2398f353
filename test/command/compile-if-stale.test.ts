import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, test } from "vitest";
import { useFiles } from "../support/journal.ts";

const file = useFiles();

test("a build compiles when a source or an output has changed, or the last one failed, and not otherwise", () => {
  const compile = "printf x >> runs && mkdir -p dist && cp cli/main.ts dist/main.js";
  const cwd = dirname(file(JSON.stringify({ scripts: { compile } }), "package.json"));
  const build = () => {
    const { status } = spawnSync(process.execPath, [resolve("infra/local/compile-if-stale.js")], { cwd });
    return { status, runs: readFileSync(join(cwd, "runs"), "utf8").length };
  };
  mkdirSync(join(cwd, "cli"));
  file("one", "cli/main.ts");
  expect(build()).toEqual({ status: 0, runs: 1 });
  file("not a source", "README.md");
  expect(build()).toEqual({ status: 0, runs: 1 });
  file("two", "cli/main.ts");
  expect(build()).toEqual({ status: 0, runs: 2 });
  rmSync(join(cwd, "dist/main.js"));
  expect(build()).toEqual({ status: 0, runs: 3 });
  rmSync(join(cwd, "cli/main.ts"));
  expect([build(), build()]).toEqual([4, 5].map((runs) => ({ status: 1, runs })));
});
