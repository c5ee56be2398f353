import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

const { REROLL_CACHE_DIR, XDG_CACHE_HOME } = process.env;

export const CACHE = resolve(
  REROLL_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "reroll"),
  "node",
);

/**
 * The folder that `fill` makes from `inputs`. It is filled beside its place and then renamed, so that
 * neither an interrupted run nor a second one at the same time leaves half of it.
 */
export async function cached(
  name: string,
  inputs: string[],
  fill: (scratch: string, place: string) => Promise<unknown>,
): Promise<string> {
  const key = createHash("sha256").update(JSON.stringify(inputs)).digest("hex").slice(0, 12);
  const place = join(CACHE, `${name}-${key}`);
  if (existsSync(place)) return place;
  console.error(`Preparing ${place}…`);
  mkdirSync(CACHE, { recursive: true });
  const scratch = mkdtempSync(`${place}.partial-`);
  try {
    await fill(scratch, place);
    if (!existsSync(place)) renameSync(scratch, place);
    return place;
  } finally {
    rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  }
}
