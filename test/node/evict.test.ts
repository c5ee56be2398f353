import { ON, secret } from "../support/manifests.ts";
import { app } from "./support/apps.ts";
import { until } from "./support/cluster.ts";
import { test } from "./support/test.ts";

test("eviction waits for a PodDisruptionBudget, and then replaces every pod", async ({ space, expect }) => {
  const id = "statefulset/app";
  await space.create({
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: { name: "app" },
    spec: { minAvailable: 2, selector: { matchLabels: { app: "app" } } },
  });
  await space.deploy(
    secret("db", { password: "one" }),
    app("app", {
      kind: "StatefulSet",
      annotations: { ...ON, "reroll.dev/strategy": "evict" },
      spec: { replicas: 2, updateStrategy: { type: "OnDelete" } },
    }),
  );
  const before = await space.containers(id);

  await space.set("secret/db", { password: "two" });
  expect((await space.event(id, "EvictionRefused")).message).toContain("disruption budget");
  expect([await space.containers(id), await space.printed(id)]).toEqual([before, ["one", "one"]]);
  expect(await space.status(id)).toMatchObject({ state: "rolling" });

  await space.kubectl(["patch", "pdb/app", "--type=merge", "-p", '{"spec":{"minAvailable":1}}']);
  await space.prints(id, "two");
  expect(await space.settled(id)).toBe(0);
  expect(await space.status(id)).toMatchObject({ state: "fresh" });
});

test("eviction leaves a pod that got the value during a freeze", async ({ space, expect }) => {
  const id = "statefulset/app";
  const annotations = { ...ON, "reroll.dev/strategy": "evict", "reroll.dev/frozen": "true" };
  const spec = { replicas: 2, updateStrategy: { type: "OnDelete" } };
  await space.deploy(
    secret("db", { password: "one" }),
    app("app", { kind: "StatefulSet", annotations, spec }),
  );
  await space.set("secret/db", { password: "two" });
  await space.waits(id, "Frozen");
  await space.kubectl(["delete", "pod", "app-1"]);
  await space.rolledOut(id);
  await until("its successor to print", async () => (await space.printed(id)).join() === "one,two");
  const [, successor] = await space.pods(id);

  await space.annotate(id, { "reroll.dev/frozen": null });
  await space.prints(id, "two");
  await space.recorded(id);
  expect((await space.pods(id))[1].metadata.uid).toBe(successor.metadata.uid);
});
