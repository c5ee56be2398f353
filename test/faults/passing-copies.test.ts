import { describe, expect, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { NO_SWEEPS } from "../support/fleet.ts";
import { secretKey, workload } from "../support/manifests.ts";
import { holding, OPTIONAL, releaseImage, remember, UNTRACKED } from "../support/node-copies.ts";
import { apiProxy } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { atRest, db, forget, otherWrites, recorded, replacePod } from "../support/stages.ts";

// A node can keep an immutable source that has only passed by: during a freeze, while reroll was down, or between two others.

// A compaction is for the whole cluster, so these tests take turns on one of their own. The watch cache would hide it for a while.
const cluster = useCluster({ apiServerArgs: ["--watch-cache=false"] });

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
    await releaseImage(space, "app", "app:2");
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
      await releaseImage(space, "app", "app:2");
      await space.podObjects(1);
      await expectOld(space, state, "wrong");
    });
  });
});

describe("a source that comes after reroll has seen it missing", () => {
  test.for([
    ["requires it", undefined],
    ["can do without", OPTIONAL],
  ])("does not reach a workload that was made in between, and %s", async ([, options]) => {
    const space = await holding(cluster, { ...UNTRACKED, ...options });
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
    await releaseImage(space, "app", "app:2");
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
    await releaseImage(space, "other", "app:2");
    await atRest(space, "other");
    const { state } = (await space.record("other")).status;
    expect([space.pods("other")[0].config.password, state]).toEqual(["one", "stale"]);
  });

  test("leaves a workload unproven that is made anew after the record which noted it has gone", async () => {
    const space = await holding(cluster, UNTRACKED);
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
    await releaseImage(space, "app", "app:2");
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
