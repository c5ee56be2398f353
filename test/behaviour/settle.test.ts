import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { configMap, ON, secret, workload } from "../support/manifests.ts";
import { nextSecond } from "../support/space.ts";

const cluster = useCluster();

async function deployed(settle, ...objects) {
  const space = await cluster.space();
  await space.start("run", ["--settle", settle]);
  await space.deploy(...objects);
  return space;
}

/** Leaves a change pending under a settle time that no test outlasts, and kills reroll. */
async function pendingAndDown() {
  const space = await deployed("1h");
  const baseline = await space.baselines("app");
  await nextSecond();
  await space.checked("app");
  await space.set("secret/db", { password: "two" });
  await space.marked("app", "pending");
  await space.reroll.stop("SIGKILL");
  return { space, baseline };
}

describe.concurrent("settling", () => {
  test("ten edits in a burst roll once, onto the last value", async ({ expect }) => {
    const space = await deployed("2s");
    for (let edit = 1; edit <= 10; edit++) {
      await space.set("secret/db", { password: `edit-${edit}` });
      await space.marked("app", "pending");
    }
    expect(await space.rolled("app")).toBe(1);
    expect(space.pods("app")[0].config.password).toBe("edit-10");
  });

  test("a burst of key removals, which the source does not date, rolls once", async ({ expect }) => {
    const keys = { a: "1", b: "1", c: "1", d: "1" };
    const space = await deployed(
      "2s",
      configMap("src", keys),
      workload("app", { envFrom: [{ configMapRef: { name: "src" } }] }),
    );
    const created = Date.parse((await space.get("configmap/src")).metadata.creationTimestamp);
    await waitFor("the source's last write to be old", () => Date.now() > created + 3000);
    for (const key of ["a", "b", "c"]) {
      await space.set("configmap/src", { [key]: null });
      await space.marked("app", "pending");
    }
    expect(await space.rolled("app")).toBe(1);
    expect(space.pods("app")[0].config).toEqual({ d: "1" });
  });

  test("an optional source that is recreated the same rolls nothing", async ({ expect }) => {
    const source = configMap("src", { a: "1" });
    const space = await deployed(
      "3s",
      source,
      workload("app", { envFrom: [{ configMapRef: { name: "src", optional: true } }] }),
    );
    await space.undisturbed("app");
    await nextSecond();
    await space.delete("configmap/src");
    await space.marked("app", "pending");
    await space.create(source);
    await space.logged({ reason: "ChangedBack" });
    expect(await space.checked("app")).toBe(0);
  });

  test("a source that never goes quiet still rolls", async ({ expect }) => {
    const space = await deployed("300ms");
    let edits = 0;
    await waitFor("a roll amid the edits", async () => {
      await space.set("secret/db", { password: `edit-${edits++}` });
      return (await space.changes("app")) > 0;
    });
    expect((await space.event("app", "Rolled")).message).toContain("secret/db");
  });

  test.for(["source.changed", "workload.changed", "sweep"])(
    "a fresh change waits, when %s leads there",
    async (type, { expect }) => {
      const space = await cluster.space();
      await space.start("serve", ["--settle", "1h"]);
      await space.run();
      await space.checked("app");
      await space.set("secret/db", { password: "two" });
      await space.reroll.send(type, space.ref(type === "source.changed" ? "secret/db" : "app"), {
        "ce-time": "2001-01-01T00:00:00Z",
      });
      expect(await space.marks("app")).toContain("pending");
      expect(await space.changes("app")).toBe(0);
    },
  );

  test("an old change does not wait again, whatever time its event claims", async ({ expect }) => {
    const space = await cluster.space();
    await space.start("serve");
    await space.run();
    await space.checked("app");
    await space.undisturbed("app");
    await space.set("secret/db", { password: "two" });
    await nextSecond();
    await nextSecond();
    await space.reroll.send("source.changed", space.ref("secret/db"), { "ce-time": "2999-01-01T00:00:00Z" });
    expect(await space.changes("app")).toBe(1);
    expect(space.reroll.find({ message: "Waiting" })).toEqual([]);
  });
});

describe.concurrent("a waiting roll", () => {
  test("leaves its baseline unmoved, and is found by the pending sweep after a crash", async ({ expect }) => {
    const { space, baseline } = await pendingAndDown();
    expect(await space.baselines("app")).toMatchObject(baseline);
    await space.run(workload("untouched"));
    await space.start("serve");
    await space.reroll.send("sweep", { pending: true });
    expect(await space.rolled("app")).toBe(1);
    expect(await space.record("untouched")).toBeUndefined();
  });

  test.for([
    ["the key is lost", (space) => space.delete("secret/reroll-key"), "Changed"],
    [
      "the selection changes",
      (space) => space.annotate("app", { ...ON, "reroll.dev/depends-on": "secret/db" }),
      "Changed",
    ],
  ])("survives when %s", async ([, changeBasis, reason], { expect }) => {
    const { space } = await pendingAndDown();
    await changeBasis(space);
    await space.start();
    expect(await space.rolled("app")).toBe(1);
    await space.logged({ message: "Rolled", reason });
  });

  test("is dropped when the source changes back", async ({ expect }) => {
    const { space, baseline } = await pendingAndDown();
    await space.set("secret/db", { password: "one" });
    await space.start();
    await space.logged({ reason: "ChangedBack" });
    expect(await space.checked("app")).toBe(0);
    expect(await space.baselines("app")).toEqual(baseline);
  });

  test("goes ahead when the source changes back after a container has started", async ({ expect }) => {
    const { space } = await pendingAndDown();
    await space.patch("app", { spec: { replicas: 2 } });
    await space.rolledOut("app");
    await space.apply([secret("db", { password: "one" })]);
    await space.start();
    expect(await space.rolled("app")).toBe(1);
    expect(space.pods("app").map((pod) => pod.config.password)).toEqual(["one", "one"]);
  });
});
