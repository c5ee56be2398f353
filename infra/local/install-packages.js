// Installs the npm packages unless they match the lock file. Plain JavaScript, since it runs before them.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const stamp = "node_modules/.reroll-lock";
const wanted = createHash("sha256").update(readFileSync("package-lock.json")).digest("hex");

// Before `prepare`, npm has installed them already, except for a global install from a git URL.
const present = process.argv.includes("--if-missing")
  ? existsSync("node_modules/typescript")
  : existsSync(stamp) && readFileSync(stamp, "utf8") === wanted;

if (!present) {
  console.error("Installing npm packages…");
  const flags = [
    "--global=false",
    "--location=project",
    "--include=dev",
    "--ignore-scripts",
    "--no-audit",
    "--no-fund",
    "--loglevel=warn",
  ];
  const { status } = spawnSync("npm", ["ci", ...flags], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
  writeFileSync(stamp, wanted);
}
