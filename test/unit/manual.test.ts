import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { PAGES } from "../support/manual.ts";

const anchorsOf = (page) =>
  [...readFileSync(page, "utf8").matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test("every link in the manual leads somewhere", () => {
  const broken = PAGES.flatMap((page) =>
    [...readFileSync(page, "utf8").matchAll(/\]\(([^)#]*)(?:#([^)]*))?\)/g)].flatMap(
      ([link, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor))
          ? []
          : `${page}: ${link}`;
      },
    ),
  );
  expect(broken).toEqual([]);
});

test("the pages for one plain cluster speak of no bridge, sink or Bundle", () => {
  const plain = PAGES.filter((page) => !/advanced|internals/.test(page));
  expect(
    plain.filter((page) => /\b([Bb]ridges?|[Ss]inks?|Bundles?)\b/.test(readFileSync(page, "utf8"))),
  ).toEqual([]);
});
