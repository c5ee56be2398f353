import { describe } from "vitest";
import { configMap, secret, secretKey } from "../support/manifests.ts";
import { nextSecond } from "../support/space.ts";
import { otherWrites } from "../support/stages.ts";
import { HOST, onOneNode } from "./support/apps.ts";
import { until } from "./support/cluster.ts";
import { test } from "./support/test.ts";

const SECRET = {
  make: (name, password) => ({ ...secret(name, { password }), immutable: true }),
  use: (name) => ({ env: [secretKey(name, "password")] }),
};
const MOUNTED_CONFIG_MAP = {
  make: (name, password) => configMap(name, { password }, { immutable: true }),
  use: (name) => ({ volumes: [{ name: "db", configMap: { name } }] }),
};

/** Replaces the source. Resolves to the state that reroll ends in, and fails if it says `fresh` too soon. */
async function replace(space, id, source, expect) {
  const manifest = source.make("db", "new");
  await space.prints(id, "old");
  await nextSecond();
  await space.delete(`${manifest.kind.toLowerCase()}/db`);
  await space.create(manifest);
  return until(`${id} to be fresh or stale`, async () => {
    const { state } = await space.status(id);
    if (state === "fresh") expect(await space.printed(id), "reroll says fresh").not.toContain("old");
    return ["fresh", "stale"].includes(state) && state;
  });
}

const ADVICE = {
  async "a new name"(space, id, source, options) {
    await space.create(source.make("db-2", "new"));
    const { template } = onOneNode("app", { ...options, ...source.use("db-2") }).spec;
    await space.patch(id, { spec: { template: { spec: template.spec } } });
  },
  async "a stop of every pod"(space, id, _source, options) {
    const on = (name) => ({ template: { spec: { nodeSelector: { "kubernetes.io/hostname": name } } } });
    const [stop, start] =
      options.kind === "DaemonSet"
        ? [on("none"), on(HOST)]
        : [{ replicas: 0 }, { replicas: options.spec.replicas ?? 1 }];
    await space.patch(id, { spec: stop });
    await space.rolledOut(id);
    await until("the note to go", async () => !(await space.marks(id)).includes("cached"));
    await space.patch(id, { spec: start });
  },
};

const OPTIONAL = { env: [secretKey("db", "password", true)] };

async function remake(space, ...manifests) {
  await space.delete("secret/db");
  await space.create(...manifests);
  await nextSecond();
}

/** A pod that starts on a node with no other has it fetch the source. */
async function startAfresh(space, value) {
  await space.patch("app", { spec: { replicas: 0 } });
  await until("the pod to go", async () => (await space.list("pods", "app")).length === 0);
  await nextSecond();
  await space.patch("app", { spec: { replicas: 1 } });
  await space.prints("app", value);
  await nextSecond();
}

async function restart(space) {
  const [first] = await space.pods("app");
  await space.kubectl(["rollout", "restart", "deployment/app"]);
  await until("the first pod to go", async () =>
    (await space.list("pods", "app")).every(({ metadata }) => metadata.uid !== first.metadata.uid),
  );
}

describe.concurrent("while reroll is down, a node fetches an immutable source", () => {
  test.for([
    [
      "that was mutable, and is then replaced",
      [secret("db", { password: "old" }), onOneNode("app")],
      async (space) => {
        await space.patch("secret/db", { immutable: true });
        await startAfresh(space, "old");
        await remake(space, SECRET.make("db", "new"));
      },
    ],
    [
      "with a wrong value, which is then put back",
      [SECRET.make("db", "new"), onOneNode("app")],
      async (space) => {
        await remake(space, SECRET.make("db", "old"));
        await startAfresh(space, "old");
        await remake(space, SECRET.make("db", "new"));
      },
    ],
    [
      "that is there for a short while between two mutable ones",
      [secret("db", { password: "new" }), onOneNode("app")],
      async (space) => {
        await space.delete("secret/db");
        await otherWrites(space, 100);
        await space.create(SECRET.make("db", "old"));
        await startAfresh(space, "old");
        await space.delete("secret/db");
        await otherWrites(space, 270);
        await space.create(secret("db", { password: "new" }));
        await nextSecond();
        await restart(space);
      },
    ],
    [
      "that is optional and goes again, and so does its first pod",
      [onOneNode("app", OPTIONAL)],
      async (space) => {
        await space.create(SECRET.make("db", "old"));
        await startAfresh(space, "old");
        await space.delete("secret/db");
        await nextSecond();
        await restart(space);
      },
    ],
  ])(
    "%s, so the next pod is stale",
    async ([, objects, meanwhile], { bareSpace: space, install, expect }) => {
      const reroll = await install();
      await space.deploy(...objects);
      await space.recorded("app");
      await reroll.whileDown(() => meanwhile(space));
      await space.event("app", "Cached");
      await space.settled("app");
      await restart(space);
      await space.prints("app", "old");
      await space.recorded("app", "stale");
      expect((await space.cli(["wait", "secret/db", "--timeout", "0s"])).code).not.toBe(0);
    },
  );
});

describe.concurrent("an immutable source that is deleted and created again", () => {
  test.for([
    ["a Deployment", "a stop of every pod", SECRET, { spec: { replicas: 2 } }],
    ["a Deployment that mounts a ConfigMap", "a new name", MOUNTED_CONFIG_MAP, { spec: { replicas: 2 } }],
    ["a StatefulSet of two", "a stop of every pod", SECRET, { kind: "StatefulSet", spec: { replicas: 2 } }],
  ])("leaves %s stale with a Warning, until %s", async ([, advice, source, options], { space, expect }) => {
    const id = `${(options.kind ?? "Deployment").toLowerCase()}/app`;
    await space.deploy(source.make("db", "old"), onOneNode("app", { ...options, ...source.use("db") }));

    expect(await replace(space, id, source, expect)).toBe("stale");
    expect(await space.settled(id)).toBe(1);
    await space.prints(id, "old");
    expect(await space.status(id)).toMatchObject({ state: "stale" });
    expect(await space.event(id, "Cached")).toMatchObject({
      type: "Warning",
      message: expect.stringMatching(/new name.*stop every pod/),
    });

    await ADVICE[advice](space, id, source, options);
    await space.prints(id, "new");
    await space.settled(id);
    expect(await space.status(id)).toMatchObject({ state: "fresh" });
  });

  test.for([true, false])(
    "before an opt-in, with immutable: %s, holds back wait and fresh after its first readers have gone",
    async (immutable, { space, expect }) => {
      await space.run(SECRET.make("db", "old"), onOneNode("app", { annotations: {} }));
      await nextSecond();
      await space.delete("secret/db");
      await space.create({ ...SECRET.make("db", "new"), immutable });
      await nextSecond();
      await restart(space);
      await space.prints("app", "old");
      expect((await space.cli(["wait", "secret/db:password", "--timeout", "0s"])).code).toBe(1);
      await space.annotate("app", { "reroll.dev/enabled": "true" });
      await space.recorded("app", "stale");
    },
  );

  test("reaches a workload that is made afterwards with the old value, which is then stale too", async ({
    space,
    expect,
  }) => {
    await space.deploy(SECRET.make("db", "old"), onOneNode("first"));
    const mutable = { make: (name, password) => secret(name, { password }) };
    expect(await replace(space, "first", mutable, expect)).toBe("stale");
    await space.settled("first");
    await space.run(onOneNode("app"));
    await space.prints("app", "old");
    await space.recorded("app", "stale");
  });

  test("leaves a workload stale whose node has fetched it during a freeze", async ({ space, expect }) => {
    await space.deploy(secret("db", { password: "first" }), onOneNode("app"));
    await space.annotate("app", { "reroll.dev/frozen": "true" });
    for (const password of ["old", "new"]) {
      await nextSecond();
      await space.delete("secret/db");
      await space.create(SECRET.make("db", password));
      await space.waits("app", "Frozen");
      await space.patch("app", { spec: { replicas: 2 } });
      await until("a pod with the immutable value", async () => (await space.printed("app")).includes("old"));
    }
    await space.annotate("app", { "reroll.dev/frozen": null });
    await space.recorded("app", "stale");
    await space.prints("app", "old");
    expect((await space.cli(["wait", "secret/db", "--timeout", "0s"])).code).toBe(1);
  });

  test("holds wait back behind a gate, although every pod is younger than the new source", async ({
    space,
    expect,
  }) => {
    await space.deploy(SECRET.make("db", "old"), onOneNode("app"));
    await space.annotate("app", { "reroll.dev/frozen": "true" });
    await nextSecond();
    await remake(space, secret("db", { password: "new" }));
    await space.waits("app", "Frozen");
    const [{ metadata: first }] = await space.pods("app");
    await space.patch("app", { spec: { replicas: 2 } });
    await space.rolledOut("app");
    await space.kubectl(["delete", "pod", first.name]);
    await space.rolledOut("app");
    await space.prints("app", "old");
    expect((await space.cli(["wait", "secret/db", "--timeout", "0s"])).code).toBe(1);
  });

  // Their new pod races with the kubelet's dropping of the copy, so it may get either value.
  test.for([
    ["daemonset/app", { kind: "DaemonSet" }],
    ["deployment/app", { spec: { strategy: { type: "Recreate" } } }],
  ])(
    "is never fresh with the old value in %s, which stops its pod first",
    async ([id, options], { space, expect }) => {
      await space.deploy(SECRET.make("db", "old"), onOneNode("app", options));
      const state = await replace(space, id, SECRET, expect);
      expect(await space.settled(id)).toBe(1);
      if (state === "stale") {
        await space.event(id, "Cached");
        await ADVICE["a stop of every pod"](space, id, SECRET, options);
      }
      await space.prints(id, "new");
      await space.settled(id);
      expect(await space.status(id)).toMatchObject({ state: "fresh" });
    },
  );

  test.for([
    ["reaches a StatefulSet of one", [], "fresh", "new"],
    ["leaves a StatefulSet of one stale beside an untracked pod that names it", ["other"], "stale", "old"],
  ])("%s", async ([, others, state, value], { space, expect }) => {
    const id = "statefulset/app";
    await space.run(SECRET.make("db", "old"), ...others.map((name) => onOneNode(name, { annotations: {} })));
    await space.deploy(onOneNode("app", { kind: "StatefulSet" }));
    expect(await replace(space, id, SECRET, expect)).toBe(state);
    expect(await space.settled(id)).toBe(1);
    await space.prints(id, value);
    expect(await space.status(id)).toMatchObject({ state });
  });
});

describe.concurrent("a node's copy that was nothing to a workload", () => {
  async function hasOldValue(space, expect) {
    await space.prints("app", "old");
    await space.settled("app");
    expect((await space.status("app")).state).toBeOneOf(["stale", "unproven"]);
    expect((await space.cli(["wait", "secret/db:password", "--timeout", "0s"])).code).not.toBe(0);
  }

  test("counts once it reads the key that differs", async ({ space, expect }) => {
    const make = (password) => ({ ...secret("db", { password, user: "app" }), immutable: true });
    await space.deploy(make("old"), onOneNode("app", { env: [secretKey("db", "user")] }));
    await nextSecond();
    await remake(space, make("new"));
    expect(await space.settled("app")).toBe(0);
    await space.patch("app", { spec: { template: { spec: onOneNode("app").spec.template.spec } } });
    await hasOldValue(space, expect);
  });

  test("counts once it has no pins any more", async ({ space, expect }) => {
    await space.run(SECRET.make("db", "old"), onOneNode("first", { annotations: {} }));
    await space.deploy(onOneNode("app", { pin: "all" }));
    await nextSecond();
    await remake(space, SECRET.make("db", "new"));
    await space.prints("app", "new");
    await space.recorded("app");
    await space.patch("app", { spec: { template: { metadata: { labels: { "reroll.dev/pin": null } } } } });
    await space.prints("app", "old");
    await space.delete("first");
    await hasOldValue(space, expect);
  });
});
