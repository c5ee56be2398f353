import { createHash } from "node:crypto";
import { beforeAll, describe, test } from "vitest";
import { reconcile } from "../../docs/examples/operator.ts";
import { connect } from "../../infra/node/index.ts";
import { applyOwned, specHash } from "../../shared/index.ts";
import { waitFor } from "../local/processes.ts";
import { bundle, deployer } from "../support/bundles.ts";
import { useCluster } from "../support/cluster.ts";
import { established } from "../support/crds.ts";
import { configMap, secret, secretKey, workload } from "../support/manifests.ts";
import { runToEnd } from "../support/reroll.ts";
import { apiProxy } from "../support/servers.ts";

const cluster = useCluster();
beforeAll(async () => {
  await cluster.tool("kubectl", ["apply", "-f", "infra/chart/files/bundle-crd.yaml"]);
  await established(cluster);
});

const ID = "bundle/shop";
const ARGS = ["--bundles", "--sweep-interval", "0s", "--pending-interval", "0s"];
const service = (name, spec = {}) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name },
  spec: { ports: [{ port: 80 }], ...spec },
});
const app = (options) => workload("app", { annotations: {}, ...options });
const inline = (password) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: "db" },
  stringData: { password },
});

/** An app, and a local database that can be turned off. */
function shop({ local = true, replicas = 1, mode = "a", password = "local" } = {}) {
  const main = app({ spec: { replicas }, env: [secretKey("db", "password"), { name: "MODE", value: mode }] });
  main.spec.template.spec.imagePullSecrets = [{ name: "registry" }];
  const database = [workload("postgres", { kind: "StatefulSet", annotations: {} }), inline(password)];
  return [main, service("app"), ...database.map((object) => ({ object, enabled: local }))];
}

async function open(onTestFinished, command = "run", rights = {}) {
  const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
  await deployer(space, rights);
  await space.start(command, ARGS, proxy.env);
  // Or else its first sweep could apply a Bundle beside the test's own pass.
  await space.reroll.idle();
  const core = (plural, name) => `/api/v1/namespaces/${space.name}/${plural}/${name}`;
  const exists = (id) =>
    space.get(id).then(
      () => true,
      (error) => (error.code === 404 ? false : Promise.reject(error)),
    );
  /** Stores the Bundle, and gives its status once a pass over that version has ended. */
  const declare = async (entries) => {
    await ((await exists(ID)) ? space.patch(ID, bundle(entries)) : space.create(bundle(entries)));
    if (command === "serve") await pass();
    return waitFor("the pass", async () => {
      const { metadata, status } = await space.get(ID);
      return (
        status.observedGeneration === metadata.generation &&
        status.resources?.every(({ result }) => result !== "Pending") &&
        status
      );
    });
  };
  const pass = () => space.reroll.send("bundle.changed", space.ref(ID));
  const writes = (from = 0) => proxy.requests.slice(from).filter(({ method }) => method !== "GET");
  return { space, proxy, declare, pass, writes, exists, core };
}

const results = ({ resources }) => resources.map(({ name, result }) => `${name} ${result}`);
const holding = ({ conditions }) =>
  conditions.filter(({ status }) => status === "True").map(({ type, reason }) => `${type} ${reason}`);

describe.concurrent("a Bundle", () => {
  test("makes sources first and as its account, follows its spec, and then writes nothing in twenty passes", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, proxy, declare, pass, writes } = await open(onTestFinished, "serve");
    await declare(shop());
    const made = writes().filter(({ path }) => !/bundles|records|secrets$/.test(path));
    expect(made.slice(0, 2).map(({ path }) => path.split("/").at(-2))).toEqual(["secrets", "services"]);
    expect(made.map(({ headers, query }) => `${headers["impersonate-user"]} ${query.fieldManager}`)).toEqual(
      Array(4).fill(`system:serviceaccount:${space.name}:deployer reroll-bundle`),
    );
    expect(await space.kubectl(["get", "bundles"])).toMatch(/READY +REASON +AGE\nshop +True +Applied/);

    await declare(shop({ replicas: 2, mode: "b" }));
    await space.kubectl(["wait", "--for=condition=Ready", ID]);
    await space.rolledOut("app");
    await pass();
    const from = proxy.requests.length;
    for (let i = 0; i < 20; i++) await pass();
    expect(writes(from)).toEqual([]);
    const { metadata, spec } = await space.get("app");
    expect(spec).toMatchObject({
      replicas: 2,
      template: {
        spec: { imagePullSecrets: [{ name: "registry" }], containers: [{ env: [{}, { value: "b" }] }] },
      },
    });
    expect(metadata.ownerReferences).toMatchObject([{ kind: "Bundle", name: "shop", controller: true }]);
  });

  test("leaves an admin's Secret when the database is disabled, and rolls the app once when that rotates", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, declare, exists } = await open(onTestFinished);
    await space.create(secret("db", { password: "admin's" }));
    const clash = await declare(shop());
    expect([holding(clash), results(clash)]).toEqual([
      ["Stalled NotOwned"],
      ["app Applied", "app Applied", "postgres Applied", "db NotOwned"],
    ]);

    const status = await declare(shop({ local: false }));
    expect(status.conditions[0]).toMatchObject({
      type: "Ready",
      status: "True",
      observedGeneration: 2,
      message: expect.stringMatching(/Secret\/db.*left alone/),
    });
    expect([
      await exists("statefulset/postgres"),
      (await space.get("secret/db")).metadata.ownerReferences,
    ]).toEqual([false, undefined]);
    await space.rolledOut("app");
    await space.tracked("app");
    expect(space.passwords("app")).toEqual(["admin's"]);
    await space.set("secret/db", { password: "rotated" });
    expect([await space.rolled("app"), space.passwords("app")]).toEqual([1, ["rotated"]]);
    await space.reroll.send("bundle.changed", space.ref(ID));
    expect(await space.checked("app")).toBe(1);
  });

  test("rolls its consumers once for its own Secret, and drops a key that it no longer states", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, declare } = await open(onTestFinished);
    await declare([app(), { ...inline(""), stringData: { password: "one", old: "x" } }]);
    await space.rolledOut("app");
    await space.tracked("app");
    await declare([app(), inline("two")]);
    expect([await space.rolled("app"), space.passwords("app")]).toEqual([1, ["two"]]);
    expect(Object.keys((await space.get("secret/db")).data)).toEqual(["password"]);
  });

  test.for([
    ["by a watch", ["*"]],
    ["by polling, if its account may not watch", ["get", "create", "patch", "delete"]],
  ])(
    "repairs drift and deletion %s, and spares what it does not state",
    async ([, verbs], { expect, onTestFinished }) => {
      const { space, declare, core } = await open(onTestFinished, "run", { verbs });
      await declare([
        app({ metadata: { labels: { team: "a" } } }),
        service("app"),
        inline("one"),
        configMap("c", { a: "1" }),
      ]);
      const { clusterIP } = (await cluster.request("GET", core("services", "app"))).spec;
      const poll = (read) => expect.poll(read, { timeout: 30_000 });
      await space.patch("app", { metadata: { labels: { team: null } } });
      await poll(async () => (await space.get("app")).metadata.labels?.team).toBe("a");

      await space.patch("app", { spec: { replicas: 3 } });
      await space.setImage("app", "drifted");
      await space.delete("configmap/c");
      await cluster.request("PATCH", core("services", "app"), {
        spec: { ports: [{ port: 80, targetPort: 80, name: "x" }], selector: { own: "x" } },
      });
      await space.set("secret/db", { password: "drifted" });
      await poll(() => space.get("app")).toMatchObject({
        spec: { replicas: 3, template: { spec: { containers: [{ image: "app:1" }] } } },
      });
      await poll(() => space.get("configmap/c")).toMatchObject({ data: { a: "1" } });
      await poll(() => space.get("secret/db")).toMatchObject({ data: { password: btoa("one") } });
      expect((await cluster.request("GET", core("services", "app"))).spec).toMatchObject({
        clusterIP,
        selector: { own: "x" },
      });
    },
  );

  test("adopts when asked, but never from another controller, nor what appears just before its create", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, proxy, declare } = await open(onTestFinished, "serve");
    await space.create(configMap("free", { theirs: "1" }));
    const { uid } = (await space.get("configmap/free")).metadata;
    const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "free", uid, controller: true }];
    await space.create(configMap("taken", { a: "theirs" }, { metadata: { name: "taken", ownerReferences } }));
    proxy.before = async ({ method, path }) => {
      if (method === "PATCH" && path.endsWith("/raced"))
        await space.create(configMap("raced", { a: "theirs" }));
    };
    const status = await declare([
      ...["free", "taken"].map((name) => ({ object: configMap(name, { a: "ours" }), adopt: true })),
      configMap("raced", { a: "ours" }),
    ]);
    expect(results(status)).toEqual(["free Applied", "taken NotOwned", "raced NotOwned"]);
    expect(status.resources[1].message).toContain("ConfigMap/free");
    const data = await Promise.all(
      ["free", "taken", "raced"].map(async (name) => (await space.get(`configmap/${name}`)).data),
    );
    expect(data).toEqual([{ theirs: "1", a: "ours" }, { a: "theirs" }, { a: "theirs" }]);
  });

  test("prunes after a crash between applying and writing its status", async ({ expect, onTestFinished }) => {
    const { space, proxy, exists } = await open(onTestFinished, "serve");
    proxy.before = async ({ path }) =>
      path.endsWith("/status") && (await exists("configmap/c"))
        ? space.reroll.stop("SIGKILL").then(() => [500])
        : undefined;
    await space.create(bundle([configMap("c", {})]));
    await expect(space.reroll.post("bundle.changed", space.ref(ID))).rejects.toThrow();
    expect(holding((await space.get(ID)).status)).toEqual(["Reconciling Pending"]);
    await space.patch(ID, bundle([]));
    expect((await space.cli(["sync", ID])).code).toBe(0);
    expect([await exists("configmap/c"), (await space.get(ID)).status.resources]).toEqual([false, []]);
  });

  test("does not prune an object that took the name just before the delete", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, proxy, declare } = await open(onTestFinished, "serve");
    await declare([configMap("c", { a: "ours" })]);
    proxy.before = async ({ method }) => {
      if (method !== "DELETE") return;
      await space.delete("configmap/c");
      await space.create(configMap("c", { a: "theirs" }));
    };
    await declare([]);
    expect((await space.get("configmap/c")).data).toEqual({ a: "theirs" });
  });

  test("names each bad entry, applies the rest, prunes nothing, and shows no value", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, declare, exists } = await open(onTestFinished, "serve", {
      resources: ["configmaps", "secrets", "deployments"],
    });
    const fixed = (password) => ({ ...inline(password), immutable: true });
    await declare([configMap("old", {}), app(), fixed("hunter1")]);
    const { uid } = (await space.get("app")).metadata;
    const moved = app();
    moved.spec.selector.matchLabels = moved.spec.template.metadata.labels = { app: "other" };
    const status = await declare([
      moved,
      fixed("hunter2"),
      { ...secret("typed", {}), immutable: "hunter2" },
      { ...secret("plain", {}), data: { password: "hunter2!" } },
      service("denied"),
      { apiVersion: "v1", kind: "Namespace", metadata: { name: "wide" } },
      configMap("away", {}, { metadata: { name: "away", namespace: "default" } }),
      { apiVersion: "example.com/v1", kind: "Nothing", metadata: { name: "unknown" } },
      { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "../x" } },
      configMap("good", {}),
      configMap("good", {}),
      { object: service("never"), enabled: false },
    ]);
    expect(results(status)).toEqual([
      "app Immutable",
      "db Immutable",
      "typed Invalid",
      "plain Invalid",
      "denied Forbidden",
      "wide Invalid",
      "resources[6] Invalid",
      "unknown UnknownKind",
      "resources[8] Invalid",
      "good Applied",
      "resources[10] Invalid",
      "never Disabled",
      "old Kept",
    ]);
    expect(holding(status)).toEqual(["Stalled Immutable"]);
    expect(status.resources[0].message).toContain("spec.selector");
    expect([(await space.get("app")).metadata.uid, await exists("configmap/old")]).toEqual([uid, true]);
    expect(JSON.stringify(status) + space.reroll.output).not.toMatch(/hunter|aHVudGVy/);
    expect((await space.cli(["sync", ID])).code).toBe(1);

    expect(holding(await declare([app(), fixed("hunter1")]))).toEqual(["Ready Applied"]);
    expect(await exists("configmap/old")).toBe(false);
  });

  test("is reconciled by a sweep, by sync and by any annotation, and only with --bundles", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, declare, exists, proxy } = await open(onTestFinished, "serve");
    await declare([configMap("c", {})]);
    await space.delete("configmap/c");
    await space.reroll.send("sweep", {});
    await space.delete("configmap/c");
    expect(await space.json(["sync", ID, "--dry-run"])).toMatchObject([{ write: "Created (dry run)" }]);
    await space.start("run");
    await space.reroll.send("bundle.changed", space.ref(ID));
    await space.reroll.send("sweep", {});
    expect(await exists("configmap/c")).toBe(false);
    expect(await space.json(["sync", "bundle", "shop"])).toMatchObject([
      { object: "ConfigMap/c", result: "Applied", write: "Created" },
    ]);
    expect(await runToEnd(["serve", "apply"])).toMatchObject({
      code: 1,
      output: expect.stringContaining("--bundles"),
    });

    // With the account's watch open and silent, only the annotation can tell.
    proxy.before = ({ query, headers }) =>
      query.watch && headers["impersonate-user"] ? new Promise(() => {}) : undefined;
    await space.start("run", ARGS, proxy.env);
    await space.reroll.send("bundle.changed", space.ref(ID));
    const passes = () =>
      space.reroll.metric('events_total{type="dev.reroll.bundle.changed",outcome="handled"}');
    await waitFor("the first passes", async () => (await passes()) >= 2);
    await space.delete("configmap/c");
    await space.annotate(ID, { anything: "1" });
    await waitFor("the ConfigMap", () => exists("configmap/c"));
  });

  test("does not act as the kubeconfig's own impersonation", async ({ expect }) => {
    const space = await cluster.space();
    await space.create(bundle([configMap("c", {})]));
    const env = {
      KUBECONFIG: cluster.kubeconfig({
        token: cluster.plane.token,
        as: "boss",
        "as-groups": ["system:masters"],
      }),
    };
    expect(await space.json(["sync", ID], { env })).toMatchObject([{ result: "Forbidden" }]);
  });
});

describe.concurrent("the library", () => {
  const frozen = (value) => {
    for (const each of Object.values(value)) if (typeof each === "object") frozen(each);
    return Object.freeze(value);
  };

  test("the example operator applies, rests and deletes", async ({ expect, onTestFinished }) => {
    const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
    await space.create(configMap("site", {}));
    const client = await connect({ kubeconfig: proxy.env.KUBECONFIG });
    const site = { ...(await space.get("configmap/site")), spec: { image: "web:1", exposed: true } };
    const writes = () =>
      proxy.requests
        .splice(0)
        .filter(({ method }) => method !== "GET")
        .map(({ method, path }) => `${method} ${path.split("/").at(-2)}`);
    site.status = await reconcile(client, site);
    expect(writes()).toEqual(["PATCH deployments", "PATCH services"]);
    await space.rolledOut("site");
    site.status = await reconcile(client, site);
    writes();
    expect([await reconcile(client, site), writes()]).toEqual([site.status, []]);
    await reconcile(client, { ...site, spec: { image: "web:2", exposed: false } });
    expect(writes()).toEqual(["PATCH deployments", "DELETE services"]);

    const options = { fieldManager: "test", key: new Uint8Array(32) };
    expect(await applyOwned(client, frozen(site), frozen(inline("one")), options)).toMatchObject({
      outcome: "Created",
    });
  });

  test("specHash sees intent alone, and hashes a Secret only under a key", ({ expect }) => {
    const map = configMap("c", { a: "1", b: "2" });
    const exported = {
      ...map,
      data: { b: "2", a: "1" },
      status: {},
      metadata: { name: "c", uid: "u", resourceVersion: "7" },
    };
    expect(specHash(exported)).toBe(specHash(map));
    expect(specHash(configMap("c", { a: "1" }))).not.toBe(specHash(map));
    expect(() => specHash(inline("one"))).toThrow(/needs a key/);
    const [one, two] = ["one", "two"].map((seed) => createHash("sha256").update(seed).digest());
    expect(specHash(inline("x"), one)).toBe(specHash(secret("db", { password: "x" }), one));
    expect(specHash(inline("x"), one)).not.toBe(specHash(inline("x"), two));
  });
});
