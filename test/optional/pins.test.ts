import { readFileSync } from "node:fs";
import { beforeAll, describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { installCrd } from "../support/crds.ts";
import { allHave, crashOnBad, limited, NO_SWEEPS } from "../support/fleet.ts";
import { secret, secretKey, workload } from "../support/manifests.ts";
import { copies, startPin } from "../support/pins.ts";
import { cli } from "../support/reroll.ts";
import { kubectlReplace } from "../support/rivals.ts";
import { apiProxy, gate } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { atRest, db, optedIn, RELOADER, recorded, replacePod } from "../support/stages.ts";

const cluster = useCluster();

const PINNED = { pinned: "true" };
const KEY = { env: { REROLL_KEY_NAMESPACE: "reroll-system", REROLL_PIN_SECRETS: "true" } };
const KINDS = ["Deployment", "StatefulSet", "DaemonSet"];
const ROLLS_BACK = { "on-failure": "rollback", soak: "1h" };

let journal = null;
beforeAll(async () => {
  await installCrd(cluster, "argoproj.io/v1alpha1", "Rollout", "rollouts");
  journal = cluster.file("");
  cluster.reroll = await cluster.launch(["run", ...NO_SWEEPS, "--journal", journal], KEY.env).ready();
  await startPin(await cluster.space(PINNED), PINNED, KEY);
});

async function pinned(settings = {}, options = {}, sources = [db()]) {
  const space = await cluster.space(PINNED);
  await space.deploy(...sources, workload("app", { pin: "all", annotations: optedIn(settings), ...options }));
  return space;
}

const status = async (space) => (await space.json(["status"], KEY)).workloads[0];
const undo = (space, id = "deployment/app") => space.kubectl(["rollout", "undo", id]);

/** Sets a new password and a new image in one release, which reroll absorbs. */
async function release(space, password, image) {
  await space.annotate("app", { "reroll.dev/frozen": "true" });
  await space.set("secret/db", { password });
  await space.setImage("app", image);
  await space.event("app", "Absorbed");
  await space.annotate("app", { "reroll.dev/frozen": null });
  await allHave(space, ["app"], password);
}

describe.concurrent("a pinned workload", () => {
  test("is not rolled for a pin that is newer than reroll's reading of the source", async ({
    expect,
    onTestFinished,
  }) => {
    const [space, proxy] = [await cluster.space(PINNED), await apiProxy(cluster, onTestFinished)];
    await space.deploy(db(), workload("app", { pin: "all", annotations: optedIn({ frozen: "true" }) }));
    await space.undisturbed("app");
    const file = cluster.file("");
    const late = await cluster
      .launch(["serve", "--pin-secrets", "--namespaces", space.name, "--journal", file], proxy.env)
      .ready();
    let raced = false;
    proxy.before = async ({ path }) => {
      if (raced || !path.endsWith("/replicasets")) return;
      raced = true;
      // The pin is made again, from a value that is newer than the one which has just been read.
      await space.set("secret/db", { password: "two" });
      await space.kubectl(["delete", "secrets", "--selector", "reroll.dev/pin-of"]);
      await replacePod(space);
    };
    await late.send("workload.changed", space.ref("app"));
    await late.stop();
    const [first] = readFileSync(file, "utf8").split("\n");
    expect([raced, JSON.parse(first).data.snapshot.dependencies[0].pin]).toEqual([true, undefined]);
  });

  test.for(KINDS)(
    "%s: keeps its values at a gate, rolls, and gets them back by rollout undo",
    async (kind, { expect }) => {
      const id = `${kind.toLowerCase()}/app`;
      const space = await pinned({ frozen: "true" }, { kind });
      await space.set("secret/db", { password: "two" });
      await space.waits(id, "Frozen");
      const [{ metadata }] = await space.podObjects(1);
      await space.kubectl(["delete", "pod", metadata.name]);
      await space.rolledOut(id);
      expect([await space.checked(id), space.passwords(id)]).toEqual([0, ["one"]]);

      await space.annotate(id, { "reroll.dev/frozen": "false" });
      expect([await space.rolled(id), space.passwords(id)]).toEqual([1, ["two"]]);
      expect(JSON.stringify(await space.get(id))).not.toContain("-pin-");

      await space.annotate(id, { "reroll.dev/frozen": null });
      await undo(space, id);
      expect((await space.event(id, "Reverted")).message).toContain("keep the older values");
      await allHave(space, [id], "one");
      expect(await space.checked(id)).toBe(2);
      expect(await status(space)).toMatchObject({
        state: "reverted",
        revisions: [
          { current: true, pins: [{ source: "secret/db", changedSince: "password" }] },
          { current: false, pins: [{ changedSince: "" }] },
        ],
      });
      await space.annotate(id, { "reroll.dev/frozen": null });
      await space.set("secret/db", { password: "three" });
      expect([await space.rolled(id, 3), space.passwords(id)]).toEqual([3, ["three"]]);
    },
  );

  test.for(KINDS)(
    "%s: a failed roll is rolled back, halts its source, and is not tried again",
    async (kind, { expect }) => {
      const id = `${kind.toLowerCase()}/app`;
      const space = await pinned(ROLLS_BACK, { kind, templateAnnotations: { mine: "kept" } }, [limited("1")]);
      await space.deploy(workload("other", { annotations: optedIn({ after: id }) }));
      const { template } = (await space.get(id)).spec;
      await nextSecond();
      crashOnBad(space);
      await space.set("secret/db", { password: "bad" });
      await space.event(id, "RolledBack");
      await allHave(space, [id], "one");
      await space.rolledOut(id);
      expect([await space.checked(id), (await space.get(id)).spec.template]).toEqual([2, template]);
      expect((await recorded(space, "failed", id)).status.detail).toMatch(/exit with code 1.*rolled back/);
      expect(await space.checked("other")).toBe(0);
      await space.waits("other", "Halted");

      // The pods have that value already.
      await space.annotate(id, { "reroll.dev/soak": null });
      await space.set("secret/db", { password: "one" });
      await recorded(space, "fresh", id);
      expect([await atRest(space, id), await atRest(space, "other")]).toEqual([2, 0]);
    },
  );

  test("whose rollback was made, but not recorded, is not blamed on anybody else", async ({ expect }) => {
    const space = await pinned({ soak: "1h" });
    await nextSecond();
    crashOnBad(space);
    await space.set("secret/db", { password: "bad" });
    await space.event("app", "Failed");
    // As reroll finds it after its own patch, if the record's write has lost a race.
    await space.patch("app", {
      metadata: { annotations: optedIn(ROLLS_BACK) },
      spec: { template: { metadata: { annotations: null } } },
    });
    await allHave(space, ["app"], "one");
    await space.checked("app");
    expect(await space.events("app", "Reverted")).toEqual([]);
    await space.event("app", "RolledBack");
  });

  test("that was rolled back gets another source's change beside the older values, until somebody says so", async ({
    expect,
    onTestFinished,
  }) => {
    const env = [secretKey("db", "password"), secretKey("cache", "size")];
    const space = await pinned(ROLLS_BACK, { env }, [db(), secret("cache", { size: "1" })]);
    crashOnBad(space);
    await space.set("secret/db", { password: "bad" });
    await space.event("app", "RolledBack");
    await space.set("secret/cache", { size: "2" });
    await space.annotate("app", { "reroll.dev/soak": null });
    await waitFor("the next roll", async () => (await space.stored("app")).rolls[0].outcome === "Completed");
    expect([space.pods("app")[0].config, (await recorded(space, "reverted")).status.kept]).toEqual([
      { password: "one", size: "2" },
      ["secret/db"],
    ]);
    expect((await space.queue()).halts).toEqual([expect.not.objectContaining({ ended: true })]);
    cluster.kubelet.crashes.delete(space.name);
    // The new pod is made before the command has written the record.
    const [proxy, { opened, open }] = [await apiProxy(cluster, onTestFinished), gate()];
    proxy.before = ({ method, path }) => method !== "GET" && path.includes("/workloadrecords") && opened;
    const syncing = space.cli(["sync", "--force", "deploy/app"], { env: { ...KEY.env, ...proxy.env } });
    await allHave(space, ["app"], "bad").finally(() => open());
    await syncing;
    expect(space.pods("app")[0].config.size).toBe("2");
  });

  test("goes back past a roll that had not passed", async ({ expect }) => {
    const space = await pinned(ROLLS_BACK);
    await space.set("secret/db", { password: "untried" });
    await allHave(space, ["app"], "untried");
    crashOnBad(space);
    await space.set("secret/db", { password: "bad" });
    await space.event("app", "RolledBack");
    await allHave(space, ["app"], "one");
    expect(await space.checked("app")).toBe(3);
  });

  test("is not rolled back out of its user's release, but the user's undo of that stands", async ({
    expect,
  }) => {
    const space = await pinned(ROLLS_BACK);
    crashOnBad(space);
    await release(space, "bad", "app:2");
    await space.event("app", "Failed");
    expect([await space.checked("app"), await space.events("app", "RolledBack")]).toEqual([1, []]);
    await undo(space);
    await space.annotate("app", { "reroll.dev/frozen": null });
    await allHave(space, ["app"], "one");
    await space.event("app", "Reverted");
    expect(await space.checked("app")).toBe(2);
  });

  test("ends on the present values when an image from two releases ago comes again, with pods that are hours old", async ({
    expect,
  }) => {
    const space = await pinned({ "pin-history": "5" });
    await release(space, "two", "app:2");
    expect(await atRest(space)).toBe(1);
    await nextSecond();
    await space.setImage("app", "app:3");
    expect(await atRest(space)).toBe(2);
    await space.age("2h");
    await space.setImage("app", "app:1");
    expect([await space.rolled("app", 4), space.passwords("app")]).toEqual([4, ["two"]]);
    expect((await space.event("app", "Rolled")).message).toContain("has older values of secret/db");
  });

  test("ends on them too when kubectl replace takes a roll's annotations off", async ({ expect }) => {
    const space = await pinned();
    await space.set("secret/db", { password: "two" });
    await space.rolled("app");
    await recorded(space);
    await kubectlReplace(space, [workload("app", { pin: "all" })]);
    expect([await space.rolled("app", 3), space.passwords("app")]).toEqual([3, ["two"]]);
  });

  test("rolls for a change that a release's pins lack, although its pods are younger than the change", async ({
    expect,
  }) => {
    const space = await pinned({ frozen: "true" });
    await space.setImage("app", "app:2");
    await space.rolledOut("app");
    await space.set("secret/db", { password: "two" });
    await space.waits("app", "Frozen");
    await space.age("1m");
    await replacePod(space);
    await space.annotate("app", { "reroll.dev/frozen": null });
    expect([await space.rolled("app", 2), space.passwords("app")]).toEqual([2, ["two"]]);
  });

  test("does not roll for an excluded key, and takes no pin for a source", async ({ expect }) => {
    const annotations = { ...optedIn({ exclude: "secret/db:other" }), [`secret.${RELOADER}/reload`]: "d.*" };
    const space = await pinned({}, { annotations, envFrom: [{ secretRef: { name: "db" } }] });
    await space.set("secret/db", { other: "y" });
    expect([await space.checked("app"), await copies(space)]).toEqual([0, [expect.anything()]]);
    const outputs = [await space.record("app"), await space.json(["graph"], KEY), await space.events("app")];
    expect(JSON.stringify(outputs) + cluster.reroll.output).not.toContain("-pin-");
  });

  test("gets a recreated immutable source, and its pins go with it", async ({ expect }) => {
    const space = await pinned({}, { spec: { replicas: 2 } }, [{ ...db(), immutable: true }]);
    await space.delete("secret/db");
    await space.create({ ...db("two"), immutable: true });
    expect([await space.rolled("app"), space.passwords("app")]).toEqual([1, ["two", "two"]]);
    expect(await status(space)).toMatchObject({
      state: "fresh",
      detail: "revision 2 is pinned to the present values of secret/db",
    });
    for (const command of ["history", "explain"])
      expect((await space.cli([command, "deploy/app"], KEY)).stdout).toMatch(
        /2 \(current\) +secret\/db .* nothing\n +1 +secret\/db .* password/,
      );
    await space.delete("app");
    await waitFor("the pins to go", async () => (await copies(space)).length === 0);
  });

  test("of Argo's is pinned through its ReplicaSet", async ({ expect }) => {
    const space = await cluster.space(PINNED);
    const { spec, metadata } = workload("app", { pin: "all" });
    await space.create(db(), { apiVersion: "argoproj.io/v1alpha1", kind: "Rollout", metadata, spec });
    await space.tracked("rollout/app");
    // As Argo's controller would.
    const {
      apiVersion,
      kind,
      metadata: { uid },
      spec: { template },
    } = await space.get("rollout/app");
    template.metadata.labels["rollouts-pod-template-hash"] = "abc";
    const ownerReferences = [{ apiVersion, kind, name: "app", uid, controller: true }];
    await space.create({
      apiVersion: "apps/v1",
      kind: "ReplicaSet",
      metadata: { name: "app-abc", labels: template.metadata.labels, ownerReferences },
      spec: { ...spec, template },
    });
    await allHave(space, ["app"], "one");
    await space.set("secret/db", { password: "two" });
    await space.event("rollout/app", "Rolled");
    await space.patch("rollout/app", { spec: { template: { metadata: { annotations: null } } } });
    await space.event("rollout/app", "Reverted");
    await space.kubectl(["scale", "rs/app-abc", "--replicas=2"]);
    await allHave(space, ["app"], "one,one");
    expect(await status(space)).toMatchObject({ state: "reverted", unpinned: 0 });
  });

  test.for([
    [{ annotations: optedIn({ "on-failure": "rollback" }) }, "on-failure has no effect without pins"],
    [{ pin: "true" }, "Write configmaps, all or none"],
    [{ annotations: optedIn({ pin: "all" }) }, "Write it as a label of the pod template"],
    [{ pin: "all", annotations: optedIn({ strategy: "evict" }) }, "makes no new revision"],
  ])("warns about %j", async ([options, message], { expect }) => {
    const space = await cluster.space(PINNED);
    await space.deploy(db(), workload("app", options));
    expect((await space.event("app", "InvalidAnnotation")).message).toContain(message);
  });
});

test("the journal of all that replays with no difference", async ({ expect }) => {
  expect(await cli(["replay", journal])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("has failed, and is undone"),
  });
});

test("a namespace's label pins its workloads, except one that declines, and its on-failure rolls them back", async ({
  expect,
}) => {
  const space = await cluster.space({
    ...PINNED,
    "reroll.dev/pin": "all",
    "reroll.dev/on-failure": "rollback",
    "reroll.dev/soak": "1h",
  });
  await space.deploy(
    db(),
    workload("app"),
    workload("live", { pin: "none", annotations: optedIn({ wave: "last" }) }),
  );
  expect(await copies(space)).toHaveLength(1);
  crashOnBad(space);
  await space.set("secret/db", { password: "bad" });
  await space.event("app", "RolledBack");
  await allHave(space, ["app"], "one");
  await space.waits("live", "Halted");
});
