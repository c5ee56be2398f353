import { describe, test } from "vitest";
import { useCluster } from "../support/cluster.ts";
import { NO_SWEEPS } from "../support/fleet.ts";
import { workload } from "../support/manifests.ts";
import { kubectlReplace } from "../support/rivals.ts";
import { nextSecond } from "../support/space.ts";
import { db, optedIn } from "../support/stages.ts";

const cluster = useCluster({ command: ["run", ...NO_SWEEPS] });

const KEY = { env: { REROLL_KEY_NAMESPACE: "reroll-system" } };

async function deployed(...objects) {
  const space = await cluster.space();
  await space.deploy(...objects);
  return space;
}

async function expectWait(expect, space, reason) {
  await space.set("secret/db", { password: "two" });
  await space.waits("app", reason);
  expect(await space.checked("app")).toBe(0);
}

describe.concurrent("guards", () => {
  test("approval on a namespace holds its workloads, except one that says auto", async ({ expect }) => {
    const space = await deployed(
      db(),
      workload("app"),
      workload("web", { annotations: optedIn({ approval: "auto" }) }),
    );
    await space.annotateNamespace({ "reroll.dev/approval": "manual" });
    await expectWait(expect, space, "AwaitingApproval");
    expect(await space.rolled("web")).toBe(1);
    await space.cli(["approve", "deploy/app"], KEY);
    expect(await space.rolled("app")).toBe(1);
  });

  test("frozen on a source holds its changes", async ({ expect }) => {
    const space = await deployed(db("one", { "reroll.dev/frozen": "true" }), workload("app"));
    await expectWait(expect, space, "Frozen");
    expect((await space.event("app", "Frozen")).message).toContain("secret/db is frozen");
    await space.annotate("secret/db", { "reroll.dev/frozen": null });
    expect(await space.rolled("app")).toBe(1);
  });

  test("a key that is unknown or misplaced warns at once, shows in explain, and is never quoted", async ({
    expect,
  }) => {
    const space = await deployed();
    await space.annotateNamespace({ "reroll.dev/freeze": "true", "reroll.dev/after": "deployment/x" });
    await space.annotate("secret/db", {
      "reroll.dev/max-inflight": "hunter2",
      "reroll.io/ignore": "hunter2",
    });
    await space.patch("app", { metadata: { labels: { "reroll.dev/soaking": "5m" } } });
    const expected = [
      "reroll.dev/after on its namespace has no effect. It belongs on a workload.",
      "reroll.dev/freeze on its namespace counts as reroll.dev/frozen.",
      'reroll.dev/max-in-flight on secret/db counts as "1".',
      "reroll.dev/max-inflight on secret/db counts as reroll.dev/max-in-flight.",
      "reroll.dev/soaking has no effect. Write ",
      "reroll.io/ignore on secret/db has no effect. Write reroll.dev/ignore.",
    ].map((text) => expect.stringContaining(text));
    const warnings = async () =>
      (await space.events("app", "InvalidAnnotation")).map(({ message }) => message).sort();
    await expect.poll(warnings, { timeout: 30_000 }).toEqual(expected);
    expect((await space.json(["explain", "deploy/app"], KEY)).noEffect.sort()).toEqual(expected);
    const { stdout } = await space.cli(["explain", "secret/db"], KEY);
    expect(stdout).toContain("max-inflight on secret/db counts as");
    await expectWait(expect, space, "Frozen");
    expect(stdout + space.reroll.output).not.toContain("hunter2");
  });
});

describe.concurrent("a brake does not vanish by accident", () => {
  test("when a source loses it in the write that brings a new value", async ({ expect }) => {
    const space = await deployed(db("one", { "reroll.dev/frozen": "true" }), workload("app"));
    await cluster.request("PUT", space.path("secret/db"), db("two"));
    await space.waits("app", "Frozen");
    expect((await space.event("app", "SettingKept")).message).toContain("run reroll unfreeze secret/db");
    await cluster.request("PUT", space.path("secret/db"), db("three"));
    expect(await space.checked("app")).toBe(0);
    await space.cli(["unfreeze", "secret/db"], KEY);
    expect(await space.rolled("app")).toBe(1);
    await space.set("secret/db", { password: "four" });
    expect(await space.rolled("app", 2)).toBe(2);
  });

  test("when kubectl rollout undo takes an opt-in and an approval away", async ({ expect }) => {
    const space = await cluster.space();
    await space.run(db(), workload("app", { annotations: {} }));
    await space.setImage("app", "app:2");
    await space.rolledOut("app");
    await space.annotate("app", optedIn({ approval: "manual" }));
    await space.tracked("app");
    await space.kubectl(["rollout", "undo", "deployment/app"]);
    await space.rolledOut("app");
    expect((await space.get("app")).metadata.annotations).not.toHaveProperty(["reroll.dev/enabled"]);
    expect((await space.event("app", "SettingKept")).type).toBe("Warning");
    await space.set("secret/db", { password: "two" });
    await space.waits("app", "AwaitingApproval");
    await space.annotate("app", { "reroll.dev/approval": "auto" });
    expect(await space.rolled("app", 3)).toBe(3);
    await space.annotate("app", { "reroll.dev/enabled": "false" });
    expect((await space.event("app", "OptedOut")).message).toContain("no longer tracks");
  });

  test("but it goes with a new release that leaves it out", async ({ expect }) => {
    const space = await deployed(db(), workload("app", { annotations: optedIn({ approval: "manual" }) }));
    await kubectlReplace(space, [workload("app", { image: "app:2" })]);
    await space.rolledOut("app");
    await space.undisturbed("app");
    await nextSecond();
    await space.set("secret/db", { password: "two" });
    expect([await space.rolled("app", 2), await space.events("app", "SettingKept")]).toEqual([2, []]);
  });
});

describe.concurrent("reroll freeze", () => {
  test("holds a workload with no write to it, through a rollout undo and a replace", async ({ expect }) => {
    const space = await deployed();
    await space.setImage("app", "app:2");
    await space.rolledOut("app");
    const { resourceVersion } = (await space.get("app")).metadata;
    await space.cli(["freeze", "deploy/app", "--reason", "sale\n<b>"], KEY);
    expect((await space.get("app")).metadata.resourceVersion).toBe(resourceVersion);
    await space.set("secret/db", { password: "two" });
    expect((await space.event("app", "Frozen")).message).toContain('the workload ("sale\\n<b>") is frozen');
    await space.set("secret/db", { password: "one" });
    await space.kubectl(["rollout", "undo", "deployment/app"]);
    await kubectlReplace(space, [workload("app")]);
    await space.rolledOut("app");
    await space.set("secret/db", { password: "three" });
    await space.waits("app", "Frozen");
    expect(await space.checked("app")).toBe(2);
    expect(await space.json(["unfreeze", "deployment", "app"], KEY)).toMatchObject([{ frozen: false }]);
    expect([await space.rolled("app", 3), space.passwords("app")]).toEqual([3, ["three"]]);
  });

  test("holds a namespace until a time, and a second order replaces the first", async ({ expect }) => {
    const space = await deployed();
    const target = `namespace/${space.name}`;
    await space.cli(["freeze", target], KEY);
    await expectWait(expect, space, "Frozen");
    const [{ until }] = await space.json(["freeze", target, "--until", "4s"], KEY);
    expect(await space.rolled("app")).toBe(1);
    expect(await space.rolledAt("app")).toBeGreaterThanOrEqual(Date.parse(until));
  });

  test("holds a source, also when that is made anew", async ({ expect }) => {
    const space = await deployed();
    await space.cli(["freeze", "secret/db"], KEY);
    await space.delete("secret/db");
    await space.create(db("two"));
    await space.waits("app", "Frozen");
    expect((await space.json(["explain", "secret/db"], KEY)).frozen).toBe(true);
    await space.cli(["unfreeze", "secret/db"], KEY);
    expect(await space.rolled("app")).toBe(1);
  });

  test("ends no freeze that is written on the workload, and says so", async ({ expect }) => {
    const space = await deployed(
      db(),
      workload("app", { metadata: { labels: { "reroll.dev/frozen": "true" } } }),
    );
    expect(await space.cli(["unfreeze", "deploy/app"], KEY)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("remove it there"),
    });
    await expectWait(expect, space, "Frozen");
  });

  test("with an end does not shorten somebody else's freeze", async ({ expect }) => {
    const space = await deployed(db(), workload("app", { annotations: optedIn({ frozen: "true" }) }));
    expect(await space.json(["freeze", "deploy/app", "--until", "1h"], KEY)).toEqual([
      {
        target: "deployment/app",
        frozen: true,
        notes: [expect.stringContaining("reroll.dev/frozen freezes deployment/app too")],
      },
    ]);
  });

  test.for([
    [[], "Name workloads"],
    [["secret/db"], "No tracked workload"],
    [["deploy/none"], "There is no deployment/none"],
    [["deploy/app", "--until", "2020-01-01T00:00:00Z"], "must be in the future"],
    [["deploy/app", "--until", "tomorrow"], "takes a duration such as 2h"],
    [["--cluster"], "No reroll has its Secret"],
  ])("refuses %j", async ([args, message], { expect }) => {
    const space = await cluster.space();
    expect(await space.cli(["freeze", ...args])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  });
});

test("reroll freeze --cluster holds a namespace that is made later", async ({ expect }) => {
  await (await cluster.space()).cli(["freeze", "--cluster", "--reason", "incident"], KEY);
  const space = await deployed();
  await expectWait(expect, space, "Frozen");
  expect((await space.json(["status"], KEY)).workloads[0].detail).toContain(
    'the cluster ("incident") is frozen',
  );
  await space.cli(["unfreeze", "--cluster"], KEY);
  expect(await space.rolled("app")).toBe(1);
});
