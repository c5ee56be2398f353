import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { jsonLines } from "./reroll.ts";

/** A journal in format 1, from a real run: four Deployments, seven rolls, two holds. Never edit it. */
export const JOURNAL = "test/fixtures/journal-v1.jsonl";

/** One in format 2: a roll, a hold and an approval, and then a halt with its fix. Never edit it. */
export const JOURNAL_2 = "test/fixtures/journal-v2.jsonl";

export const journalEvents = (path = JOURNAL) => jsonLines(readFileSync(path, "utf8"));

export const toLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join("");

/** Gives a function that writes a file for this test file's lifetime. */
export function useFiles() {
  const folder = mkdtempSync(join(tmpdir(), "reroll-files-"));
  afterAll(() => rmSync(folder, { recursive: true }));
  return (content, name = crypto.randomUUID()) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
}

/** So many times these decisions, each with an id of its own. */
export const copiesOf = (events, count) =>
  Array.from({ length: count }, () => events.map((event) => ({ ...event, id: crypto.randomUUID() }))).flat();
