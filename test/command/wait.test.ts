import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { allHave, NO_SWEEPS } from "../support/fleet.ts";
import { configMap, secret, secretKey, workload } from "../support/manifests.ts";
import { cli } from "../support/reroll.ts";
import { VIEW } from "../support/rules.ts";
import { apiProxy } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { db, optedIn, recorded, replacePod } from "../support/stages.ts";

const cluster = useCluster();

async function running(...objects) {
  const space = await cluster.space();
  await space.start("run", NO_SWEEPS);
  await space.deploy(...objects);
  return space;
}

const look = (space, ...args) => space.cli(["wait", ...args, "--timeout", "0s"]);

async function addPod(space, name, options = {}, metadata = {}) {
  const { spec } = workload(name, options).spec.template;
  await space.create({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, labels: { app: name }, ...metadata },
    spec: { ...spec, restartPolicy: "Never" },
  });
  await waitFor("the pod to start", () => space.pods(name)[0]);
}

describe.concurrent("wait", () => {
  test("is held back by a pod of any owner, and names it, until it has ended", async ({ expect }) => {
    const space = await running();
    const { template } = workload("job").spec;
    const spec = { suspend: true, template: { spec: { ...template.spec, restartPolicy: "Never" } } };
    await space.create({ apiVersion: "batch/v1", kind: "Job", metadata: { name: "job" }, spec });
    const { uid } = (await cluster.request("GET", `/apis/batch/v1/namespaces/${space.name}/jobs/job`))
      .metadata;
    await addPod(space, "bare");
    await addPod(
      space,
      "owned",
      {},
      { ownerReferences: [{ apiVersion: "batch/v1", kind: "Job", name: "job", uid }] },
    );
    await addPod(space, "other", { env: [secretKey("db", "other")] });
    await nextSecond();
    await space.set("secret/db", { password: "two" });
    await space.rolled("app");

    const { workloads } = await space.json(["wait", "secret/db:password", "--timeout", "0s"]);
    expect(workloads.filter(({ workload }) => workload.startsWith("pod/"))).toMatchObject([
      { workload: "pod/bare", current: false },
      { workload: "pod/owned", current: false },
    ]);
    for (const name of ["bare", "owned"]) await cluster.kubelet.exit(space.name, name, 0);
    expect((await space.cli(["wait", "secret/db:password"])).code).toBe(0);
  });

  test("sees that a key has been removed since a bare pod read the whole source", async ({ expect }) => {
    const space = await cluster.space();
    await space.create(db());
    await nextSecond();
    await addPod(space, "bare", { envFrom: [{ secretRef: { name: "db" } }] });
    expect((await look(space, "secret/db")).code).toBe(0);
    await space.patch("secret/db", { metadata: { labels: { seen: "once" } } });
    expect((await look(space, "secret/db")).code).toBe(0);
    await space.set("secret/db", { other: null });
    expect((await look(space, "secret/db")).code).toBe(1);
    await space.kubectl(["label", "secret/db", "pod/bare", "again=yes"]);
    expect((await look(space, "secret/db")).code).toBe(1);
  });

  test("tells apart the pods before and after an edit that follows the source's making at once", async ({
    expect,
  }) => {
    const space = await cluster.space();
    await nextSecond();
    await space.create(db());
    await addPod(space, "before");
    await space.set("secret/db", { password: "two" });
    await addPod(space, "after");
    expect((await space.json(["wait", "secret/db", "--timeout", "0s"])).workloads).toMatchObject([
      { workload: "pod/after", current: true },
      { workload: "pod/before", current: false },
    ]);
  });

  test("judges a key that the workload has excluded", async ({ expect }) => {
    const annotations = optedIn({ exclude: "secret/db:password" });
    const space = await running(
      db(),
      workload("app", { annotations, envFrom: [{ secretRef: { name: "db" } }] }),
    );
    await nextSecond();
    await space.set("secret/db", { password: "two" });
    expect([await space.checked("app"), (await look(space, "secret/db")).code]).toEqual([0, 1]);
  });

  test("takes several sources and -A", async ({ expect }) => {
    const envFrom = [{ configMapRef: { name: "everywhere" } }];
    const objects = (annotations) => [
      configMap("everywhere", { a: "1" }),
      workload("app", { envFrom, annotations }),
    ];
    const [one, two] = [
      await running(db(), ...objects(optedIn({}))),
      await running(...objects(optedIn({ frozen: "true" }))),
    ];
    await nextSecond();
    await two.set("configmap/everywhere", { a: "2" });
    expect((await look(one, "secret/db", "configmap/everywhere")).code).toBe(0);
    const env = { KUBECONFIG: cluster.plane.kubeconfig, REROLL_KEY_NAMESPACE: one.name };
    const { code, stdout } = await cli(["wait", "configmap/everywhere", "-A", "--timeout", "0s"], { env });
    expect([code, stdout.includes(one.name), stdout.includes(two.name)]).toEqual([1, false, true]);
    expect(await cli(["wait", "secret/nowhere", "-A"], { env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no secret/nowhere"),
    });
    expect(await look(one, "secret/db", "secret/nowhere")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no secret/nowhere"),
    });
  });

  test("with --changed-since first waits for a new value, which an edit to an annotation is not", async ({
    expect,
  }) => {
    const space = await running();
    await nextSecond();
    const since = ["secret/db", "--changed-since", new Date().toISOString()];
    await space.annotate("secret/db", { refreshed: "now" });
    await waitFor("reroll to see that", async () => (await look(space, "secret/db")).code === 0);
    expect(await look(space, ...since)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("no new value since"),
    });
    const waiting = space.cli(["wait", ...since]);
    await space.set("secret/db", { password: "two" });
    expect([(await waiting).code, space.passwords("app")]).toEqual([0, ["two"]]);
    expect((await look(space, ...since)).code).toBe(0);
  });

  test.for([
    ["nobody", []],
    ["a workload", [workload("app", { env: [], envFrom: [{ secretRef: { name: "db" } }] })]],
  ])(
    "with --changed-since takes no edit to another key for a new value, where %s reads the whole source",
    async ([, apps], { expect }) => {
      const space = await running(db(), ...apps);
      await nextSecond();
      const since = ["secret/db:password", "--changed-since", new Date().toISOString()];
      await nextSecond();
      await space.set("secret/db", { other: "y" });
      expect((await space.cli(["wait", "secret/db"])).code).toBe(0);
      expect(await look(space, ...since)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("no new value since"),
      });
      await space.set("secret/db", { password: "two" });
      expect((await space.cli(["wait", ...since])).code).toBe(0);
    },
  );

  test.for([
    [
      "put back",
      async (space) => {
        for (const password of ["two", "one"]) await space.set("secret/db", { password });
      },
    ],
    [
      "made anew",
      async (space) => {
        await space.delete("secret/db");
        await space.create(db());
      },
    ],
  ])(
    "with --changed-since does not take the old value for a new one when it is %s",
    async ([, edit], { expect }) => {
      const space = await cluster.space();
      await space.create(db());
      await nextSecond();
      const since = ["secret/db:password", "--changed-since", new Date().toISOString()];
      await nextSecond();
      await edit(space);
      expect(await look(space, ...since)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("no new value since"),
      });
    },
  );

  test("with --changed-since takes no value for new that comes before that time", async ({
    expect,
    onTestFinished,
  }) => {
    const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
    await space.create(db());
    const since = ["--changed-since", new Date(Date.now() + 50_000).toISOString()];
    const waiting = space.cli(["wait", "secret/db", ...since, "--timeout", "6s"], { env: proxy.env });
    await waitFor("the first look", () => proxy.requests.some(({ path }) => path.endsWith("/pods")));
    await space.set("secret/db", { password: "two" });
    expect((await waiting).code).toBe(1);
  });

  test("outlasts a rotation that deletes the source first", async ({ expect, onTestFinished }) => {
    const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
    await space.create(db());
    await nextSecond();
    const waiting = space.cli(["wait", "secret/db", "--changed-since", new Date().toISOString()], {
      env: proxy.env,
    });
    const looked = (status) =>
      proxy.requests.some((each) => each.path.endsWith("/secrets/db") && each.status === status);
    await waitFor("the first look", () => looked(200));
    await space.delete("secret/db");
    await waitFor("a look at the gap", () => looked(404));
    await space.create(db("two"));
    expect((await waiting).code).toBe(0);
  });

  test("is not held back by a frozen workload with no pods, whose next will get the present value", async ({
    expect,
  }) => {
    const space = await running(db(), workload("app", { annotations: optedIn({ frozen: "true" }) }));
    await space.set("secret/db", { password: "two" });
    await space.waits("app", "Frozen");
    expect((await look(space, "secret/db")).code).toBe(1);
    await space.patch("app", { spec: { replicas: 0 } });
    expect((await space.cli(["wait", "secret/db", "--timeout", "20s"])).code).toBe(0);
  });

  test("nor by one whose pods were all replaced during the freeze", async ({ expect }) => {
    const space = await running(db(), workload("app", { annotations: optedIn({ frozen: "true" }) }));
    await space.set("secret/db", { password: "two" });
    await space.waits("app", "Frozen");
    await space.reroll.stop();
    expect((await look(space, "secret/db")).code).toBe(1);
    await replacePod(space);
    expect([(await space.cli(["wait", "secret/db"])).code, space.passwords("app")]).toEqual([0, ["two"]]);
  });

  test("unless they got their node's copy of an immutable source", async ({ expect }) => {
    const frozen = workload("app", { annotations: optedIn({ frozen: "true" }) });
    const space = await running({ ...db(), immutable: true }, frozen);
    const [{ name }] = space.pods("app");
    await space.delete("secret/db");
    await space.create(db("two"));
    await space.waits("app", "Frozen");
    await space.reroll.stop();
    await nextSecond();
    await space.patch("app", { spec: { replicas: 2 } });
    await space.rolledOut("app");
    await space.kubectl(["delete", "pod", name]);
    await waitFor("the first pod to go", () => space.pods("app").every((pod) => pod.name !== name));
    await space.rolledOut("app");
    expect([(await look(space, "secret/db")).code, space.passwords("app")[0]]).toEqual([1, "one"]);
  });

  test("takes a selector that matches no consumer for a mistake", async ({ expect }) => {
    const space = await running();
    expect(await look(space, "secret/db", "-l", "app=typo")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("No workload or pod that matches the selector names secret/db."),
    });
  });

  test("for one key is not held back by a change to another", async ({ expect }) => {
    const annotations = optedIn({ frozen: "true" });
    const space = await running(
      db(),
      workload("app", { annotations, envFrom: [{ secretRef: { name: "db" } }] }),
    );
    await space.undisturbed("app");
    await space.set("secret/db", { other: "y" });
    await space.waits("app", "Frozen");
    const codes = ["secret/db:password", "secret/db:other", "secret/db"].map((name) => look(space, name));
    expect((await Promise.all(codes)).map(({ code }) => code)).toEqual([0, 1, 1]);
  });

  test.for([true, false])(
    "holds out for a pod that got its node's copy of a replaced immutable source, if the new one has immutable: %s",
    async (immutable, { expect }) => {
      const space = await cluster.space();
      await space.create({ ...db(), immutable: true });
      await addPod(space, "before");
      expect((await look(space, "secret/db")).code).toBe(0);
      await space.delete("secret/db");
      await space.create({ ...db("two"), immutable });
      await nextSecond();
      await addPod(space, "after");
      await cluster.kubelet.exit(space.name, "before", 0);
      expect(space.pods("after")[0].config.password).toBe("one");
      expect(await look(space, "secret/db")).toMatchObject({
        code: 1,
        stdout: expect.stringContaining("pod/after"),
      });
    },
  );

  test("sees a bare pod that declares the source, and with -A one whose copy has been deleted", async ({
    expect,
  }) => {
    const [one, two] = [await cluster.space(), await cluster.space()];
    for (const space of [one, two]) await space.create(secret("copied", { password: "one" }));
    await addPod(one, "declares", { env: [] }, { annotations: { "reroll.dev/depends-on": "secret/copied" } });
    await addPod(two, "reads", { env: [secretKey("copied", "password")] });
    await one.set("secret/copied", { password: "two" });
    await two.delete("secret/copied");
    const env = { KUBECONFIG: cluster.plane.kubeconfig };
    const { code, stdout } = await cli(["wait", "secret/copied", "-A", "--timeout", "0s"], { env });
    expect([code, /pod\/declares/.test(stdout), /pod\/reads/.test(stdout)]).toEqual([1, true, true]);
  });

  test("gives no 0 to a user who may not list the pods", async ({ expect }) => {
    const space = await running(secret("db", { password: "one" }), workload("app"));
    await allHave(space, ["app"], "one");
    await recorded(space);
    const user = await cluster.account();
    await user.grant(
      [{ apiGroups: [""], resources: ["secrets"], verbs: ["get"] }, ...VIEW.slice(1)],
      space.name,
    );
    expect(await space.cli(["wait", "secret/db"], user)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('"list" on "pods"'),
    });
  });
});
