import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { configMap, workload } from "../support/manifests.ts";
import { helmUpgrade, kubectlReplace, operate, removesLabels, wipeLabels } from "../support/rivals.ts";
import { apiProxy } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import {
  atRest,
  db,
  MATCH,
  optedIn,
  RELOADER,
  release,
  removeDb,
  replacePod,
  SEARCHED,
  shareReroll,
  UNMOUNTED,
} from "../support/stages.ts";

// Every pod here is two hours old, so that no timestamp can stand in for what reroll has to remember.

const cluster = useCluster();

const QUICK = ["--settle", "0s"];

async function age(space, ids = ["app"]) {
  for (const id of ids) {
    await space.rolledOut(id);
    await space.checked(id);
  }
  await space.age("2h");
  return space;
}

async function aged(...objects) {
  const space = await cluster.space();
  return age(space, await space.run(...objects));
}

const modes = (space) => space.pods("app").map(({ config }) => config.mode);

/** Each as how it installs a release, and how it sends the next one whole. */
const REPLACERS = [
  ["kubectl replace", (space, objects) => space.create(...objects), kubectlReplace],
  [
    "helm upgrade --force-replace",
    (space, objects) => helmUpgrade(space, objects, "--server-side=false"),
    (space, objects) => helmUpgrade(space, objects, "--server-side=false", "--force-replace"),
  ],
];

describe("while reroll runs", () => {
  shareReroll(cluster, ["run", ...QUICK]);

  test.concurrent.for(REPLACERS)(
    "%s of a changed ConfigMap and its unchanged Deployment rolls once",
    async ([, install, replace], { expect }) => {
      const space = await cluster.space();
      // The Deployment has to follow its ConfigMap within this time.
      await space.annotateNamespace({ "reroll.dev/settle": "2s" });
      await install(space, release("one"));
      await age(space);
      await replace(space, release("two"));
      expect([await space.rolled("app"), modes(space)]).toEqual([1, ["two"]]);
      expect(await space.events("app", "PossiblyStale")).toEqual([]);
    },
  );

  test.concurrent("kubectl replace with no change restarts nothing, and leaves no doubt", async ({
    expect,
  }) => {
    const space = await aged(db(), workload("app"));
    await space.set("secret/db", { other: "newer than the pod" });
    const labels = await space.labels("app");
    await kubectlReplace(space, [workload("app")]);
    await space.tracked("app");
    expect([await atRest(space), await space.labels("app")]).toEqual([0, labels]);
    expect(await space.events("app", "PossiblyStale")).toEqual([]);
  });

  test.concurrent.for([
    ["evict", 0],
    ["rollout", 1],
  ])(
    "strategy: %s replaces each pod once, under an operator that keeps removing the labels",
    async ([strategy, changes], { expect, onTestFinished }) => {
      const space = await aged(
        db(),
        workload("app", { annotations: optedIn({ strategy }), spec: { replicas: 2 } }),
      );
      await operate(space, removesLabels, onTestFinished);
      await space.event("app", "BackingOff");
      await space.set("secret/db", { password: "two" });
      await waitFor("the new pods", () => space.passwords("app").join() === "two,two");
      await space.rolledOut("app");
      expect([await space.checked("app"), await space.checked("app")]).toEqual([changes, changes]);
      const evicted = space.reroll.find({ namespace: space.name, message: "Evicted" }).map(({ pod }) => pod);
      expect(new Set(evicted).size).toBe(strategy === "evict" ? 2 : 0);
      expect(await space.events("app", "Rolled")).toHaveLength(1);
    },
  );

  test.concurrent.for([SEARCHED, ...UNMOUNTED])(
    "a source that is %s, goes, and comes back with a new value rolls once",
    async ([, options], { expect }) => {
      const space = await aged(db("one", MATCH), workload("app", options));
      await removeDb(space);
      expect(await space.changes("app")).toBe(0);
      await space.create(db("two", MATCH));
      expect(await space.rolled("app")).toBe(1);
    },
  );

  test.concurrent.for(UNMOUNTED)(
    "a source that is %s and comes back the same rolls once, if a pod started while it was gone",
    async ([, options], { expect }) => {
      const space = await aged(db(), workload("app", options));
      await removeDb(space);
      await nextSecond();
      await replacePod(space);
      await space.create(db());
      expect(await space.rolled("app")).toBe(1);
    },
  );

  const IGNORE = "reroll.dev/ignore";
  const STARTS_TO_COUNT = [
    ["adds Reloader's match", SEARCHED[1], {}, MATCH],
    [`removes ${IGNORE}`, {}, { [IGNORE]: "true" }, { [IGNORE]: null }],
    ["removes Reloader's ignore", {}, { [`${RELOADER}/ignore`]: "true" }, { [`${RELOADER}/ignore`]: null }],
  ];

  test.concurrent.for(STARTS_TO_COUNT)(
    "one edit that %s and sets a new value rolls once",
    async ([, options, before, annotations], { expect }) => {
      const space = await aged(db("one", before), workload("app", options));
      await space.patch("secret/db", { metadata: { annotations }, data: { password: btoa("two") } });
      expect([await space.rolled("app"), space.passwords("app")]).toEqual([1, ["two"]]);
    },
  );

  test.concurrent.for(STARTS_TO_COUNT.slice(0, 2))(
    "an edit that only %s restarts nothing, and the next value rolls once",
    async ([, options, before, annotations], { expect }) => {
      const space = await aged(db("one", before), workload("app", options));
      await space.annotate("secret/db", annotations);
      expect(await atRest(space)).toBe(0);
      await space.set("secret/db", { password: "two" });
      expect([await space.rolled("app"), space.passwords("app")]).toEqual([1, ["two"]]);
    },
  );

  /** Wipes the labels once reroll has finished with what it knows. */
  async function wipe(space, id = "app") {
    await space.checked(id);
    await wipeLabels(space, id);
  }

  test.concurrent("wiped labels keep the roll that a freeze holds back", async ({ expect }) => {
    const space = await aged(db(), workload("app", { annotations: optedIn({ frozen: "true" }) }));
    await space.set("secret/db", { password: "two" });
    await space.waits("app", "Frozen");
    await wipe(space);
    await space.waits("app", "Frozen");
    expect(await space.checked("app")).toBe(0);
    await space.annotate("app", { "reroll.dev/frozen": null });
    expect([await space.rolled("app"), space.passwords("app")]).toEqual([1, ["two"]]);
  });

  test.concurrent("wiped labels neither give an approval nor lose one", async ({ expect }) => {
    const space = await aged(db(), workload("app", { annotations: optedIn({ approval: "manual" }) }));
    await space.annotate("app", { "reroll.dev/window": "never" });
    await space.set("secret/db", { password: "two" });
    await space.waits("app", "AwaitingApproval");
    await wipe(space);
    await space.waits("app", "AwaitingApproval");

    await space.cli(["approve", "deploy/app"]);
    await space.waits("app", "InvalidWindow");
    await wipe(space);
    expect(await space.checked("app")).toBe(0);
    await space.annotate("app", { "reroll.dev/window": null });
    expect([await space.rolled("app"), space.passwords("app")]).toEqual([1, ["two"]]);
  });

  test.concurrent("wiped labels keep a halt, and the fix reaches every consumer", async ({ expect }) => {
    const ids = ["a", "b"];
    const space = await aged(
      db("one", { "reroll.dev/max-in-flight": "1" }),
      ...ids.map((id) => workload(id, { probe: true, spec: { progressDeadlineSeconds: 3 } })),
    );
    cluster.kubelet.failsProbe.set(space.name, (pod) => pod.config.password === "bad");
    await space.set("secret/db", { password: "bad" });
    const broken = await waitFor("a bad pod", () => ids.find((id) => space.passwords(id).includes("bad")));
    const spared = ids.find((id) => id !== broken);
    await space.waits(spared, "Halted");
    for (const id of [broken, spared]) await wipe(space, id);
    await space.waits(spared, "Halted");
    expect([await space.checked(broken), await space.checked(spared)]).toEqual([1, 0]);

    await space.set("secret/db", { password: "fixed" });
    await waitFor("the fix", () => ids.every((id) => space.passwords(id).join() === "fixed"));
    expect([await space.checked(broken), await space.checked(spared)]).toEqual([2, 1]);
  });
});

describe("when reroll sees an edit of the workload and one of its source at once", () => {
  shareReroll(cluster, ["serve", ...QUICK]);

  const whole = { envFrom: [{ secretRef: { name: "db" } }] };
  const [password, other] = [{ password: "two" }, { other: "y" }];
  const excluded = { exclude: "secret/db:other" };
  const declared = { "depends-on": "secret/db" };

  test.concurrent.for([
    ["a new exclude and a consumed value roll once", whole, {}, excluded, password, 1],
    ["a dropped exclude and a consumed value roll once", whole, excluded, { exclude: null }, password, 1],
    ["a new depends-on and a consumed value roll once", {}, {}, declared, password, 1],
    [
      "a dropped depends-on and a consumed value roll once",
      {},
      declared,
      { "depends-on": null },
      password,
      1,
    ],
    ["a new exclude and a consumed key's removal roll once", whole, {}, excluded, { password: null }, 1],
    ["a new exclude and the key that it excludes restart nothing", whole, {}, excluded, other, 0],
    [
      "a dropped depends-on and the key that it added restart nothing",
      {},
      declared,
      { "depends-on": null },
      other,
      0,
    ],
  ])("%s", async ([, options, before, after, values, rolls], { expect }) => {
    const space = await aged(db(), workload("app", { ...options, annotations: optedIn(before) }));
    await space.annotate("app", optedIn(after));
    await space.set("secret/db", values);
    expect(await atRest(space)).toBe(rolls);
  });
});

describe.concurrent("while reroll is down", () => {
  async function started(command = "run", env = {}) {
    const space = await cluster.space();
    await space.start(command, QUICK, env);
    return space;
  }

  test.for(REPLACERS)(
    "%s of a changed ConfigMap and its unchanged Deployment rolls once",
    async ([, install, replace], { expect }) => {
      const space = await started();
      await install(space, release("one"));
      await age(space);
      await space.reroll.stop("SIGKILL");
      await replace(space, release("two"));
      expect(await space.labels("app")).toEqual({});
      await space.start("run", QUICK);
      expect([await space.rolled("app"), modes(space)]).toEqual([1, ["two"]]);
      expect(await space.events("app", "PossiblyStale")).toEqual([]);
    },
  );

  test.for([
    ["the old key", "old", { added: "1" }],
    ["the added key", "added", { old: "1" }],
  ])(
    "a key is added during a freeze, the pod is replaced, and %s is removed: the thaw rolls once",
    async ([, removed, config], { expect }) => {
      const space = await started();
      const [, app] = release("", { annotations: optedIn({ frozen: "true" }) });
      await space.create(configMap("settings", { old: "1" }), app);
      await age(space);
      await space.set("configmap/settings", { added: "1" });
      await space.waits("app", "Frozen");
      await space.checked("app");
      await space.reroll.stop("SIGKILL");
      await nextSecond();
      await replacePod(space);
      await space.set("configmap/settings", { [removed]: null });
      await space.start("run", QUICK);
      expect(await space.checked("app")).toBe(0);
      await space.annotate("app", { "reroll.dev/frozen": null });
      expect([await atRest(space), space.pods("app").map((pod) => pod.config)]).toEqual([1, [config]]);
    },
  );

  test.for([
    ["rollout", "goes back", "one"],
    ["rollout", "moves on", "three"],
    ["evict", "goes back", "one"],
  ])(
    "a record that missed a roll by %s loses no change when the labels are wiped and the value %s",
    async ([strategy, , password], { expect, onTestFinished }) => {
      const proxy = await apiProxy(cluster, onTestFinished);
      const space = await started("serve", proxy.env);
      await space.create(db(), workload("app", { annotations: optedIn({ strategy }) }));
      await age(space);
      proxy.before = ({ method, path }) => method !== "GET" && path.includes("/workloadrecords") && [400];
      await space.set("secret/db", { password: "two" });
      space.reroll.post("workload.changed", space.ref("app")).catch(() => {});
      await space.logged({ message: "Rolled" });
      // An eviction is due at the third look, unless it waits for the record.
      if (strategy === "evict")
        await waitFor(
          "an eviction, or a wait in its place",
          () => space.reroll.find({ message: "Evicted" })[0] || space.reroll.find({ reason: "Rolling" })[2],
        );
      await space.reroll.stop("SIGKILL");
      if (strategy === "rollout" || space.reroll.find({ message: "Evicted" }).length > 0)
        await waitFor("the pod with the new value", () => space.passwords("app").join() === "two");
      await space.rolledOut("app");
      await space.age("2h");

      await wipeLabels(space);
      await space.set("secret/db", { password });
      await space.start("run", QUICK);
      await atRest(space);
      await space.rolledOut("app");
      expect(space.passwords("app")).toEqual([password]);
    },
  );
});
