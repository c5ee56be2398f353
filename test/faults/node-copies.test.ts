import { describe, expect, test } from "vitest";
import { useCluster } from "../support/cluster.ts";
import { NO_SWEEPS } from "../support/fleet.ts";
import { workload } from "../support/manifests.ts";
import { nextSecond } from "../support/space.ts";
import { atRest, db, forget, recorded } from "../support/stages.ts";

// A compaction is for the whole cluster, so these tests take turns on one of their own. The watch cache would hide it for a while.
const cluster = useCluster({ apiServerArgs: ["--watch-cache=false"] });

const UNTRACKED = { annotations: {} };
const OPTIONAL = { env: [], envFrom: [{ secretRef: { name: "db", optional: true } }] };
const remember = async () => {};

/** A namespace whose node has the Secret `db` for the workload `first`. */
async function holding(options, immutable = true) {
  const space = await cluster.space();
  await space.run({ ...db(), immutable }, workload("first", options));
  await nextSecond();
  return space;
}

async function remake(space) {
  await space.delete("secret/db");
  await space.create(db("two"));
  await nextSecond();
}

async function release(space, id, image) {
  await space.setImage(id, image);
  await space.rolledOut(id);
}

describe("a workload that had the immutable source", () => {
  test.for([
    ["immutable", "remembers", remember, "stale"],
    ["mutable", "remembers", remember, "stale"],
    ["immutable", "has forgotten", forget, "unproven"],
  ])(
    "a node's copy from before an install, with an %s source in its place, if the server %s",
    async ([kind, , pass, state]) => {
      const space = await cluster.space();
      await space.run({ ...db(), immutable: true }, workload("app"));
      await nextSecond();
      await space.delete("secret/db");
      await space.create({ ...db("two"), immutable: kind === "immutable" });
      await nextSecond();
      await space.setImage("app", "app:2");
      await space.rolledOut("app");
      await pass(space);
      await space.start("run", NO_SWEEPS);
      await recorded(space, state);
      await space.setImage("app", "app:3");
      await space.rolledOut("app");
      await space.checked("app");
      await recorded(space, state);
      const { code } = await space.cli(["wait", "secret/db:password", "--timeout", "0s"]);
      expect([space.passwords("app"), code]).toEqual([["one"], 1]);

      await space.patch("app", { spec: { replicas: 0 } });
      await recorded(space, "fresh");
      await space.patch("app", { spec: { replicas: 1 } });
      await space.rolledOut("app");
      await space.checked("app");
      expect([space.passwords("app"), (await space.record("app")).status.state]).toEqual([["two"], "fresh"]);
    },
  );

  test("a pod that is older than its mutable source casts doubt on those that follow it on its node", async () => {
    const space = await cluster.space();
    await space.run({ ...db(), immutable: true }, workload("app"));
    await nextSecond();
    await space.delete("secret/db");
    await space.create(db("two"));
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "possibly stale");
    await nextSecond();
    await space.setImage("app", "app:2");
    await space.rolledOut("app");
    await recorded(space, "unproven");
    const { code } = await space.cli(["wait", "secret/db:password", "--timeout", "0s"]);
    expect([space.passwords("app"), code]).toEqual([["one"], 1]);

    expect((await space.cli(["resume", "secret/db"])).code).toBe(0);
    await recorded(space, "fresh");
  });

  test("is doubted too if it could have started without it", async () => {
    const space = await holding(OPTIONAL);
    await remake(space);
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "possibly stale", "first");
    await release(space, "first", "app:2");
    await recorded(space, "unproven", "first");
    expect(space.passwords("first")).toEqual(["one"]);
  });
});

describe("a workload that is younger than the mutable source", () => {
  test.for([
    ["requires it", "remembers", UNTRACKED, remember, "stale"],
    ["requires it", "has forgotten", UNTRACKED, forget, "unproven"],
    ["can do without", "has forgotten", { ...UNTRACKED, ...OPTIONAL }, forget, "unproven"],
  ])("beside an older pod that %s, if the server %s", async ([, , options, pass, state]) => {
    const space = await holding(options);
    await remake(space);
    await pass(space);
    await space.run(workload("app"));
    await space.start("run", NO_SWEEPS);
    await recorded(space, state);
    await space.delete("deployment/first");
    await space.podObjects(1);
    await space.checked("app");
    const { code } = await space.cli(["wait", "secret/db:password", "--timeout", "0s"]);
    expect([space.passwords("app"), (await space.record("app")).status.state, code]).toEqual([
      ["one"],
      state,
      1,
    ]);
  });

  test("learns of the copy from another's record, when no pod and no history shows it any more", async () => {
    const space = await holding();
    await space.start("run", NO_SWEEPS);
    await space.tracked("first");
    await remake(space);
    await recorded(space, "stale", "first");
    await release(space, "first", "app:2");
    await forget(space);
    await space.run(workload("app"));
    await recorded(space, "stale");
    expect(space.passwords("app")).toEqual(["one"]);

    expect((await space.cli(["resume", "secret/db"])).code).toBe(0);
    await recorded(space, "fresh");
  });

  test("is fresh beside an older pod if the source before was mutable", async () => {
    const space = await holding(UNTRACKED, false);
    await remake(space);
    await space.run(workload("app"));
    await space.start("run", NO_SWEEPS);
    await recorded(space, "fresh");
    expect(space.passwords("app")).toEqual(["two"]);
  });

  test("is fresh beside an older pod that is known to have started without it", async () => {
    const space = await cluster.space();
    await space.run(workload("first", { ...UNTRACKED, ...OPTIONAL }));
    await nextSecond();
    await space.create(db());
    await nextSecond();
    await space.run(workload("app"));
    await space.start("run", NO_SWEEPS);
    await recorded(space, "fresh");
    expect(space.passwords("app")).toEqual(["one"]);
  });
});

describe("a source that comes after reroll has seen it missing", () => {
  test("does not reach a workload that was made in between", async () => {
    const space = await holding(UNTRACKED);
    await space.start("run", NO_SWEEPS);
    await space.delete("secret/db");
    await space.run(workload("app"));
    await recorded(space, "held");
    await space.create(db("two"));
    await recorded(space, "stale");
    expect(space.passwords("app")).toEqual(["one"]);
  });

  test.for([
    ["that it had a mutable one before", undefined, db],
    ["that its pods started with none", OPTIONAL, undefined],
  ])("raises no doubt where reroll knows %s", async ([, options, before]) => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy(...(before ? [before()] : []), workload("app", options));
    if (before) {
      await space.delete("secret/db");
      await recorded(space, "held");
    }
    await atRest(space);
    await nextSecond();
    await forget(space);
    await space.create(db("two"));
    await space.rolled("app");
    await recorded(space, "fresh");
    expect(space.passwords("app")).toEqual(["two"]);
  });
});
