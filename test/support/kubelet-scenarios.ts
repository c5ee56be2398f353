import { waitFor } from "../local/processes.ts";
import { configMap, secret, secretKey, workload } from "./manifests.ts";

// What a kubelet does, as far as reroll's promises depend on it. The stand-in and a real one must both pass every
// row. A row gets a `Bench`.

const PASSWORD = { env: [secretKey("db", "password")] };
const VOLUME = { name: "v", secret: { secretName: "db" } };
const FILES = {
  volumes: [VOLUME],
  volumeMounts: [
    { name: "v", mountPath: "/all" },
    { name: "v", mountPath: "/one", subPath: "password" },
  ],
};

const db = (password, extra = {}) => ({ ...secret("db", { password }), ...extra });
const sealed = (password) => db(password, { immutable: true });
const first = ({ status }) => status.containerStatuses?.[0] ?? { state: {} };
const isReady = ({ status }) =>
  status.conditions?.some((c) => c.type === "Ready" && c.status === "True") ?? false;

/**
 * One namespace on either node. Every container runs the same program, which goes by its variable `password`. With
 * `crash` it exits soon. With `unready` it fails its readiness probe. With `linger` it ignores SIGTERM.
 *
 * `node` has the `container` fields that run this program, the `readinessProbe` for it, `request` for the API server,
 * and for a pod's name `variable`, `file` and `exit`.
 */
export class Bench {
  constructor(namespace, node) {
    this.node = node;
    this.path = `/api/v1/namespaces/${namespace}`;
    this.apps = `/apis/apps/v1/namespaces/${namespace}`;
  }

  create = (object) => this.node.request("POST", `${this.path}/${object.kind.toLowerCase()}s`, object);
  get = (name) => this.node.request("GET", `${this.path}/pods/${name}`);
  delete = (path) => this.node.request("DELETE", `${this.path}/${path}`);
  patch = (path, body) => this.node.request("PATCH", `${this.path}/${path}`, body);
  set = (password) => this.patch("secrets/db", { data: db(password).data });
  touch = (name) =>
    this.patch(`pods/${name}`, { metadata: { annotations: { touched: crypto.randomUUID() } } });

  async replace(source) {
    await this.delete("secrets/db");
    await this.create(source);
  }

  pod(name, { env, envFrom, volumeMounts, probe, ...spec }) {
    const readinessProbe = probe && this.node.readinessProbe;
    const containers = [{ name: "app", ...this.node.container, env, envFrom, volumeMounts, readinessProbe }];
    return this.create({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name },
      spec: { containers, automountServiceAccountToken: false, ...spec },
    });
  }

  /** Creates a workload with one replica that reads the password. */
  deploy(kind) {
    const manifest = workload("app", { kind });
    Object.assign(manifest.spec.template.spec.containers[0], this.node.container);
    return this.node.request("POST", `${this.apps}/${kind.toLowerCase()}s`, manifest);
  }

  /** Waits until the namespace has one ready pod, other than the one with this UID, and gives its metadata. */
  onlyPod(except) {
    return waitFor("one ready pod", async () => {
      const [pod, another] = (await this.node.request("GET", `${this.path}/pods`)).items;
      return pod && !another && isReady(pod) && pod.metadata.uid !== except && pod.metadata;
    });
  }

  /** Restarts the workload, and resolves to the password that its next pod gets. */
  async roll(kind) {
    const { uid } = await this.onlyPod();
    const template = { metadata: { annotations: { rolled: uid } } };
    await this.node.request("PATCH", `${this.apps}/${kind.toLowerCase()}s/app`, { spec: { template } });
    return this.node.variable((await this.onlyPod(uid)).name, "password");
  }

  until(name, what, holds) {
    return waitFor(`the pod ${name} to ${what}`, async () => {
      const pod = await this.get(name);
      return holds(pod) && pod;
    });
  }

  async run(name, options = PASSWORD) {
    await this.pod(name, options);
    return this.until(name, "run", (pod) => first(pod).state.running);
  }

  restarted(name, count) {
    const holds = (pod) => first(pod).restartCount === count && first(pod).state.running;
    return this.until(name, `restart ${count} times`, holds);
  }

  gone(name) {
    return waitFor(`the pod ${name} to go`, async () => {
      const { items } = await this.node.request(
        "GET",
        `${this.path}/pods?fieldSelector=metadata.name=${name}`,
      );
      return items.length === 0;
    });
  }

  async remove(name) {
    await this.delete(`pods/${name}`);
    await this.gone(name);
  }

  /** Has the kubelet refresh the pod's files until one has this content. Its watch of the source may be behind. */
  refreshed(name, path, content) {
    return waitFor(
      `${path} to change`,
      async () => {
        await this.touch(name);
        return (await this.node.file(name, path)) === content;
      },
      30_000,
    );
  }

  /** The password that a pod gets if it starts now. */
  async newcomer() {
    const name = `new-${crypto.randomUUID().slice(0, 8)}`;
    await this.run(name);
    return this.node.variable(name, "password");
  }
}

export const SCENARIOS = Object.entries({
  async "variables and files come from their sources"(bench, expect) {
    await bench.create(db("one"));
    await bench.create(configMap("more", { mode: "fast" }));
    const envFrom = [{ prefix: "APP_", configMapRef: { name: "more" } }];
    const env = [...PASSWORD.env, secretKey("absent", "optional", true)];
    await bench.run("p", { env, envFrom, ...FILES });
    expect(await bench.node.variable("p", "password")).toBe("one");
    expect(await bench.node.variable("p", "APP_mode")).toBe("fast");
    expect(await bench.node.variable("p", "optional")).toBeUndefined();
    expect(await bench.node.file("p", "/all/password")).toBe("one");
    expect(await bench.node.file("p", "/one")).toBe("one");
  },

  async "a volume that no container mounts is skipped, though its source is missing"(bench, expect) {
    expect(isReady(await bench.run("p", { volumes: [VOLUME] }))).toBe(true);
  },

  async "a pod waits for a missing source, and starts with the value that comes"(bench, expect) {
    await bench.pod("files", FILES);
    await bench.pod("variables", PASSWORD);
    const refused = (pod) => first(pod).state.waiting?.reason === "CreateContainerConfigError";
    const variables = await bench.until("variables", "be refused", refused);
    const files = await bench.until("files", "wait", (pod) => first(pod).state.waiting);
    expect([variables.status.phase, files.status.phase]).toEqual(["Pending", "Pending"]);
    expect(first(variables).state.waiting.message).toBe('secret "db" not found');
    expect(first(files).state.waiting.reason).toBe("ContainerCreating");
    await bench.create(db("late"));
    for (const name of ["files", "variables"]) await bench.until(name, "be ready", isReady);
    expect(await bench.node.variable("variables", "password")).toBe("late");
    expect(await bench.node.file("files", "/all/password")).toBe("late");
  },

  async "only a readiness probe keeps a running container from being ready"(bench, expect) {
    await bench.create(db("unready"));
    const [probed, bare] = await Promise.all([
      bench.run("probed", { ...PASSWORD, probe: true }),
      bench.run("bare"),
    ]);
    expect([isReady(probed), isReady(bare)]).toEqual([false, true]);
    await bench.replace(db("one"));
    await bench.remove("bare");
    expect(isReady(await bench.get("probed"))).toBe(false);
    await bench.node.exit("probed", 1);
    expect(first(await bench.until("probed", "be ready", isReady)).restartCount).toBe(1);
  },

  async "a container that is about to exit is ready, and its second restart waits 10 s"(bench, expect) {
    await bench.create(db("crash"));
    expect(isReady(await bench.run("p"))).toBe(true);
    const down = await bench.until(
      "p",
      "fail again",
      (pod) => first(pod).restartCount === 1 && !isReady(pod),
    );
    expect(down.status.phase).toBe("Running");
    await bench.set("fixed");
    const { state, lastState } = first(await bench.restarted("p", 2));
    expect(lastState.terminated).toMatchObject({ exitCode: 1, reason: "Error" });
    expect(
      Date.parse(state.running.startedAt) - Date.parse(lastState.terminated.finishedAt),
    ).toBeGreaterThanOrEqual(10_000);
    expect(await bench.node.variable("p", "password")).toBe("fixed");
  },

  async "a write to a pod's annotations refreshes its files, and a restart its variables and subPath too"(
    bench,
    expect,
  ) {
    await bench.create(db("one"));
    const before = await bench.run("p", { ...PASSWORD, ...FILES });
    await bench.set("two");
    await bench.refreshed("p", "/all/password", "two");
    const rest = async () => [await bench.node.variable("p", "password"), await bench.node.file("p", "/one")];
    expect(await rest()).toEqual(["one", "one"]);
    expect(first(await bench.get("p"))).toEqual(first(before));

    await bench.node.exit("p", 0);
    expect(first(await bench.restarted("p", 1)).lastState.terminated).toMatchObject({
      exitCode: 0,
      startedAt: first(before).state.running.startedAt,
    });
    expect(await rest()).toEqual(["two", "two"]);
  },

  async "files outlive their source, unless it is optional"(bench, expect) {
    await bench.create(db("one"));
    const volumes = [VOLUME, { name: "o", secret: { secretName: "db", optional: true } }];
    await bench.run("p", {
      volumes,
      volumeMounts: volumes.map(({ name }) => ({ name, mountPath: `/${name}` })),
    });
    expect(await bench.node.file("p", "/o/password")).toBe("one");
    await bench.delete("secrets/db");
    await bench.refreshed("p", "/o/password", undefined);
    expect(await bench.node.file("p", "/v/password")).toBe("one");
  },

  async "a container cannot restart while its source is missing"(bench, expect) {
    await bench.create(db("one"));
    const optional = { name: "v", secret: { secretName: "db", optional: true } };
    await bench.run("p", { ...PASSWORD, volumes: [optional], volumeMounts: [FILES.volumeMounts[0]] });
    await bench.delete("secrets/db");
    await bench.refreshed("p", "/all/password", undefined);
    await bench.node.exit("p", 1);
    const pod = await bench.until(
      "p",
      "be refused",
      (pod) => first(pod).state.waiting?.reason === "CreateContainerConfigError",
    );
    expect([pod.status.phase, isReady(pod)]).toEqual(["Running", false]);
    expect(first(pod)).toMatchObject({ restartCount: 0, lastState: { terminated: { exitCode: 1 } } });
  },

  async "a deleted pod runs on until its program ends"(bench, expect) {
    await bench.create(db("linger"));
    await bench.run("p", { ...PASSWORD, terminationGracePeriodSeconds: 300 });
    await bench.delete("pods/p");
    await bench.run("later", {});
    expect(await bench.node.variable("p", "password")).toBe("linger");
    expect(isReady(await bench.get("p"))).toBe(true);
    await bench.node.exit("p", 0);
    await bench.gone("p");
  },

  async "a deleted pod is killed at the end of its grace period"(bench, expect) {
    await bench.create(db("linger"));
    await bench.run("p", { ...PASSWORD, terminationGracePeriodSeconds: 2 });
    await bench.patch("pods/p", { metadata: { finalizers: ["example.com/keep"] } });
    await bench.delete("pods/p");
    const pod = await bench.until("p", "end", ({ status }) => status.phase === "Failed");
    expect(first(pod).state.terminated.exitCode).toBe(137);
    await bench.patch("pods/p", { metadata: { finalizers: null } });
  },

  async "a mutable source that is made anew reaches the next pod"(bench, expect) {
    await bench.create(db("old"));
    await bench.run("p", FILES);
    await bench.replace(db("new"));
    await bench.refreshed("p", "/all/password", "new");
    expect(await bench.newcomer()).toBe("new");
  },

  async "an immutable source is served from the node's copy, whatever has become of it"(bench, expect) {
    await bench.create(sealed("old"));
    await bench.run("p");
    await bench.delete("secrets/db");
    expect(await bench.newcomer()).toBe("old");
    await bench.create(db("new"));
    expect(await bench.newcomer()).toBe("old");
    await bench.node.exit("p", 1);
    await bench.restarted("p", 1);
    expect(await bench.node.variable("p", "password")).toBe("old");
  },

  async "a pod that is being stopped keeps the copy, and it goes with the last pod"(bench, expect) {
    await bench.create(sealed("linger"));
    await bench.run("p", { ...PASSWORD, terminationGracePeriodSeconds: 300 });
    await bench.replace(sealed("new"));
    await bench.delete("pods/p");
    await bench.run("q");
    expect(await bench.node.variable("q", "password")).toBe("linger");
    await bench.delete("pods/q");
    await Promise.all(["p", "q"].map((name) => bench.node.exit(name, 0).then(() => bench.gone(name))));
    expect(await bench.newcomer()).toBe("new");
  },

  async "a pod that has completed does not keep the copy"(bench, expect) {
    await bench.create(sealed("old"));
    await bench.run("p", { ...PASSWORD, restartPolicy: "Never" });
    await bench.run("q");
    await bench.node.exit("p", 0);
    await bench.until("p", "complete", ({ status }) => status.phase === "Succeeded");
    await bench.replace(sealed("new"));
    await bench.remove("q");
    expect(await bench.newcomer()).toBe("new");
  },

  async "a volume that no container mounts makes no copy, but keeps one"(bench, expect) {
    await bench.create(sealed("old"));
    await bench.run("p", { volumes: [VOLUME] });
    await bench.replace(sealed("new"));
    await bench.run("q");
    expect(await bench.node.variable("q", "password")).toBe("new");
    await bench.remove("q");
    await bench.replace(sealed("newer"));
    expect(await bench.newcomer()).toBe("new");
  },

  async "a Deployment's rolling update hands the copy on to its new pod"(bench, expect) {
    await bench.create(sealed("old"));
    await bench.deploy("Deployment");
    await bench.onlyPod();
    await bench.replace(sealed("new"));
    expect(await bench.roll("Deployment")).toBe("old");
  },

  async "a StatefulSet's only pod goes before the next comes, and the copy with it"(bench, expect) {
    await bench.create(sealed("old"));
    await bench.deploy("StatefulSet");
    await bench.onlyPod();
    await bench.replace(sealed("new"));
    expect(await bench.roll("StatefulSet")).toBe("new");
  },

  async "a restart runs neither the init containers nor the sidecars again"(bench, expect) {
    const initContainers = [
      { name: "init", ...bench.node.container, command: ["true"] },
      { name: "sidecar", ...bench.node.container, restartPolicy: "Always" },
    ];
    await bench.pod("p", { initContainers });
    const before = (await bench.until("p", "be ready", isReady)).status.initContainerStatuses;
    expect(before).toMatchObject([
      { ready: true, state: { terminated: { exitCode: 0 } } },
      { ready: true, state: { running: {} } },
    ]);
    await bench.node.exit("p", 1);
    expect((await bench.restarted("p", 1)).status.initContainerStatuses).toEqual(before);
  },
});
