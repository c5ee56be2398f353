import { beforeAll, describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { installCrd } from "../support/crds.ts";
import { crashOnBad, NO_SWEEPS } from "../support/fleet.ts";
import { ON, secret, secretKey, workload } from "../support/manifests.ts";
import { operate } from "../support/operator.ts";
import { KEY_RULES, RULES } from "../support/rules.ts";
import { nextSecond } from "../support/space.ts";
import { db, optedIn, recorded } from "../support/stages.ts";

const cluster = useCluster();
beforeAll(() => installCrd(cluster, "example.com/v1", "Factory", "factories"));

const ID = "factory/app";

/** `pods` has each one's options for `workload`, and its annotations. */
async function operated(space, pods, annotations, onTestFinished) {
  await space.create(db(), secret("own", { token: "one" }), {
    apiVersion: "example.com/v1",
    kind: "Factory",
    metadata: { name: "app", annotations },
  });
  const podOf = ({ annotations, spec, ...options }) => ({
    annotations,
    spec: { ...workload("app", options).spec.template.spec, ...spec },
  });
  const operator = operate(space, await space.get(ID), pods, podOf, onTestFinished);
  await waitFor("the pods", () => space.pods(ID).length === Object.keys(pods).length);
  operator.made.length = 0;
  return operator;
}

/** The same in a new namespace, once reroll calls the pods fresh. */
async function tracked(pods, annotations, onTestFinished) {
  const space = await cluster.space();
  await space.start("run", NO_SWEEPS);
  const operator = await operated(space, pods, annotations, onTestFinished);
  await recorded(space, "fresh", ID);
  return { space, operator };
}

const have = (space, ...passwords) =>
  waitFor(`the pods to have ${passwords}`, () => space.passwords(ID).sort().join() === passwords.join());

describe.concurrent("pods that an operator makes", () => {
  test("hold wait back between the eviction of the only one and its return", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, operator } = await tracked({ "app-0": { annotations: ON } }, {}, onTestFinished);
    operator.paused = true;
    await space.set("secret/db", { password: "two" });
    await space.podObjects(0);
    expect(await space.cli(["wait", "secret/db", "--timeout", "0s"])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(ID),
    });
    operator.paused = false;
    expect([(await space.cli(["wait", "secret/db"])).code, space.passwords(ID)]).toEqual([0, ["two"]]);
  });

  test("keep their record and its freeze while the only one is replaced", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, operator } = await tracked({ "app-0": { annotations: ON } }, {}, onTestFinished);
    const { uid } = (await space.record(ID)).metadata;
    await space.cli(["freeze", ID]);
    operator.paused = true;
    await space.kubectl(["delete", "pod", "app-0"]);
    const dependencies = async () => (await space.record(ID))?.status.dependencies.length;
    await waitFor("reroll to see that", async () => !(await dependencies()));
    operator.paused = false;
    await have(space, "one");
    await waitFor("reroll to see the next", dependencies);
    await space.set("secret/db", { password: "two" });
    await space.waits(ID, "Frozen");
    expect((await space.record(ID)).metadata.uid).toBe(uid);
  });

  test("stop when one does not come back, until a forced roll takes their number as it is", async ({
    expect,
    onTestFinished,
  }) => {
    const pods = { "app-0": {}, "app-1": {} };
    const { space } = await tracked(pods, optedIn({ "progress-deadline": "3s" }), onTestFinished);
    delete pods["app-1"];
    await space.set("secret/db", { password: "two" });
    await recorded(space, "failed", ID);
    expect(space.passwords(ID)).toEqual(["one"]);
    await space.annotate(ID, { "reroll.dev/progress-deadline": null });
    await space.cli(["sync", ID, "--force"]);
    await have(space, "two");
    await recorded(space, "fresh", ID);
  });

  test.for([
    ["a forced roll", (space) => space.cli(["sync", ID, "--force"])],
    ["a change", (space) => space.set("secret/db", { password: "two" })],
  ])(
    "are not evicted by %s while one of them is still stopping",
    async ([, start], { expect, onTestFinished }) => {
      const { space, operator } = await tracked({ "app-0": {}, "app-1": {} }, ON, onTestFinished);
      const names = async () =>
        JSON.parse(await space.kubectl(["get", "pods", "-o", "json"]))
          .items.filter(({ metadata }) => !metadata.deletionTimestamp)
          .map(({ metadata }) => metadata.name);
      const looks = async () => {
        await nextSecond();
        for (let i = 0; i < 3; i++) await space.cli(["sync", ID]);
      };
      await nextSecond();
      cluster.kubelet.lingers.set(space.name, () => true);
      operator.paused = true;
      await space.kubectl(["delete", "pod", "app-1", "--wait=false"]);
      await start(space);
      await recorded(space, "rolling", ID);
      await looks();
      expect(await names()).toEqual(["app-0"]);
      cluster.kubelet.lingers.delete(space.name);
      await space.podObjects(1);
      await looks();
      expect(await names()).toEqual(["app-0"]);
      operator.paused = false;
      await waitFor("both to be made anew", () => operator.made.join() === "app-1,app-0");
    },
  );

  test("are stale if their node gives them its copy of a replaced immutable source", async ({
    expect,
    onTestFinished,
  }) => {
    const { space } = await tracked({ "app-0": {}, "app-1": {} }, ON, onTestFinished);
    await space.delete("secret/db");
    await space.create({ ...db("two"), immutable: true });
    await have(space, "two", "two");
    await recorded(space, "fresh", ID);
    await space.delete("secret/db");
    await space.create(db("three"));
    await space.event(ID, "Cached");
    await recorded(space, "stale", ID);
    const { code } = await space.cli(["wait", "secret/db", "--timeout", "0s"]);
    expect([space.passwords(ID), code]).toEqual([["two", "two"], 1]);
  });

  test("are opted in by their own annotation, with no access to the owner, and go one at a time under their budget", async ({
    expect,
    onTestFinished,
  }) => {
    const [space, account] = [await cluster.space(), await cluster.account()];
    const more = [{ apiGroups: [""], resources: ["pods", "pods/eviction"], verbs: ["watch", "create"] }];
    await account.grant([...RULES, ...KEY_RULES, ...more], space.name);
    await space.start("run", NO_SWEEPS, account.env);
    const operator = await operated(
      space,
      { "app-0": { annotations: ON }, "app-1": { annotations: ON } },
      {},
      onTestFinished,
    );
    await recorded(space, "fresh", ID);
    const budget = {
      apiVersion: "policy/v1",
      kind: "PodDisruptionBudget",
      metadata: { name: "app" },
      spec: { minAvailable: 2, selector: {} },
    };
    await space.create(budget);
    await space.set("secret/db", { password: "two" });
    expect((await space.event(ID, "EvictionRefused")).message).toContain("disruption budget");
    await cluster.request("DELETE", `/apis/policy/v1/namespaces/${space.name}/poddisruptionbudgets/app`);

    expect((await space.cli(["wait", "secret/db"])).code).toBe(0);
    expect([space.passwords(ID), operator.made]).toEqual([
      ["two", "two"],
      ["app-1", "app-0"],
    ]);
    expect((await recorded(space, "fresh", ID)).status.rolls).toMatchObject([
      { changes: [{ keys: "password" }] },
    ]);
    expect((await space.json(["status", ID])).workloads).toMatchObject([{ workload: ID, state: "fresh" }]);
  });

  test("are opted in by their owner, wait at its gates, and go only if they read the source", async ({
    expect,
    onTestFinished,
  }) => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    const pods = { "app-0": {}, "app-1": { env: [secretKey("db", "password"), secretKey("own", "token")] } };
    const operator = await operated(space, pods, {}, onTestFinished);
    await space.annotate(ID, optedIn({ approval: "manual" }));
    await recorded(space, "fresh", ID);
    await space.set("secret/own", { token: "two" });
    await space.waits(ID, "AwaitingApproval");
    await space.cli(["approve", ID]);
    await waitFor("the new token", () => space.pods(ID).some(({ config }) => config.token === "two"));
    await recorded(space, "fresh", ID);
    expect(operator.made).toEqual(["app-1"]);

    await space.annotate(ID, { "reroll.dev/enabled": null });
    await waitFor("the record to go", async () => !(await space.record(ID)));
  });

  test.for([
    ["a change to another", (space) => space.set("secret/db", { password: "two" })],
    [
      "a forced roll",
      (space) => space.patchRecord(ID, { spec: { sync: { force: true, at: new Date().toISOString() } } }),
    ],
  ])(
    "all go when a change to one's own source interrupts %s",
    async ([, begin], { expect, onTestFinished }) => {
      const own = { probe: true, env: [secretKey("db", "password"), secretKey("own", "token")] };
      const { space, operator } = await tracked({ "app-0": {}, "app-1": own }, ON, onTestFinished);
      const isStuck = ({ name, config }) => name === "app-1" && config.token === "one";
      cluster.kubelet.failsProbe.set(space.name, (pod) => operator.made.length > 0 && isStuck(pod));
      await begin(space);
      await waitFor("the first new pod", () => operator.made.length > 0 && space.pods(ID).some(isStuck));
      await space.set("secret/own", { token: "two" });
      await waitFor("the second roll", async () => (await space.stored(ID)).rolls.length > 1);
      const { rolls } = (await recorded(space, "fresh", ID)).status;
      expect([rolls.length, operator.made.includes("app-0")]).toEqual([2, true]);
    },
  );

  test("are not fresh before they have soaked", async ({ expect, onTestFinished }) => {
    const { space } = await tracked({ "app-0": {} }, optedIn({ soak: "1h" }), onTestFinished);
    await space.set("secret/db", { password: "two" });
    await waitFor("the soak", async () => (await space.stored(ID)).reason === "Soaking");
    expect([space.passwords(ID), (await space.stored(ID)).state]).toEqual([["two"], "rolling"]);
  });

  test("stop at the first that a bad value breaks, which is also the first to get the fix", async ({
    expect,
    onTestFinished,
  }) => {
    const space = await cluster.space();
    const operator = await operated(
      space,
      { "app-0": { probe: true }, "app-1": { probe: true } },
      ON,
      onTestFinished,
    );
    await space.start("run", NO_SWEEPS);
    await recorded(space, "fresh", ID);
    crashOnBad(space);
    cluster.kubelet.failsProbe.set(space.name, (pod) => pod.config.password === "bad");
    await space.set("secret/db", { password: "bad" });
    await recorded(space, "failed", ID);
    await space.set("secret/db", { password: "two" });
    await have(space, "two", "two");
    expect(operator.made).toEqual(["app-1", "app-1", "app-0"]);
  });

  test("are never evicted if they opt out, run to an end or have no owner", async ({
    expect,
    onTestFinished,
  }) => {
    const space = await cluster.space();
    const pods = {
      "app-0": {},
      "app-1": { annotations: { "reroll.dev/enabled": "false" } },
      "app-2": { spec: { restartPolicy: "Never" } },
    };
    const operator = await operated(space, pods, ON, onTestFinished);
    await space.create({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: "bare", annotations: ON, labels: { app: "app" } },
      spec: workload("bare").spec.template.spec,
    });
    await have(space, "one", "one", "one", "one");
    await space.start("run", NO_SWEEPS);
    await space.tracked(ID);
    await space.set("secret/db", { password: "two" });
    await recorded(space, "stale", ID);
    expect([space.passwords(ID).sort(), operator.made]).toEqual([["one", "one", "one", "two"], ["app-0"]]);
  });
});
