import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { allHave, crashOnBad, fleet, hasty, NO_SWEEPS } from "../support/fleet.ts";
import { configKey, configMap, secretKey, workload } from "../support/manifests.ts";
import { recordingSink } from "../support/servers.ts";
import { db, optedIn, recorded } from "../support/stages.ts";

const cluster = useCluster();

describe.concurrent("the value is not blamed", () => {
  test("for the two exits that an app has at every start, but it is for more", async ({ expect }) => {
    const space = await cluster.space();
    const starts = new Map();
    cluster.kubelet.timings.set(space.name, { crash: 200, backOff: 1500 });
    cluster.kubelet.crashes.set(space.name, ({ name, config }) => {
      starts.set(name, (starts.get(name) ?? 0) + 1);
      return starts.get(name) <= 2 || config.password === "bad";
    });
    await space.start("run", [...NO_SWEEPS, "--soak", "2s"]);
    await space.deploy(db(), workload("app"));
    await waitFor("the third start", () => [...starts.values()][0] === 3);
    await space.rolledOut("app");
    await space.set("secret/db", { password: "two" });
    await space.logged({ reason: "Completed" });
    expect([[...starts.values()], await space.events("app", "Failed")]).toEqual([[3, 3], []]);
    await space.set("secret/db", { password: "bad" });
    expect((await space.event("app", "Failed")).message).toContain("1 of 1 new pods exit with code 1.");
  });

  const waiting = (reason, message) => ({
    containerStatuses: [
      {
        name: "app",
        image: "app",
        imageID: "",
        ready: false,
        restartCount: 0,
        state: { waiting: { reason, message } },
      },
    ],
  });
  async function keptOut(status) {
    const { space, flights } = await fleet(cluster, "", ["a", "b"], hasty);
    cluster.kubelet.unschedulable.add(space.name);
    await space.set("secret/db", { password: "two" });
    const { metadata } = (await space.podObjects(3)).find(({ spec }) => !spec.nodeName);
    await cluster.request("PATCH", `/api/v1/namespaces/${space.name}/pods/${metadata.name}/status`, {
      status,
    });
    return { space, flights, message: (await space.event("a", "Failed")).message };
  }

  test.for([
    [
      "the scheduler says Unschedulable: 0/3 nodes are available: 3 Insufficient cpu",
      {
        conditions: [
          {
            type: "PodScheduled",
            status: "False",
            reason: "Unschedulable",
            message: "0/3 nodes are available: 3 Insufficient cpu.",
          },
        ],
      },
    ],
    [
      'the kubelet says ImagePullBackOff: Back-off pulling image "app:1"',
      waiting("ImagePullBackOff", 'Back-off pulling image "app:1"'),
    ],
  ])("where %s, and another consumer is the first", async ([said, status], { expect }) => {
    const { space, message } = await keptOut(status);
    expect(message).toContain(`(${said}), for which the value is not blamed`);
    await waitFor("the next roll", () => space.changes("b"));
    expect((await space.queue()).halts).toEqual([]);
  });

  test("unless the runtime refuses the container, whose words are not passed on", async ({ expect }) => {
    const { space, message } = await keptOut(
      waiting("CreateContainerError", "invalid variable password=c4n4ry"),
    );
    expect(message).toContain("(the kubelet says CreateContainerError).");
    await space.waits("b", "Halted");
    expect(JSON.stringify([await space.record("a"), space.reroll.output])).not.toContain("c4n4ry");
  });

  test("for an older pod that takes its grace period, which is longer than the deadline", async ({
    expect,
  }) => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    const app = workload("app", { kind: "StatefulSet", annotations: optedIn({ "progress-deadline": "3s" }) });
    app.spec.template.spec.terminationGracePeriodSeconds = 7;
    await space.deploy(db(), app);
    cluster.kubelet.timings.set(space.name, { stop: 5500 });
    await space.set("secret/db", { password: "two" });
    await space.logged({ reason: "Completed" });
    expect(await space.events("statefulset/app", "Failed")).toEqual([]);
  });
});

describe.concurrent("a value that is no longer well formed", () => {
  const volumes = [{ name: "conf", configMap: { name: "conf" } }];
  const conf = (data) => configMap("conf", { "app.json": '{"a": 1}', "page.yaml": "{{ template", ...data });

  test("is held with one message, shows nothing of itself, and goes out once it is fixed", async ({
    expect,
    onTestFinished,
  }) => {
    const [space, chat] = [await cluster.space(), await recordingSink(onTestFinished)];
    await space.start("run", NO_SWEEPS, { REROLL_NOTIFY_URL: chat.url });
    await space.deploy(conf(), workload("a", { volumes }), workload("b", { volumes }));
    await space.set("configmap/conf", { "app.json": '{\n  "a": "c4n4ry"\n  "b": 2\n}' });
    const said = "configmap/conf:app.json is not valid JSON at line 3";
    for (const name of ["a", "b"]) {
      expect(await space.event(name, "Malformed")).toMatchObject({
        type: "Warning",
        message: expect.stringContaining(said),
      });
      expect([(await recorded(space, "held", name)).status.reason, await space.checked(name)]).toEqual([
        "Malformed",
        0,
      ]);
    }
    await waitFor("the message", () => chat.events.length > 0);
    const status = await space.cli(["status"]);
    expect(JSON.stringify([status, chat.events, space.reroll.output, await space.record("a")])).not.toContain(
      "c4n4ry",
    );

    await space.set("configmap/conf", { "app.json": '{"a": 2}', "page.yaml": "{{ another template" });
    expect([await space.rolled("a"), await space.rolled("b")]).toEqual([1, 1]);
    expect(chat.events.filter(({ data }) => data.event === "held")).toMatchObject([
      { data: { text: expect.stringContaining(said) } },
    ]);
  });

  test("is reported by plan, and let through by resume, which does not cover the next", async ({
    expect,
  }) => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy(conf({ "b.toml": "a = 1" }), workload("app", { volumes }));
    const bad = conf({ "app.json": "{", "b.toml": "a = 1" });
    expect(await space.cli(["plan", "--check", "-f", "-"], { input: JSON.stringify(bad) })).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/break .*app.json is not valid JSON at line 1/),
    });
    await space.set("configmap/conf", bad.data);
    await space.waits("app", "Malformed");
    const stillBad = JSON.stringify(conf({ "app.json": "{ x" }));
    expect((await space.cli(["plan", "--check", "-f", "-"], { input: stillBad })).code).toBe(1);
    expect((await space.cli(["resume", "configmap/conf"])).stdout).toContain("goes on to 1 workload");
    expect(await space.rolled("app")).toBe(1);
    await space.set("configmap/conf", { "b.toml": "a = " });
    await space.waits("app", "Malformed");
  });
});

test.concurrent("reroll fail halts a change after its soak, until somebody resumes", async ({
  expect,
  onTestFinished,
}) => {
  const [space, chat] = [await cluster.space(), await recordingSink(onTestFinished)];
  await space.start("run", NO_SWEEPS, { REROLL_NOTIFY_URL: chat.url });
  await space.deploy(db(), workload("a"), workload("b", { annotations: optedIn({ frozen: "true" }) }));
  const fail = (...more) => space.cli(["fail", "secret/db", "--reason", "logins fail", ...more]);
  expect((await fail()).stderr).toContain("knows of no change");
  await space.set("secret/db", { password: "two" });
  await space.change({ done: 1 });
  expect((await fail("--change", "other")).stderr).toContain("Nothing is done");
  expect((await fail()).stdout).toContain("It has reached 1 of 2 workloads");
  await space.annotate("b", { "reroll.dev/frozen": null });
  expect((await space.event("b", "Halted")).message).toContain("has stopped it: logins fail");
  await space.change({ state: "halted", cause: "logins fail" });
  await waitFor("the message", () =>
    chat.events.find(({ data }) => data.event === "halted" && data.text.includes("logins fail")),
  );

  await space.cli(["resume", "secret/db"]);
  await allHave(space, ["b"], "two");
  await space.change({ state: "done" });
  await fail();
  await space.change({ state: "halted", done: 2 });
  expect(await space.cli(["wait", "secret/db", "--timeout", "0s"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("logins fail"),
  });
  await space.set("secret/db", { password: "three" });
  await allHave(space, ["a", "b"], "three");
});

test("a failure names the source of an unfinished roll before it too", async ({ expect }) => {
  const space = await cluster.space();
  await space.start("run", [...NO_SWEEPS, "--soak", "1h"]);
  const env = [secretKey("db", "password"), configKey("settings", "mode")];
  await space.deploy(db(), configMap("settings", { mode: "old" }), workload("app", { env }));
  await space.set("secret/db", { password: "bad" });
  await space.event("app", "Rolled");
  crashOnBad(space);
  await space.set("configmap/settings", { mode: "new" });
  await waitFor("the second roll", async () => (await space.stored("app")).rolls.length > 1);
  expect((await recorded(space, "failed")).status.detail).toContain("configmap/settings, secret/db");
});
