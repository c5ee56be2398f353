// Runs `npm run compile` unless dist/ is what it made from these very sources. Plain JavaScript, since it runs first.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";

const STAMP = "dist/.built-from";
const SOURCES = ["cli", "functions", "infra", "shared", "package.json", "package-lock.json", "tsconfig.json"];
/** Other commands write these. */
const IGNORED = /^dist\/(test|\.built-from)$|\/\.wrangler$/;

/** @type {(path: string) => string[]} */
const filesIn = (path) => {
  if (IGNORED.test(path) || !existsSync(path)) return [];
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path).flatMap((name) => filesIn(`${path}/${name}`));
};

/** @type {(paths: string[]) => string} */
const digestOf = (paths) => {
  const hash = createHash("sha256");
  for (const file of paths.flatMap(filesIn).sort()) hash.update(`\0${file}\0`).update(readFileSync(file));
  return hash.digest("hex");
};

// Taken before compiling, so that an edit made meanwhile is compiled next time.
const sources = digestOf(SOURCES);
const stamp = () => `${process.version} ${sources} ${digestOf(["dist"])}\n`;

if (!existsSync(STAMP) || readFileSync(STAMP, "utf8") !== stamp()) {
  const { status } = spawnSync("npm", ["run", "--silent", "compile"], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
  writeFileSync(STAMP, stamp());
}
