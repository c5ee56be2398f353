import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { allHave, crashOnBad, halted, NO_SWEEPS } from "../support/fleet.ts";
import { configKey, configMap, ON, secretKey, workload } from "../support/manifests.ts";
import { startPin } from "../support/pins.ts";
import { nextSecond } from "../support/space.ts";
import { atRest, db, optedIn, recorded, replacePod } from "../support/stages.ts";

const cluster = useCluster();

async function running(...objects) {
  const space = await cluster.space();
  await space.start("run", NO_SWEEPS);
  await space.deploy(...objects);
  return space;
}

const WHOLE = { env: [], envFrom: [{ secretRef: { name: "db" } }] };

const waitNow = (space) => space.cli(["wait", "secret/db", "--timeout", "0s"]);

/** Starts a release whose pod never gets its image. */
async function stuckRelease(space, container = {}) {
  cluster.kubelet.pulling.add(space.name);
  await space.patch("app", {
    spec: { template: { spec: { containers: [{ name: "app", image: "app:2", ...container }] } } },
  });
  await space.podObjects(2);
}

describe.concurrent("a workload is not fresh", () => {
  test("while the only serving pod of a stuck release reads a Secret that the template no longer names", async ({
    expect,
  }) => {
    const space = await running();
    await stuckRelease(space);
    await waitFor("the record to know that", async () => (await space.stored("app")).proof?.former);
    expect([(await space.stored("app")).state, (await waitNow(space)).code]).toEqual(["fresh", 0]);
    await space.set("secret/db", { password: "two" });
    await recorded(space, "possibly stale");
    expect(await waitNow(space)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(space.pods("app")[0].name),
    });

    cluster.kubelet.pulling.delete(space.name);
    await recorded(space);
    expect([await space.changes("app"), (await waitNow(space)).code]).toEqual([1, 0]);
  });

  test("if an optional source was there for only a few of the cluster's writes, as the pod started", async ({
    expect,
  }) => {
    const space = await running(
      workload("app", { env: [], envFrom: [{ secretRef: { name: "db", optional: true } }] }),
    );
    const otherWrites = async () => {
      for (let i = 0; i < 70; i++) await space.annotateNamespace({ note: String(i) });
    };
    await recorded(space);
    await space.reroll.stop();
    await nextSecond();
    cluster.kubelet.pulling.add(space.name);
    const [{ name }] = space.pods("app");
    await cluster.request("DELETE", `/api/v1/namespaces/${space.name}/pods/${name}`);
    await waitFor("the next pod to have a node", async () => {
      const [{ metadata, spec }] = await space.podObjects(1);
      return metadata.name !== name && spec.nodeName;
    });
    await otherWrites();
    await space.create(db());
    cluster.kubelet.pulling.delete(space.name);
    await waitFor("the pod to start", () => space.passwords("app").join() === "one");
    await space.rolledOut("app");
    await space.delete("secret/db");
    await otherWrites();
    await space.kubectl(["label", "pods", "--all", "seen=yes"]);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "possibly stale");
    expect(await atRest(space)).toBe(0);
  });

  test.for([
    ["reroll comes", true],
    ["the workload opts in", false],
  ])(
    "if %s during a stuck release, and the serving pod is older than the value",
    async ([, isLate], { expect }) => {
      const space = await cluster.space();
      if (!isLate) await space.start("run", NO_SWEEPS);
      await space.run(db(), workload("app", isLate ? {} : { annotations: {} }));
      await nextSecond();
      await space.set("secret/db", { password: "two" });
      await stuckRelease(space, { env: [secretKey("db", "password")] });
      await (isLate ? space.start("run", NO_SWEEPS) : space.annotate("app", optedIn({})));
      await recorded(space, "possibly stale");
      expect([await space.changes("app"), (await waitNow(space)).code]).toEqual([1, 1]);
    },
  );

  test("if a pod that it finds has a key that was removed, whatever has been written since", async ({
    expect,
  }) => {
    const space = await cluster.space();
    await space.run(db(), workload("app", WHOLE));
    await space.set("secret/db", { other: null });
    await space.kubectl(["label", "secret/db", "seen=yes"]);
    await space.kubectl(["label", "pods", "--all", "seen=yes"]);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "possibly stale");
    expect([await atRest(space), (await waitNow(space)).code]).toEqual([0, 1]);
  });

  test("but it stays so after edits to other keys that reroll did not see", async ({ expect }) => {
    const space = await running();
    await space.reroll.stop();
    await nextSecond();
    await replacePod(space);
    await nextSecond();
    for (const other of ["y", "z"]) await space.set("secret/db", { other });
    await space.start("run", NO_SWEEPS);
    expect([await atRest(space), (await space.stored("app")).state]).toEqual([0, "fresh"]);
  });

  test("but it stays so after an edit to another key that reroll has seen", async ({ expect }) => {
    const space = await running();
    await replacePod(space);
    await space.set("secret/db", { other: "y" });
    expect((await space.cli(["wait", "secret/db", "--timeout", "20s"])).code).toBe(0);
    await recorded(space);
    expect(await atRest(space)).toBe(0);
  });
});

test("the roll for an optional source's deletion ends as fresh, with many pods", async ({ expect }) => {
  const envFrom = [{ secretRef: { name: "db", optional: true } }];
  const space = await running(db(), workload("app", { env: [], envFrom, spec: { replicas: 12 } }));
  await space.delete("secret/db");
  await space.rolled("app");
  await recorded(space);
  await space.kubectl(["label", "pods", "--all", "seen=yes"]);
  expect([await atRest(space), (await space.stored("app")).state]).toEqual([1, "fresh"]);
});

describe.concurrent("a withdrawn value that is still in a mounted file", () => {
  const volumes = [{ name: "db", secret: { secretName: "db" } }];
  async function reachesFile(space, password) {
    await space.kubectl(["annotate", "pods", "--all", "refresh=now"]);
    await waitFor("the file to have it", () => space.pods("app")[0].files["/db/password"] === password);
    await nextSecond();
  }

  async function withdrawn() {
    const space = await running(db(), workload("app", { volumes }), workload("other"));
    await nextSecond();
    await space.cli(["freeze", "secret/db"]);
    await space.set("secret/db", { password: "wrong" });
    await space.waits("app", "Frozen");
    await reachesFile(space, "wrong");
    await space.set("secret/db", { password: "one" });
    await recorded(space, "fresh", "other");
    await atRest(space);
    await space.cli(["unfreeze", "secret/db"]);
    return space;
  }

  test("holds fresh and wait back until the kubelet must have refreshed it, and restarts nothing", async ({
    expect,
  }) => {
    const space = await withdrawn();
    const { status } = await space.record("app");
    expect(status).toMatchObject({ state: "unproven", reason: "Refreshing", due: status.proof.refreshedBy });
    expect(await waitNow(space)).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/deployment\/app .*mounted files/),
    });
    expect(await atRest(space)).toBe(0);
  });

  test.for([
    ["has come and gone while reroll was down", "wrong", "unproven"],
    ["was never there", undefined, "fresh"],
  ])("where a deleted source is back, and another %s", async ([, between, state], { expect }) => {
    const space = await running(db(), workload("app", { volumes }));
    await nextSecond();
    await space.delete("secret/db");
    await recorded(space, "held");
    await space.reroll.stop();
    if (between) {
      await nextSecond();
      await space.create(db(between));
      await reachesFile(space, between);
      await space.delete("secret/db");
    }
    await space.create(db());
    await space.start("run", NO_SWEEPS);
    expect([await atRest(space), (await space.stored("app")).state]).toEqual([0, state]);
  });

  test("is rolled out of a container that starts on it", async ({ expect }) => {
    const space = await withdrawn();
    const [{ name }] = space.pods("app");
    await cluster.kubelet.exit(space.name, name, 1);
    await waitFor("the roll", async () => (await space.checked("app")) > 0);
    await recorded(space);
    expect(space.pods("app").map(({ config }) => config["db/password"])).toEqual(["one"]);
  });
});

describe.concurrent("the value arrives", () => {
  const mend = (space) => space.set("configmap/settings", { mode: "good" });
  const release = (space) => space.setImage("app", "app:2");
  test.for([
    ["by itself", "configmaps", [mend]],
    ["by itself", "all", [mend]],
    ["with a release", "all", [mend, release]],
    [
      "with a release and a new value",
      "all",
      [(space) => space.set("configmap/settings", { mode: "new" }), release],
    ],
    ["after a release", "all", [release, (space) => space.rolledOut("app"), mend]],
    ["during a release", "all", [release, mend]],
  ])(
    "after a rollback for another source has been mended %s, with pins of %s",
    async ([, pin, steps], { expect }) => {
      const pinned = crypto.randomUUID();
      const space = await cluster.space({ pinned });
      await space.start("run", ["--settle", "1s", "--pin-secrets"]);
      await startPin(space, { pinned }, { args: ["--key-namespace", space.name, "--pin-secrets"] });
      cluster.kubelet.failsProbe.set(space.name, (pod) => pod.config.mode === "bad");
      const env = [secretKey("db", "password"), configKey("settings", "mode")];
      const annotations = optedIn({ "on-failure": "rollback", "progress-deadline": "2s" });
      await space.deploy(
        db(),
        configMap("settings", { mode: "good" }),
        workload("app", { env, annotations, probe: true, pin }),
      );
      await Promise.all([
        space.set("secret/db", { password: "two" }),
        space.set("configmap/settings", { mode: "bad" }),
      ]);
      await space.event("app", "RolledBack");
      await space.rolledOut("app");
      expect([space.passwords("app"), (await waitNow(space)).code]).toEqual([["one"], 1]);
      for (const step of steps) await step(space);
      await allHave(space, ["app"], "two");
    },
  );

  test("when it was rotated while the key was being replaced", async () => {
    const space = await running();
    await space.reroll.stop();
    await space.delete("secret/reroll-key");
    await space.set("secret/db", { password: "two" });
    await space.start("run", NO_SWEEPS);
    await allHave(space, ["app"], "two");
  });

  test("at a pod that started on a wrong one, when the source was made anew twice while reroll was down", async () => {
    const space = await running();
    await space.reroll.stop();
    const remake = (password) => space.delete("secret/db").then(() => space.create(db(password)));
    await remake("wrong");
    await replacePod(space);
    await nextSecond();
    await remake("one");
    await space.start("run", NO_SWEEPS);
    await allHave(space, ["app"], "one");
  });

  test("at a pod that started on a wrong one, which was set and put back while reroll was down", async () => {
    const space = await running();
    await space.reroll.stop();
    await space.set("secret/db", { password: "wrong" });
    await replacePod(space);
    await nextSecond();
    await space.set("secret/db", { password: "one" });
    await space.start("run", NO_SWEEPS);
    await allHave(space, ["app"], "one");
  });
});

test.concurrent("a key that was added and removed again while reroll was down leaves the pod that got it", async ({
  expect,
}) => {
  const space = await running(db(), workload("app", WHOLE));
  await space.reroll.stop();
  await space.set("secret/db", { debug: "on" });
  await replacePod(space);
  await space.set("secret/db", { debug: null });
  await space.kubectl(["label", "pods", "--all", "seen=yes"]);
  await space.start("run", NO_SWEEPS);
  await space.rolled("app");
  expect(space.pods("app").map(({ config }) => config)).toEqual([{ password: "one", other: "x" }]);
});

test.concurrent("a lost key restarts nothing, ends no halt, and is reported", async ({ expect }) => {
  const { space, flights, broken, rest } = await halted(cluster);
  await space.delete(broken);
  await space.reroll.stop();
  await space.delete("secret/reroll-key");
  await space.start("run", NO_SWEEPS);
  for (const id of rest) await space.event(id, "KeyChanged");
  await space.set("secret/db", { other: "y" });
  for (const id of rest)
    expect([await space.checked(id), (await space.stored(id)).reason]).toEqual([0, "Halted"]);
  await expect.poll(() => flights.order).toHaveLength(1);
  expect(await space.reroll.metric("key_change_timestamp_seconds")).toBeGreaterThan(0);
});

test.concurrent("a broken workload stays failed when its halt is ended and it is scaled to zero", async ({
  expect,
}) => {
  const space = await running(db(), workload("app", { annotations: optedIn({ soak: "5s" }) }));
  crashOnBad(space);
  await space.set("secret/db", { password: "bad" });
  await recorded(space, "failed");
  await space.cli(["resume", "secret/db"]);
  await space.patch("app", { spec: { replicas: 0 } });
  await space.podObjects(0);
  await space.rolledOut("app");
  await space.checked("app");
  expect((await space.stored("app")).state).toBe("failed");
  await space.set("secret/db", { password: "two" });
  await space.patch("app", { spec: { replicas: 1 } });
  await recorded(space);
});

describe.concurrent("after kubectl rollout undo with no pins", () => {
  async function undone(spec) {
    const space = await running(
      db(),
      workload("app", { annotations: { ...ON, "reroll.dev/soak": "5s" }, spec }),
    );
    crashOnBad(space);
    await space.set("secret/db", { password: "bad" });
    await recorded(space, "failed");
    await space.kubectl(["rollout", "undo", "deployment/app"]);
    await space.event("app", "Reverted");
    return space;
  }

  test("a workload whose pods still crash stays failed, until the fix has brought them up", async ({
    expect,
  }) => {
    const space = await undone({ strategy: { type: "Recreate" } });
    await waitFor(
      "the next crash",
      async () => (await space.podObjects(1))[0].status.containerStatuses?.[0].restartCount,
    );
    await space.checked("app");
    expect((await space.stored("app")).state).toBe("failed");
    expect((await space.json(["status"])).workloads).toMatchObject([{ state: "failed" }]);
    await space.set("secret/db", { password: "two" });
    await recorded(space);
  });
});
