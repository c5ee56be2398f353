import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { crashOnBad } from "../support/fleet.ts";
import { configKey, configMap, ON, secret, secretKey, workload } from "../support/manifests.ts";
import { KEY_RULES, RULES } from "../support/rules.ts";
import { apiProxy } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { db, optedIn } from "../support/stages.ts";

const cluster = useCluster();

const ARGS = ["--settle", "0s", "--pending-interval", "0s"];
const annotations = { ...ON, "reroll.dev/strategy": "evict" };
const onDelete = (kind, replicas) =>
  workload("app", {
    kind,
    annotations,
    probe: true,
    spec: { replicas, updateStrategy: { type: "OnDelete" } },
  });

async function deployed(manifest, env) {
  const space = await cluster.space();
  await space.start("run", ARGS, env);
  await space.deploy(secret("db", { password: "one" }), manifest);
  return space;
}

const done = (space, id) => space.logged({ workload: id, reason: "Completed" });
const evicted = (space) => [...new Set(space.reroll.find({ message: "Evicted" }).map(({ pod }) => pod))];

describe.concurrent("strategy: evict", () => {
  test.for([
    ["daemonset/app", onDelete("DaemonSet"), ["two"]],
    ["deployment/app", workload("app", { annotations, spec: { replicas: 2 } }), ["two", "two"]],
  ])(
    "replaces the pods of %s, and leaves the template alone",
    async ([id, manifest, passwords], { expect }) => {
      const space = await deployed(manifest);
      await space.set("secret/db", { password: "two" });
      await done(space, id);
      await space.rolledOut(id);
      expect([await space.checked(id), space.passwords(id)]).toEqual([0, passwords]);
      expect((await space.events(id)).map(({ reason }) => reason).sort()).toEqual(["Rolled", "Tracking"]);
    },
  );

  test("goes one ready pod at a time, under three instances and after a crash", async ({
    expect,
    onTestFinished,
  }) => {
    const proxy = await apiProxy(cluster, onTestFinished);
    const id = "statefulset/app";
    const space = await deployed(onDelete("StatefulSet", 3), proxy.env);
    const accepted = () =>
      proxy.requests
        .filter(({ path, status }) => path.endsWith("/eviction") && status === 201)
        .map(({ path }) => path.split("/").at(-2));
    cluster.kubelet.pulling.add(space.name);
    await space.set("secret/db", { password: "two" });
    await waitFor("the first eviction", () => space.pods(id).length === 2);
    await space.reroll.stop("SIGKILL");
    await Promise.all([1, 2, 3].map(() => space.start("run", ARGS, proxy.env)));
    await space.checked(id);
    expect([[...new Set(accepted())], space.passwords(id)]).toEqual([["app-2"], ["one", "one"]]);
    cluster.kubelet.pulling.delete(space.name);
    await waitFor("the new pods", () => space.passwords(id).join() === "two,two,two");
    expect([...new Set(accepted())]).toEqual(["app-2", "app-1", "app-0"]);
  });

  test("stops at a pod that a bad value breaks, and the fix replaces that one first", async ({ expect }) => {
    const id = "statefulset/app";
    const space = await deployed(onDelete("StatefulSet", 2));
    cluster.kubelet.failsProbe.set(space.name, (pod) => pod.config.password === "bad");
    await space.set("secret/db", { password: "bad" });
    await waitFor("the broken pod", () => space.passwords(id).includes("bad"));
    await space.checked(id);
    expect(space.passwords(id).sort()).toEqual(["bad", "one"]);
    await space.set("secret/db", { password: "fixed" });
    await done(space, id);
    expect(evicted(space)).toEqual(["app-1", "app-0"]);
    await expect.poll(() => space.passwords(id)).toEqual(["fixed", "fixed"]);
  });

  test("leaves a pod that got the value during a freeze, unless the roll is forced", async ({ expect }) => {
    const id = "statefulset/app";
    const space = await deployed(onDelete("StatefulSet", 2));
    await space.cli(["freeze", id]);
    await space.set("secret/db", { password: "two" });
    await space.waits(id, "Frozen");
    await nextSecond();
    await space.kubectl(["delete", "pod", "app-1"]);
    await waitFor("its successor", () => space.passwords(id).sort().join() === "one,two");
    await space.rolledOut(id);
    await space.cli(["unfreeze", id]);
    await done(space, id);
    expect([evicted(space), space.passwords(id)]).toEqual([["app-0"], ["two", "two"]]);

    const uids = async () => (await space.podObjects(2)).map(({ metadata }) => metadata.uid);
    const before = await uids();
    expect((await space.json(["explain", id])).lastRoll).toMatchObject({ cause: "secret/db" });
    await space.cli(["sync", id, "--force"]);
    await space.checked(id);
    await waitFor("two new pods", async () => (await uids()).every((uid) => !before.includes(uid)));
  });

  test("says that a freeze holds it up, and passes that when it is forced", async ({ expect }) => {
    const id = "statefulset/app";
    const space = await deployed(onDelete("StatefulSet", 2));
    cluster.kubelet.pulling.add(space.name);
    await space.set("secret/db", { password: "two" });
    await waitFor("the first eviction", () => evicted(space).length > 0);
    await space.cli(["freeze", id]);
    cluster.kubelet.pulling.delete(space.name);
    await waitFor("the pause", async () => (await space.stored(id)).health?.phase === "Paused");
    expect((await space.record(id)).status.detail).toContain("the workload is frozen");
    await space.cli(["sync", id, "--force"]);
    await waitFor("the new pods", () => space.passwords(id).join() === "two,two");
  });

  test("replaces only the broken pod when a bad value is put back", async ({ expect }) => {
    const id = "statefulset/app";
    const space = await deployed(onDelete("StatefulSet", 3));
    // A pod from the second of the bad write may have read it.
    await nextSecond();
    cluster.kubelet.failsProbe.set(space.name, (pod) => pod.config.password === "bad");
    await space.set("secret/db", { password: "bad" });
    await waitFor("the broken pod", () => space.passwords(id).includes("bad"));
    await space.set("secret/db", { password: "one" });
    await done(space, id);
    expect([evicted(space), space.passwords(id)]).toEqual([["app-2"], ["one", "one", "one"]]);
  });

  test("honours a PodDisruptionBudget", async ({ expect }) => {
    const id = "statefulset/app";
    const space = await deployed(onDelete("StatefulSet", 2));
    const spec = { minAvailable: 2, selector: { matchLabels: { app: "app" } } };
    await space.create({
      apiVersion: "policy/v1",
      kind: "PodDisruptionBudget",
      metadata: { name: "app" },
      spec,
    });
    await space.set("secret/db", { password: "two" });
    expect((await space.event(id, "EvictionRefused")).message).toContain("disruption budget");
    expect(space.passwords(id)).toEqual(["one", "one"]);
    expect((await space.json(["status"])).workloads).toMatchObject([
      { state: "rolling", detail: expect.stringMatching(/pod\/app-1.*disruption budget/) },
    ]);
    await cluster.request("PATCH", `/apis/policy/v1/namespaces/${space.name}/poddisruptionbudgets/app`, {
      spec: { minAvailable: 1 },
    });
    await waitFor("the new pods", () => space.passwords(id).join() === "two,two");
  });

  test("without the permission, says which it is", async ({ expect }) => {
    const account = await cluster.account();
    await account.grant([...RULES, ...KEY_RULES]);
    const space = await deployed(onDelete("StatefulSet", 1), account.env);
    await space.set("secret/db", { password: "two" });
    expect((await space.event("statefulset/app", "EvictionRefused")).message).toMatch(
      /"pods\/eviction".*evict\.enabled/,
    );
    await account.grant([{ apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"] }]);
    await waitFor("the new pod", () => space.passwords("app").join() === "two");
  });
});

describe.concurrent("an eviction that is the first wave", () => {
  const id = "statefulset/app";

  async function leading(settings) {
    const space = await cluster.space();
    await space.start("run", ARGS);
    const app = workload("app", {
      kind: "StatefulSet",
      annotations: optedIn({ strategy: "evict", wave: "first", ...settings }),
      env: [secretKey("db", "password"), configKey("settings", "mode")],
      spec: { replicas: 2, updateStrategy: { type: "OnDelete" } },
    });
    const slow = configMap("settings", { mode: "old" });
    slow.metadata.annotations = { "reroll.dev/settle": "5m" };
    await space.deploy(db(), slow, app, workload("next"));
    return space;
  }

  /** Gives `app-1` the password during a freeze, and starts the roll. */
  async function rollAfter(space, password, meanwhile) {
    await space.cli(["freeze", "secret/db"]);
    await space.set("secret/db", { password });
    await space.waits(id, "Frozen");
    await nextSecond();
    await meanwhile();
    await waitFor("one pod to have it", () => space.passwords(id).includes(password));
    await space.rolledOut(id);
    await space.cli(["unfreeze", "secret/db"]);
    await space.event(id, "Rolled");
  }

  test("halts the change if that breaks a pod which had it already", async ({ expect }) => {
    const space = await leading();
    await space.create({
      apiVersion: "policy/v1",
      kind: "PodDisruptionBudget",
      metadata: { name: "app" },
      spec: { maxUnavailable: 0, selector: { matchLabels: { app: "app" } } },
    });
    await rollAfter(space, "bad", () => space.kubectl(["delete", "pod", "app-1"]));
    crashOnBad(space);
    await cluster.kubelet.exit(space.name, "app-1", 1);
    await space.waits("next", "Halted");
    expect([evicted(space), space.passwords("next")]).toEqual([[], ["one"]]);
  });

  /** Has the container of `app-1` exit, and waits until it is back. */
  async function crash(space) {
    const restarts = async () => {
      const { status } = (await space.podObjects(3)).find(({ metadata }) => metadata.name === "app-1");
      return status.containerStatuses?.[0].ready ? status.containerStatuses[0].restartCount : -1;
    };
    await waitFor("it to run", async () => (await restarts()) >= 0);
    const before = await restarts();
    await cluster.kubelet.exit(space.name, "app-1", 1);
    await waitFor("the restart", async () => (await restarts()) > before);
    await nextSecond();
  }

  test("waits for a pod that has the value and has crashed before, and fails only if it does so again", async ({
    expect,
  }) => {
    const space = await leading({ soak: "1h" });
    await rollAfter(space, "two", async () => {
      await space.kubectl(["delete", "pod", "app-1"]);
      await crash(space);
      await crash(space);
    });
    await nextSecond();
    await space.checked(id);
    expect([(await space.stored(id)).state, evicted(space)]).toEqual(["rolling", []]);
    await cluster.kubelet.exit(space.name, "app-1", 1);
    await space.waits("next", "Halted");
  });

  test.for([
    ["another source settles", (space) => space.set("configmap/settings", { mode: "new" })],
    ["it is frozen", (space) => space.annotate(id, { "reroll.dev/frozen": "true" })],
  ])("keeps the next waiting for its new pod's soak while %s", async ([, interrupt], { expect }) => {
    const space = await leading({ soak: "1h" });
    cluster.kubelet.pulling.add(space.name);
    await space.set("secret/db", { password: "two" });
    await waitFor("the first eviction", () => evicted(space).length > 0);
    await interrupt(space);
    await space.checked(id);
    cluster.kubelet.pulling.delete(space.name);
    await waitFor("the pause", async () => (await space.stored(id)).health?.phase === "Paused");
    expect((await space.stored(id)).slot.idle).toBeUndefined();
    await space.waits("next", "AwaitingWave");
  });
});
