import { describe, expect, test } from "vitest";
import { HOUR } from "../../shared/time.ts";
import { waitFor } from "../local/processes.ts";
import { ageObjects } from "../support/age.ts";
import { useCluster } from "../support/cluster.ts";
import { NO_SWEEPS } from "../support/fleet.ts";
import { idle, secretKey, workload } from "../support/manifests.ts";
import { holding, OPTIONAL, releaseImage, remake, remember, UNTRACKED } from "../support/node-copies.ts";
import { startPin } from "../support/pins.ts";
import { nextSecond } from "../support/space.ts";
import { atRest, db, forget, recorded } from "../support/stages.ts";

// A compaction is for the whole cluster, so these tests take turns on one of their own. The watch cache would hide it for a while.
const cluster = useCluster({ apiServerArgs: ["--watch-cache=false"] });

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

    expect((await space.cli(["vouch", "secret/db"])).code).toBe(0);
    await recorded(space, "fresh");
  });

  test("is doubted too if it could have started without it", async () => {
    const space = await holding(cluster, OPTIONAL);
    await remake(space);
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "possibly stale", "first");
    await releaseImage(space, "first", "app:2");
    await recorded(space, "unproven", "first");
    expect(space.passwords("first")).toEqual(["one"]);
  });
});

describe("a mutable source that is younger than a revision which names it, once no pod and no history shows more", () => {
  const waited = (space) => space.cli(["wait", "secret/db:password", "--timeout", "0s"]);

  async function handedOn(options) {
    const space = await holding(cluster, options);
    await ageObjects(cluster, space.name, HOUR);
    await remake(space);
    await releaseImage(space, "first", "app:2");
    await space.podObjects(1);
    await forget(space);
    return space;
  }

  test("is unproven for that workload, also after the next change has rolled", async () => {
    const space = await handedOn();
    await space.start("run", NO_SWEEPS);
    await recorded(space, "unproven", "first");
    await space.set("secret/db", { password: "three" });
    await waitFor("the roll", async () => (await space.events("first", "Rolled")).length > 0);
    await atRest(space, "first");
    await recorded(space, "unproven", "first");
    expect([space.passwords("first"), (await waited(space)).code]).toEqual([["one"], 1]);
  });

  test("is unproven for a later workload on that node", async () => {
    const space = await handedOn(UNTRACKED);
    await space.run(workload("app"));
    await releaseImage(space, "first", "app:3");
    await space.start("run", NO_SWEEPS);
    await recorded(space, "unproven");
    expect(space.passwords("app")).toEqual(["one"]);
  });

  test("holds wait back for an untracked workload, until somebody vouches for the nodes", async () => {
    const space = await handedOn(UNTRACKED);
    const { code, stdout, stderr } = await waited(space);
    expect([space.passwords("first"), code]).toEqual([["one"], 1]);
    expect(stdout + stderr).toContain("reroll vouch secret/db");
    expect((await space.cli(["vouch", "secret/db"])).code).toBe(0);
    expect((await waited(space)).code).toBe(0);
  });

  test.for([
    ["came just after its release, as from an operator", 0, forget],
    ["came an hour late, and the server remembers that no pod had started", HOUR, remember],
  ])("raises no doubt if it %s", async ([, late, pass]) => {
    const space = await cluster.space();
    await space.create(workload("app"));
    await space.podObjects(1);
    await ageObjects(cluster, space.name, late);
    await nextSecond();
    await space.create(db());
    await space.rolledOut("app");
    await nextSecond();
    await releaseImage(space, "app", "app:2");
    await pass(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "fresh");
    expect([space.passwords("app"), (await waited(space)).code]).toEqual([["one"], 0]);
  });
});

describe("a workload that is younger than the mutable source", () => {
  test.for([
    ["requires it", "remembers", UNTRACKED, remember, "stale"],
    ["requires it", "has forgotten", UNTRACKED, forget, "unproven"],
    ["can do without", "has forgotten", { ...UNTRACKED, ...OPTIONAL }, forget, "unproven"],
  ])("beside an older pod that %s, if the server %s", async ([, , options, pass, state]) => {
    const space = await holding(cluster, options);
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
    const space = await holding(cluster);
    await space.start("run", NO_SWEEPS);
    await space.tracked("first");
    await remake(space);
    await recorded(space, "stale", "first");
    await releaseImage(space, "first", "app:2");
    await forget(space);
    await space.run(workload("app"));
    await recorded(space, "stale");
    expect(space.passwords("app")).toEqual(["one"]);

    expect((await space.cli(["vouch", "secret/db"])).code).toBe(0);
    await recorded(space, "fresh");
  });

  test.for([
    ["has been released since", (space) => releaseImage(space, "first", "app:2")],
    ["has seen it replaced once more", remake],
  ])("is stale beside an untracked workload that %s", async ([, then]) => {
    const space = await holding(cluster, UNTRACKED);
    await remake(space);
    await then(space);
    await nextSecond();
    await space.run(workload("app"));
    await space.start("run", NO_SWEEPS);
    await recorded(space, "stale");
    expect(space.passwords("app")).toEqual(["one"]);
  });

  test("learns of the copy from the source's record, when the workload that found it has gone", async () => {
    const space = await holding(cluster);
    await space.start("run", NO_SWEEPS);
    await space.tracked("first");
    await remake(space);
    await recorded(space, "stale", "first");
    await waitFor("the source's note", async () => (await space.queue("secret/db")).copiedAt);
    await space.run(workload("other", UNTRACKED));
    await space.delete("deployment/first");
    await space.podObjects(1);
    await forget(space);
    const waited = await space.cli(["wait", "secret/db:password", "--timeout", "0s"]);
    expect([waited.code, waited.stdout + waited.stderr]).toEqual([
      1,
      expect.stringContaining("reroll vouch"),
    ]);

    await nextSecond();
    await space.run(workload("app"));
    await recorded(space, "unproven");
    expect([space.passwords("other"), space.passwords("app")]).toEqual([["one"], ["one"]]);
  });

  test("finds a source that was there for only a few of many writes", async () => {
    const space = await holding(cluster, { ...UNTRACKED, ...OPTIONAL });
    await space.delete("secret/db");
    for (let count = 0; count < 140; count++) await space.annotateNamespace({ count: String(count) });
    await space.create(db("two"));
    await nextSecond();
    await space.run(workload("app"));
    await space.start("run", NO_SWEEPS);
    await recorded(space, "stale");
    expect(space.passwords("app")).toEqual(["one"]);
  });

  test("is fresh once somebody has vouched for the nodes", async () => {
    const space = await holding(cluster, UNTRACKED, false);
    await remake(space);
    await forget(space);
    await space.run(workload("app"));
    await space.start("run", NO_SWEEPS);
    await recorded(space, "unproven");
    expect((await space.cli(["vouch", "secret/db"])).code).toBe(0);
    await recorded(space, "fresh");
    await space.delete("deployment/app");
    await space.run(workload("next"));
    await recorded(space, "fresh", "next");
  });

  test.for([
    ["was replaced by one with the same password", false, (space) => remake(space, "one", { other: "y" })],
    ["is immutable, and was never replaced", true, remember],
  ])("is fresh where a tracked workload has seen that the source %s", async ([, immutable, then]) => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy({ ...db(), immutable }, workload("first"));
    await nextSecond();
    await then(space);
    await atRest(space, "first");
    await recorded(space, "fresh", "first");
    await forget(space);
    await space.run(workload("app"), workload("other", UNTRACKED));
    await recorded(space, "fresh");
    expect((await space.cli(["wait", "secret/db:password", "--timeout", "0s"])).code).toBe(0);
  });

  test("is fresh beside an older pod if the source before was mutable", async () => {
    const space = await holding(cluster, UNTRACKED, false);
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

test("an untracked pod is doubted beside an older one that reads another key", async () => {
  const space = await holding(cluster, { ...UNTRACKED, env: [secretKey("db", "other")] });
  await remake(space);
  await space.run(workload("app", UNTRACKED));
  await forget(space);
  const { code } = await space.cli(["wait", "secret/db:password", "--timeout", "0s"]);
  expect([space.passwords("app"), code]).toEqual([["one"], 1]);
});

describe("a change that only brings a node's old copy", () => {
  test("passes no wave and is not done, until the pods have it", async () => {
    const space = await cluster.space();
    const names = ["a", "b", "c"];
    await space.start("run", NO_SWEEPS);
    await space.deploy({ ...db(), immutable: true }, ...names.map((name) => workload(name)));
    await nextSecond();
    await remake(space);
    for (const name of names) await recorded(space, "stale", name);
    await space.change({ state: "waiting", done: 0, total: 3 });

    for (const name of names) await space.patch(name, { spec: { replicas: 0 } });
    await space.podObjects(0);
    for (const name of names) await space.checked(name);
    await space.change({ state: "done", done: 3 });
  });

  test("is named by status for a workload that has no pods", async () => {
    const space = await holding(cluster);
    await space.start("run", NO_SWEEPS);
    await space.deploy(idle("app"));
    await remake(space);
    await recorded(space, "stale", "first");
    await atRest(space);
    expect((await space.cli(["status", "deployment/app"])).stdout).toContain(
      "keeps the old copy of secret/db",
    );
  });
});

describe("a copy that was nothing to a workload", () => {
  const stateOf = async (space) => {
    await atRest(space);
    const { code } = await space.cli(["wait", "secret/db:password", "--timeout", "0s"]);
    return [space.pods("app")[0].config.password, (await space.record("app")).status.state, code];
  };

  test.for([true, false])(
    "counts once it reads the key that differs, with immutable: %s in its place",
    async (immutable) => {
      const space = await cluster.space();
      await space.start("run", NO_SWEEPS);
      await space.deploy({ ...db(), immutable: true }, workload("app", { env: [secretKey("db", "other")] }));
      await nextSecond();
      await space.delete("secret/db");
      await space.create({ ...db("two"), immutable });
      await atRest(space);
      const { template } = workload("app").spec;
      await space.patch("app", { spec: { template: { spec: template.spec } } });
      await space.rolledOut("app");
      expect(await stateOf(space)).toEqual(["one", "stale", 1]);
    },
  );

  test.for([
    ["replaced", [{ ...db("two"), immutable: true }], {}],
    ["deleted", [], OPTIONAL],
  ])("counts once it has no pins any more, where the source is %s", async ([, next, options]) => {
    const labels = { pinned: crypto.randomUUID() };
    const space = await cluster.space(labels);
    await space.start("run", [...NO_SWEEPS, "--pin-secrets"]);
    await startPin(space, labels, { env: { REROLL_KEY_NAMESPACE: space.name, REROLL_PIN_SECRETS: "true" } });
    await space.run({ ...db(), immutable: true }, workload("first", UNTRACKED));
    await space.deploy(workload("app", { ...options, pin: "all" }));
    await nextSecond();
    await space.delete("secret/db");
    await space.create(...next);
    await space.rolled("app");
    await recorded(space);
    await space.patch("app", { spec: { template: { metadata: { labels: { "reroll.dev/pin": null } } } } });
    await space.rolledOut("app");
    await space.delete("first");
    const doubts = [expect.toBeOneOf(["stale", "unproven"]), expect.toBeOneOf([1, 2])];
    expect(await stateOf(space)).toEqual(["one", ...doubts]);
  });
});
