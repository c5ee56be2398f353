import { describe, expect, test } from "vitest";
import { HOUR } from "../../shared/time.ts";
import { waitFor } from "../local/processes.ts";
import { ageObjects } from "../support/age.ts";
import { useCluster } from "../support/cluster.ts";
import { NO_SWEEPS } from "../support/fleet.ts";
import { idle, secret, secretKey, workload } from "../support/manifests.ts";
import { startPin } from "../support/pins.ts";
import { apiProxy } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { atRest, db, forget, otherWrites, recorded, replacePod } from "../support/stages.ts";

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

async function remake(space, password = "two", more = {}) {
  await space.delete("secret/db");
  await space.create(secret("db", { password, other: "x", ...more }));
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

    expect((await space.cli(["vouch", "secret/db"])).code).toBe(0);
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

describe("a mutable source that is younger than a revision which names it, once no pod and no history shows more", () => {
  const waited = (space) => space.cli(["wait", "secret/db:password", "--timeout", "0s"]);

  async function handedOn(options) {
    const space = await holding(options);
    await ageObjects(cluster, space.name, HOUR);
    await remake(space);
    await release(space, "first", "app:2");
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
    await release(space, "first", "app:3");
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
    await release(space, "app", "app:2");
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

    expect((await space.cli(["vouch", "secret/db"])).code).toBe(0);
    await recorded(space, "fresh");
  });

  test.for([
    ["has been released since", (space) => release(space, "first", "app:2")],
    ["has seen it replaced once more", remake],
  ])("is stale beside an untracked workload that %s", async ([, then]) => {
    const space = await holding(UNTRACKED);
    await remake(space);
    await then(space);
    await nextSecond();
    await space.run(workload("app"));
    await space.start("run", NO_SWEEPS);
    await recorded(space, "stale");
    expect(space.passwords("app")).toEqual(["one"]);
  });

  test("learns of the copy from the source's record, when the workload that found it has gone", async () => {
    const space = await holding();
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
    const space = await holding({ ...UNTRACKED, ...OPTIONAL });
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
    const space = await holding(UNTRACKED, false);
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

describe("an immutable content that the workload has never rolled to", () => {
  const immutable = (password) => ({ ...db(password), immutable: true });
  const freeze = (space, frozen) => space.annotate("app", { "reroll.dev/frozen": frozen });
  async function tracked(...objects) {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy(...objects);
    await atRest(space);
    await nextSecond();
    return space;
  }
  async function replace(space, source) {
    await space.delete("secret/db");
    await space.create(source);
    await nextSecond();
  }
  async function scale(space, replicas) {
    await space.patch("app", { spec: { replicas } });
    await space.podObjects(replicas);
    await space.rolledOut("app");
    await nextSecond();
  }
  async function expectOld(space, state, password) {
    await atRest(space);
    await recorded(space, state);
    const { code } = await space.cli(["wait", "secret/db", "--timeout", "0s"]);
    expect([space.passwords("app")[0], code]).toEqual([password, 1]);
  }

  test("is noted if it comes and is replaced during a freeze", async () => {
    const space = await tracked(db(), workload("app"));
    await freeze(space, "true");
    await replace(space, immutable("two"));
    await space.waits("app", "Frozen");
    await scale(space, 2);
    await forget(space);
    await replace(space, immutable("three"));
    await freeze(space, null);
    await space.rolled("app");
    await expectOld(space, "stale", "two");
  });

  /** The copy is handed on to later pods, so that no pod and no revision is much older than the present source. */
  async function briefly(space) {
    await otherWrites(space, 100);
    await space.create(immutable("two"));
    await scale(space, 2);
    await space.delete("secret/db");
    await otherWrites(space, 270);
    await space.create(db());
    await nextSecond();
    await release(space, "app", "app:2");
    await space.podObjects(2);
  }

  test.for([
    ["repeats the writes to its name", remember, false, "stale"],
    ["has only lists, which pass over it", remember, true, "unproven"],
    ["has forgotten", forget, false, "unproven"],
  ])(
    "is not missed if it was there for a short while between long gaps, while reroll was down, and the server %s",
    async ([, pass, refuses, state], { onTestFinished }) => {
      const space = await tracked(db(), workload("app"));
      await space.reroll.stop();
      await otherWrites(space, 150);
      await space.delete("secret/db");
      await briefly(space);
      await pass(space);
      const proxy = await apiProxy(cluster, onTestFinished);
      proxy.before = ({ query }) =>
        refuses && query.watch && query.fieldSelector === "metadata.name=db" && [410];
      const waited = await space.cli(["wait", "secret/db", "--timeout", "0s"], { env: proxy.env });
      expect(waited.code).toBe(1);
      await space.start("run", NO_SWEEPS, proxy.env);
      await expectOld(space, state, "two");
    },
  );

  test("is not missed if reroll last saw no source, and the server has forgotten how the present one was made", async () => {
    const space = await tracked(db(), workload("app"));
    await space.delete("secret/db");
    await recorded(space, "held");
    await space.reroll.stop();
    await briefly(space);
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await expectOld(space, "unproven", "two");
  });

  test("is noted if it is optional, and comes and goes during a freeze", async () => {
    const space = await tracked(workload("app", OPTIONAL));
    await freeze(space, "true");
    await space.create(immutable("one"));
    await space.waits("app", "Frozen");
    await nextSecond();
    await replacePod(space);
    await space.delete("secret/db");
    await freeze(space, null);
    await atRest(space);
    await recorded(space, "stale");
    expect(space.passwords("app")).toEqual(["one"]);
  });

  describe.for([
    ["remembers", remember, "stale"],
    ["has forgotten", forget, "unproven"],
  ])("while reroll is down, if the server %s", ([, pass, state]) => {
    test("is found where the source was made immutable, and then replaced", async () => {
      const space = await tracked(db(), workload("app"));
      await space.reroll.stop();
      await space.patch("secret/db", { immutable: true });
      await replacePod(space);
      await nextSecond();
      await replace(space, db("two"));
      await pass(space);
      await space.start("run", NO_SWEEPS);
      await space.rolled("app");
      await expectOld(space, state, "one");
    });

    test("is found where a wrong one was set and put back", async () => {
      const space = await tracked(immutable("one"), workload("app"));
      await space.reroll.stop();
      await replace(space, immutable("wrong"));
      await scale(space, 0);
      await scale(space, 1);
      await replace(space, immutable("one"));
      await pass(space);
      await space.start("run", NO_SWEEPS);
      await atRest(space);
      await release(space, "app", "app:2");
      await space.podObjects(1);
      await expectOld(space, state, "wrong");
    });
  });
});

test("an untracked pod is doubted beside an older one that reads another key", async () => {
  const space = await holding({ ...UNTRACKED, env: [secretKey("db", "other")] });
  await remake(space);
  await space.run(workload("app", UNTRACKED));
  await forget(space);
  const { code } = await space.cli(["wait", "secret/db:password", "--timeout", "0s"]);
  expect([space.passwords("app"), code]).toEqual([["one"], 1]);
});

describe("a source that comes after reroll has seen it missing", () => {
  test.for([
    ["requires it", undefined],
    ["can do without", OPTIONAL],
  ])("does not reach a workload that was made in between, and %s", async ([, options]) => {
    const space = await holding({ ...UNTRACKED, ...options });
    await space.start("run", NO_SWEEPS);
    await space.delete("secret/db");
    await space.run(workload("app", options));
    await space.tracked("app");
    await space.create(db("two"));
    await recorded(space, "stale");
    expect(space.passwords("app")).toEqual(["one"]);
  });

  test.for([
    ["reroll is running", (space) => space.start("run", NO_SWEEPS), remember],
    ["reroll comes later", remember, (space) => space.start("run", NO_SWEEPS)],
  ])(
    "is no change for a pod whose other containers have started without it, if %s",
    async ([, before, after]) => {
      const space = await cluster.space();
      const manifest = workload("app", {
        env: [secretKey("db", "password")],
        initContainers: [{ name: "init", image: "init:1" }],
      });
      manifest.spec.template.spec.containers.push({ name: "proxy", image: "proxy:1" });
      await before(space);
      await space.create(manifest);
      await waitFor("the proxy to start", async () =>
        (await space.podObjects(1))[0].status.containerStatuses?.some(({ state }) => state.running),
      );
      await nextSecond();
      await nextSecond();
      await space.create(db());
      await space.rolledOut("app");
      await after(space);
      await recorded(space, "fresh");
      const { code } = await space.cli(["wait", "secret/db", "--timeout", "0s"]);
      expect([await atRest(space), code]).toEqual([0, 0]);
    },
  );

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
    const space = await holding();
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

describe("an optional immutable source that has gone for good", () => {
  async function unseen(objects, makeImmutable) {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy(...objects, workload("app", OPTIONAL));
    await recorded(space);
    await space.reroll.stop();
    await nextSecond();
    await makeImmutable(space);
    await replacePod(space);
    await nextSecond();
    await space.delete("secret/db");
    return space;
  }

  async function stopEveryPod(space) {
    await space.patch("app", { spec: { replicas: 0 } });
    await space.podObjects(0);
    await waitFor("the note to go", async () => !(await space.marks("app")).includes("cached"));
    await space.patch("app", { spec: { replicas: 1 } });
    await space.rolledOut("app");
  }

  test("and that reroll never saw leaves the later pods stale, until all have stopped", async () => {
    const space = await unseen([], (space) => space.create({ ...db(), immutable: true }));
    await space.start("run", NO_SWEEPS);
    await recorded(space, "stale");
    await forget(space);
    await release(space, "app", "app:2");
    await atRest(space);
    const { state } = (await space.record("app")).status;
    expect([space.pods("app")[0].config.password, state]).toEqual(["one", "stale"]);
    await stopEveryPod(space);
    await recorded(space);
    expect(space.pods("app")[0].config).toEqual({});
  });

  test("reaches another workload much later, which is then stale too", async () => {
    const space = await unseen([workload("other", OPTIONAL)], (space) =>
      space.create({ ...db(), immutable: true }),
    );
    await space.start("run", NO_SWEEPS);
    await recorded(space, "stale");
    await forget(space);
    await release(space, "other", "app:2");
    await atRest(space, "other");
    const { state } = (await space.record("other")).status;
    expect([space.pods("other")[0].config.password, state]).toEqual(["one", "stale"]);
  });

  test("leaves a workload unproven that is made anew after the record which noted it has gone", async () => {
    const space = await holding(UNTRACKED);
    await space.start("run", NO_SWEEPS);
    await space.deploy(workload("app", OPTIONAL));
    await space.delete("secret/db");
    await recorded(space, "stale");
    await waitFor("the source's record", async () =>
      (await space.kubectl(["get", "sourcerecords", "-o", "json"])).includes("copiedAt"),
    );
    await space.delete("app");
    await space.podObjects(1);
    await forget(space);
    await nextSecond();
    await space.run(workload("next", OPTIONAL));
    await recorded(space, "unproven", "next");
    expect(space.pods("next")[0].config.password).toBe("one");
    await space.cli(["vouch", "secret/db"]);
    await recorded(space, "fresh", "next");
  });

  test("leaves no doubt once the node has been without a pod, however briefly", async () => {
    const space = await unseen([], (space) => space.create({ ...db(), immutable: true }));
    await space.patch("app", { spec: { replicas: 0 } });
    await space.podObjects(0);
    await space.patch("app", { spec: { replicas: 1 } });
    await space.rolledOut("app");
    await release(space, "app", "app:2");
    await space.start("run", NO_SWEEPS);
    await atRest(space);
    const { state } = (await space.record("app")).status;
    expect([space.pods("app")[0].config, state]).toEqual([{}, "fresh"]);
  });

  test("and that reroll knew as mutable leaves them stale too", async () => {
    const space = await unseen([db()], (space) => space.patch("secret/db", { immutable: true }));
    await space.start("run", NO_SWEEPS);
    await space.rolled("app");
    await atRest(space);
    const { state } = (await space.record("app")).status;
    expect([space.pods("app")[0].config.password, state]).toEqual(["one", "stale"]);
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
