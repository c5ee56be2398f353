import { ON, secret } from "../support/manifests.ts";
import { app } from "./support/apps.ts";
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
