import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { secret, secretKey, workload } from "../support/manifests.ts";
import { nextSecond } from "../support/space.ts";

const cluster = useCluster();

const db = (password, immutable = true, name = "db") => ({ ...secret(name, { password }), immutable });
const stateOf = async (space, id = "deployment/app") => (await space.json(["status", id])).workloads[0].state;
const isCached = async (space, id) => (await space.marks(id)).includes("cached");

async function deployed(...objects) {
  const space = await cluster.space();
  await space.start("run", ["--settle", "0s"]);
  await space.deploy(...objects);
  return space;
}

async function replace(space, source) {
  await space.delete("secret/db");
  await space.create(source);
}

describe.concurrent("an immutable Secret that is deleted and created again", () => {
  test.for([
    ["immutable", true],
    ["mutable", false],
  ])(
    "as %s leaves the workload stale until the Warning's advice is followed",
    async ([, immutable], { expect }) => {
      const space = await deployed(db("old"), workload("app", { spec: { replicas: 2 } }));
      await replace(space, db("new", immutable));
      expect([await space.rolled("app"), space.passwords("app")]).toEqual([1, ["old", "old"]]);
      expect(await stateOf(space)).toBe("stale");
      expect(await space.event("app", "Cached")).toMatchObject({
        type: "Warning",
        message: expect.stringContaining("scale to zero"),
      });

      await space.patch("app", { spec: { replicas: 0 } });
      await waitFor("the label to go", async () => !(await isCached(space, "app")));
      await space.patch("app", { spec: { replicas: 2 } });
      await space.rolledOut("app");
      expect([space.passwords("app"), await stateOf(space)]).toEqual([["new", "new"], "fresh"]);
    },
  );

  test("arrives under a new name", async ({ expect }) => {
    const space = await deployed(db("old"), workload("app"));
    await replace(space, db("new"));
    await space.event("app", "Cached");
    await space.create(db("new", true, "db-2"));
    const containers = [{ name: "app", image: "app:1", env: [secretKey("db-2", "password")] }];
    await space.patch("app", { spec: { template: { spec: { containers } } } });
    await space.rolled("app", 2);
    expect([space.passwords("app"), await stateOf(space)]).toEqual([["new"], "fresh"]);
  });

  test("reaches a StatefulSet of one pod, which is then fresh", async ({ expect }) => {
    const id = "statefulset/app";
    const space = await deployed(db("old"), workload("app", { kind: "StatefulSet" }));
    await replace(space, db("new"));
    expect([await space.rolled(id), space.passwords(id), await stateOf(space, id)]).toEqual([
      1,
      ["new"],
      "fresh",
    ]);
  });

  test("is kept from that StatefulSet by another workload's pod, even one that is not opted in", async ({
    expect,
  }) => {
    const id = "statefulset/app";
    const space = await deployed(db("old"), workload("app", { kind: "StatefulSet" }));
    await space.run(workload("other", { annotations: {} }));
    await replace(space, db("new"));
    expect([await space.rolled(id), space.passwords(id), await stateOf(space, id)]).toEqual([
      1,
      ["old"],
      "stale",
    ]);
  });

  test("is kept from a workload that is made afterwards", async ({ expect }) => {
    const space = await deployed(db("old"));
    await space.run(workload("other", { annotations: {} }));
    await nextSecond();
    await replace(space, db("new"));
    await space.deploy(workload("app"));
    expect([space.passwords("app"), await stateOf(space)]).toEqual([["old"], "stale"]);
  });

  test("with the same value, as mutable, still keeps a later edit from the pods", async ({ expect }) => {
    const space = await deployed(db("old"), workload("app"));
    await space.undisturbed("app");
    await nextSecond();
    await replace(space, db("old", false));
    expect([await space.checked("app"), await stateOf(space)]).toEqual([0, "fresh"]);
    await space.set("secret/db", { password: "new" });
    expect([await space.rolled("app"), space.passwords("app"), await stateOf(space)]).toEqual([
      1,
      ["old"],
      "stale",
    ]);
  });

  test("is fresh again once somebody who has checked the pods runs reroll vouch", async ({ expect }) => {
    const space = await deployed(db("old"), workload("app"));
    await replace(space, db("new"));
    await space.rolled("app");
    await space.change({ total: 1 });
    await space.cli(["fail", "secret/db", "--reason", "errors"]);
    await space.change({ state: "halted" });
    expect((await space.cli(["resume", "secret/db"])).code).toBe(0);
    expect([await space.checked("app"), await stateOf(space)]).toEqual([1, "stale"]);
    expect((await space.cli(["wait", "secret/db", "--timeout", "0s"])).stdout).toMatch(
      /reroll vouch secret\/db.*Behind: pod\/app-/s,
    );
    expect((await space.cli(["vouch", "secret/none"])).stderr).toContain("There is no secret/none");
    expect((await space.cli(["vouch", "secret/db"])).stdout).toContain("no node of deployment/app keeps");
    expect([await space.checked("app"), await stateOf(space)]).toEqual([1, "fresh"]);
  });
});

test("a mutable Secret that comes back as immutable arrives, and the workload is fresh", async ({
  expect,
}) => {
  const space = await deployed(db("old", false), workload("app"));
  await replace(space, db("new"));
  expect([await space.rolled("app"), space.passwords("app"), await stateOf(space)]).toEqual([
    1,
    ["new"],
    "fresh",
  ]);
});
