import { readFileSync, statSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { accessibilityFaults, hasChromium, useBrowser } from "../support/browser.ts";
import { copiesOf, JOURNAL_2, journalEvents, toLines, useFiles } from "../support/journal.ts";
import { cli } from "../support/reroll.ts";

const file = useFiles();
const openPage = useBrowser();
const MARKUP = '</script><img src="x" onerror="document.title=1"><!--';

test.skipIf(!hasChromium)(
  "the page has lanes, filters and details, loads nothing, and keeps names as text",
  async () => {
    const events = journalEvents();
    const odd = journalEvents(JOURNAL_2).find(({ data }) => data.decision.action === "roll");
    Object.assign(odd.data.workload, { name: MARKUP, namespace: "<b>other" });
    odd.data.decision.reason = MARKUP;
    odd.data.snapshot.now = events[0].data.snapshot.now;
    const path = file("", "page.html");
    expect((await cli(["replay", file(toLines([...events, odd])), "--html", path])).code).toBe(1);

    const { page, requests, errors } = await openPage(pathToFileURL(path).href);
    await page.waitForSelector(".lane");
    const count = (selector) => page.locator(selector).count();

    expect([await count(".lane"), await count("button.roll"), await count("button.differs")]).toEqual([
      5, 8, 1,
    ]);
    await page.locator(".lane", { hasText: "deployment/worker" }).locator("button.roll").first().click();
    expect(await page.innerText("#detail")).toMatch(
      /shop\/deployment\/worker.*roll \(Changed\).*configmap\/settings: level.*written/s,
    );
    expect(await accessibilityFaults(page)).toEqual([]);
    await page.keyboard.press("ArrowLeft");
    await page.waitForSelector("#detail :text('wait (Settling)')");
    await page.click("button.differs");
    expect(await page.innerText("#detail h2")).toBe(`<b>other/deployment/${MARKUP}`);
    expect([await count("img, b"), await page.title()]).toEqual([0, "reroll replay"]);

    await page.selectOption("#namespace", "shop");
    expect(await count(".lane")).toBe(4);
    await page.selectOption("#source", "configmap/settings");
    expect(await count(".lane")).toBe(2);
    await page.fill("#workload", "bill");
    await page.uncheck("label.roll input");
    expect([await count(".lane"), await count("button.roll"), await count("button.hold")]).toEqual([1, 0, 1]);
    expect([requests, errors]).toEqual([[pathToFileURL(path).href], []]);
  },
);

test("10,000 large decisions make a page within a heap of 384 MiB", { timeout: 300_000 }, async () => {
  const event = journalEvents(JOURNAL_2).find(({ data }) => data.decision.action === "roll");
  event.data.snapshot.dependencies[0].restartsBecause = "x".repeat(20_000);
  const [journal, path] = [file(toLines(copiesOf([event], 10_000))), file("", "large.html")];
  const { code, stderr } = await cli(["replay", journal, "--html", path], {
    env: { NODE_OPTIONS: "--max-old-space-size=384" },
  });
  expect(stderr).toMatch(/no room for the snapshots of the last \d+ decisions.*10000 decisions/s);
  expect([code, statSync(journal).size > 200e6, statSync(path).size < 50e6]).toEqual([0, true, true]);
  const entries = JSON.parse(/id="entries"[^>]*>(.*?)<\/script>/s.exec(readFileSync(path, "utf8"))[1]);
  expect([entries.length, "snapshot" in entries[0], "snapshot" in entries.at(-1)]).toEqual([
    10_000,
    true,
    false,
  ]);
});

test("decisions that are too large even without their snapshots are refused", async () => {
  const event = journalEvents(JOURNAL_2).find(({ data }) => data.decision.action === "roll");
  event.data.write = { result: "failed", error: "x".repeat(100_000) };
  expect(
    await cli(["replay", file(toLines(copiesOf([event], 700))), "-v", "--html", file("")]),
  ).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/at most 64 MiB of decisions\. Narrow them/),
  });
});
