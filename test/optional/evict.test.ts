import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { ON, secret, workload } from "../support/manifests.ts";
import { KEY_RULES, RULES } from "../support/rules.ts";
import { apiProxy } from "../support/servers.ts";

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
    await space.kubectl(["delete", "pod", "app-1"]);
    await waitFor("its successor", () => space.passwords(id).sort().join() === "one,two");
    await space.rolledOut(id);
    await space.cli(["unfreeze", id]);
    await done(space, id);
    expect([evicted(space), space.passwords(id)]).toEqual([["app-0"], ["two", "two"]]);

    const uids = async () => (await space.podObjects(2)).map(({ metadata }) => metadata.uid);
    const before = await uids();
    await space.cli(["sync", id, "--force"]);
    await space.checked(id);
    await waitFor("two new pods", async () => (await uids()).every((uid) => !before.includes(uid)));
  });

  test("replaces only the broken pod when a bad value is put back", async ({ expect }) => {
    const id = "statefulset/app";
    const space = await deployed(onDelete("StatefulSet", 3));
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
    expect((await space.json(["status"])).workloads).toMatchObject([{ state: "rolling" }]);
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
