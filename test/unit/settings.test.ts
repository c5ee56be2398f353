import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { COMMON } from "../../infra/settings-table.ts";
import { flagName } from "../../infra/variables.ts";
import { readNamespace } from "../../shared/decision/levels.ts";
import { readPacing } from "../../shared/decision/pacing.ts";
import { AnnotationReader } from "../../shared/policy/annotation-reader.ts";
import { LEVELS, SETTINGS } from "../../shared/policy/settings.ts";
import { readSpread } from "../../shared/policy/waves.ts";

const written = (settings, form = "annotations") => ({
  annotations: {},
  labels: {},
  [form]: Object.fromEntries(
    Object.entries(settings).map(([name, value]) => [
      name.includes("/") ? name : `reroll.dev/${name}`,
      value,
    ]),
  ),
});

function settingsOf(workload, namespace = {}, installation = {}) {
  const outer = readNamespace(written(namespace), installation).reader;
  const reader = new AnnotationReader(written(workload), { outer });
  return { ...readPacing(reader, {}, { soak: 30_000 }).pacing, warnings: reader.unheeded() };
}

test("the manual's table has each setting, on just the levels that take it", () => {
  const rows = [
    ...readFileSync("docs/settings.md", "utf8").matchAll(/^\| \[?`reroll\.dev\/([\w-]+)`[^|]*\|(.*)$/gm),
  ];
  const levelsOf = (cells) => LEVELS.filter((_level, i) => cells.split("|")[i].trim());
  expect(Object.fromEntries(rows.map(([, name, cells]) => [name, levelsOf(cells)]))).toEqual(
    Object.fromEntries(Object.entries(SETTINGS).map(([name, { on }]) => [name, on])),
  );
});

test("each setting of the installation has a flag", () => {
  const flags = Object.entries(COMMON).map(([key, row]) => flagName(key, row).replace(/^no-/, ""));
  const names = Object.keys(SETTINGS).filter((name) => SETTINGS[name].on.includes("installation"));
  expect(names.filter((name) => !flags.includes(name))).toEqual(["enabled"]);
  expect(() => COMMON.waves.read("3,2")).toThrow(/^Write growing totals/);
});

test.for([
  ["cooldown", "cooldown", ["1s", "2s", "3s"], [1000, 2000, 3000]],
  ["approval", "approval", ["manual", "auto", "manual"], [true, false, true]],
  ["on-failure", "rollsBack", ["rollback", "none", "rollback"], [true, undefined, true]],
  ["progress-deadline", "progressDeadline", ["1s", "2s", "3s"], [1000, 2000, 3000]],
  ["strategy", "strategy", ["evict", "rollout", "evict"], ["evict", "rollout", "evict"]],
])("the nearest %s wins", ([name, field, [own, namespace, flag], expected]) => {
  const installation = { [name.replace(/-(.)/, (_, letter) => letter.toUpperCase())]: flag };
  const all = [
    settingsOf({ [name]: own }, { [name]: namespace }, installation),
    settingsOf({}, { [name]: namespace }, installation),
    settingsOf({}, {}, installation),
  ];
  expect(all.map((each) => each[field])).toEqual(expected);
});

test("a source falls back on its namespace, where a setting can be a label too", () => {
  const outer = readNamespace(written({ "max-in-flight": "2", waves: "3" }, "labels"), {
    waves: "100%",
  }).reader;
  const reader = new AnnotationReader(written({ waves: "5" }), { level: "source", outer });
  expect(readSpread(reader)).toEqual({ waves: "5,100%", maxInFlight: "2" });
});

test.for([
  ["freeze", "true", { frozen: true }],
  ["paused", "true", { frozen: true }],
  ["reroll.io/frozen", "true", { frozen: true }],
  ["freeze-until", "2030-01-01T00:00:00Z", { frozenUntil: Date.parse("2030-01-01T00:00:00Z") }],
  ["aproval", "manual", { approval: true }],
  ["windows", "02:00-04:00", { window: "02:00-04:00" }],
])("the near miss %s brakes, and warns", ([name, value, expected]) => {
  expect(settingsOf({ [name]: value })).toMatchObject({
    ...expected,
    warnings: [expect.stringContaining("counts as")],
  });
});

test("a near miss of anything else has no effect, and a label of version 0.1 is none", () => {
  expect(settingsOf({ soke: "0s", approved: "abc", rolling: "x" })).toMatchObject({
    soak: 30_000,
    approval: false,
    warnings: [expect.stringContaining("reroll.dev/soke has no effect")],
  });
});
