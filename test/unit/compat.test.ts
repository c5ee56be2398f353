import { describe, expect, test } from "vitest";
import { matchesLabels, parseLabelSelector } from "../../shared/kube/selector.ts";
import { matchPattern } from "../../shared/policy/patterns.ts";
import { policyOf } from "../../shared/policy/policy.ts";
import { isConsumed } from "../../shared/sources/dependency.ts";
import { sourceId } from "../../shared/sources/source.ts";
import { WORKLOAD_KINDS } from "../../shared/workloads/kinds.ts";
import { workloadSchema } from "../../shared/workloads/workload.ts";
import { configKey, secretKey, workload } from "../support/manifests.ts";

const R = "reloader.stakater.com";
const expand = (annotations) =>
  Object.fromEntries(
    Object.entries(annotations).map(([key, value]) => [
      key.replace("R/", `${R}/`).replace("W/", "wave.pusher.com/"),
      value,
    ]),
  );

/** The policy of a workload that reads the ConfigMap `c` and the Secret `s`. */
function policy(own, template = {}, { options = {}, inherited, kind = "Deployment" } = {}) {
  const metadata = {
    uid: "u",
    resourceVersion: "1",
    creationTimestamp: "2030-01-01T00:00:00Z",
    namespace: "shop",
  };
  const manifest = workload("app", {
    annotations: expand(own),
    templateAnnotations: expand(template),
    env: [configKey("c", "k"), secretKey("s", "k")],
    metadata,
  });
  return policyOf({ ...workloadSchema(WORKLOAD_KINDS[0]).parse(manifest), kind }, options, { inherited });
}

/** What rolls it. `?` marks a source that must carry `match`. */
function tracked(...args) {
  const { optIn, dependencies } = policy(...args);
  if (!optIn?.enabled && !args[2]?.inherited) return "";
  const mark = ({ references }) => (references.every((each) => each.ifMarked) ? "?" : "");
  return dependencies
    .filter(isConsumed)
    .map((each) => sourceId(each) + mark(each))
    .join(" ");
}

const BOTH = "configmap/c secret/s";

describe("Reloader", () => {
  test.for(["1", "t", "T", "true", "True", "TRUE"])("auto: %s is on", (word) =>
    expect(tracked({ "R/auto": word })).toBe(BOTH),
  );
  test.for(["yes", " true", "tRue", "false", ""])("auto: %j is off", (word) =>
    expect(tracked({ "R/auto": word })).toBe(""),
  );

  test.for([
    ["on the template", {}, { "R/auto": "true" }, BOTH],
    ["a typed auto", { "secret.R/auto": "true" }, {}, "secret/s"],
    [
      "false does not cancel a typed true",
      { "R/auto": "false", "configmap.R/auto": "true" },
      {},
      "configmap/c",
    ],
    [
      "false does not cancel a name",
      { "R/auto": "false", "secret.R/reload": " x, y ," },
      {},
      "secret/x secret/y",
    ],
    ["an empty key on the workload hides the template", { "R/search": "" }, { "R/auto": "true" }, ""],
    ["but only for its kind", { "secret.R/reload": "x" }, { "R/auto": "true" }, "configmap/c secret/x"],
    ["search", { "R/search": "true" }, {}, "configmap/c? secret/s?"],
    ["search takes only true", { "R/search": "True" }, {}, ""],
    ["auto and search add up", { "R/search": "true", "secret.R/auto": "1" }, {}, "configmap/c? secret/s"],
    [
      "an exclusion beats a name",
      { "R/auto": "true", "secret.R/reload": "s", "secrets.exclude.R/reload": "a, s" },
      {},
      "configmap/c",
    ],
    [
      "an exclusion on the template is not read",
      {},
      { "R/auto": "true", "secrets.exclude.R/reload": "s" },
      BOTH,
    ],
    ["ignore means nothing on a workload", { "R/auto": "true", "R/ignore": "true" }, {}, BOTH],
    ["a pause period opts nothing in", { "deployment.R/pause-period": "5m" }, {}, ""],
    ["our own false wins", { "R/auto": "true", "reroll.dev/enabled": "false" }, {}, ""],
    [
      "our own true adds to a name",
      { "secret.R/reload": "x", "reroll.dev/enabled": "true" },
      {},
      `${BOTH} secret/x`,
    ],
  ])("%s", ([, own, template, expected]) => expect(tracked(own, template)).toBe(expected));

  test.for([
    [{ "R/search": "true" }, BOTH],
    [{ "R/auto": "" }, BOTH],
    [{ "secret.R/auto": "ture" }, "configmap/c"],
    [{ "R/auto": "false", "secret.R/reload": "x" }, "secret/x"],
  ])("under --all, %j tracks %s", ([own, expected]) =>
    expect(tracked(own, {}, { inherited: true })).toBe(expected),
  );

  test("a renamed annotation replaces the usual one", () => {
    const options = { autoAnnotation: "example.com/auto" };
    expect([
      tracked({ "example.com/auto": "true" }, {}, { options }),
      tracked({ "R/auto": "true" }, {}, { options }),
    ]).toEqual([BOTH, ""]);
  });

  test("the pause period and the strategy apply to their own kinds", () => {
    const own = { "deployment.R/pause-period": "1m30s", "R/rollout-strategy": "restart" };
    expect(policy(own).peer).toEqual({ delay: 90_000 });
    expect(policy(own, {}, { kind: "Rollout" }).peer).toEqual({ strategy: "restart" });
    expect(policy({ "deployment.R/pause-period": "-5m" })).toMatchObject({ mistakes: [] });
    expect(policy({ "deployment.R/pause-period": "5" }).mistakes).toEqual([
      expect.stringContaining("no effect"),
    ]);
  });

  const names = ["app-1", "app.2", "my-app", "b", "ab", "ba"];
  test.for([
    ["app.*", ["app-1", "app.2"]],
    ["app.1", ["app-1"]],
    ["app-*", []],
    ["a|b", ["app-1", "app.2", "b", "ab"]],
    ["(?i)B", ["b"]],
  ])("the pattern %s matches %j", async ([pattern, expected]) =>
    expect(await matchPattern({ pattern, place: "p" }, names)).toEqual(expected),
  );

  test("a pattern that would backtrack for ever ends, and one that RE2 lacks or that is too much is refused", async () => {
    const match = (pattern, all = [`${"a".repeat(250)}-`]) => matchPattern({ pattern, place: "p" }, all);
    expect(await match("(a+)+")).toEqual([]);
    for (const pattern of ["(?=a)a", "(a", "(a{999}){999}", "a".repeat(300)])
      expect(await match(pattern), pattern).toMatch(/is skipped/);
    expect(
      await match(
        ".*",
        Array.from({ length: 201 }, (_, i) => `s${i}`),
      ),
    ).toMatch(/more than 200/);
  });
});

describe("Wave", () => {
  const on = { "W/update-on-config-change": "true" };
  test.for([
    [on, {}, BOTH],
    [{ "W/update-on-config-change": "True" }, {}, ""],
    [{}, on, ""],
    [{ "W/extra-secrets": "x" }, {}, ""],
    [
      { ...on, "W/extra-secrets": "x, shop/y,infra/z,a/b/c" },
      {},
      "configmap/c secret/infra/z secret/s secret/x secret/y",
    ],
  ])("%j and %j track %j", ([own, template, expected]) => expect(tracked(own, template)).toBe(expected));

  test("--compat narrows what is read", () => {
    const read = (compat) =>
      [on, { "R/auto": "true" }].map((own) => tracked(own, {}, { options: { compat } }));
    expect([read(["wave"]), read(["reloader"]), read([])]).toEqual([
      [BOTH, ""],
      ["", BOTH],
      ["", ""],
    ]);
  });
});

test.for([
  ["team=shop", true],
  ["team:shop, tier", true],
  ["tier=*,team:*", true],
  ["team in (a, shop),tier notin (db)", true],
  ["team!=shop", false],
  ["!tier", false],
  ["constructor", false],
  ["team in shop", undefined],
  [",", undefined],
])("the selector %j gives %s", ([text, expected]) => {
  const selector = parseLabelSelector(text);
  expect(selector && matchesLabels(selector, { team: "shop", tier: "web" })).toBe(expected);
});
