import { describe, test } from "vitest";
import { useCluster } from "../support/cluster.ts";
import { NO_SWEEPS } from "../support/fleet.ts";
import { workload } from "../support/manifests.ts";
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
    await space.annotateNamespace({ "reroll.dev/freeze": "true", "reroll.dev/cooldown": "1h" });
    await space.annotate("secret/db", {
      "reroll.dev/max-inflight": "hunter2",
      "reroll.io/ignore": "hunter2",
    });
    await space.patch("app", { metadata: { labels: { "reroll.dev/soak": "5m" } } });
    const expected = [
      "reroll.dev/cooldown on its namespace has no effect. There, reroll reads only",
      "reroll.dev/freeze on its namespace has no effect. Write reroll.dev/frozen.",
      "reroll.dev/max-inflight on secret/db has no effect. Write reroll.dev/max-in-flight.",
      "reroll.dev/soak has no effect as a label.",
      "reroll.io/ignore on secret/db has no effect. Write reroll.dev/ignore.",
    ].map((text) => expect.stringContaining(text));
    const warnings = async () =>
      (await space.events("app", "InvalidAnnotation")).map(({ message }) => message).sort();
    await expect.poll(warnings, { timeout: 30_000 }).toEqual(expected);
    expect((await space.json(["explain", "deploy/app"], KEY)).noEffect.sort()).toEqual(expected);
    const { stdout } = await space.cli(["explain", "secret/db"], KEY);
    expect(stdout).toContain("max-inflight on secret/db has no effect");
    expect(stdout + space.reroll.output).not.toContain("hunter2");
  });
});

describe.concurrent("reroll freeze", () => {
  test("holds a workload under its own field manager, through a rollout undo", async ({ expect }) => {
    const space = await deployed();
    await space.setImage("app", "app:2");
    await space.rolledOut("app");
    await space.cli(["freeze", "deploy/app", "--reason", "sale\n<b>"], KEY);
    const { managedFields } = (await space.get("app")).metadata;
    expect(managedFields.filter((each) => JSON.stringify(each).includes('/frozen"'))).toMatchObject([
      { manager: "reroll-command" },
    ]);
    await space.set("secret/db", { password: "two" });
    expect((await space.event("app", "Frozen")).message).toContain('the workload ("sale\\n<b>") is frozen');
    await space.set("secret/db", { password: "one" });
    await space.kubectl(["rollout", "undo", "deployment/app"]);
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

  test("with an end does not shorten somebody else's freeze", async ({ expect }) => {
    const space = await deployed(db(), workload("app", { annotations: optedIn({ frozen: "true" }) }));
    expect(await space.json(["freeze", "deploy/app", "--until", "1h"], KEY)).toEqual([
      { target: "deployment/app", frozen: true, notes: [expect.stringContaining('"tester"')] },
    ]);
  });

  test.for([
    [[], "Name workloads"],
    [["secret/db"], "does not write to a source"],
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
