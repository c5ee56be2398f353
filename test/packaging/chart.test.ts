import { X509Certificate } from "node:crypto";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { parse, parseAllDocuments, stringify } from "yaml";
import { freePorts, waitFor } from "../local/processes.ts";
import { bundle, deployer } from "../support/bundles.ts";
import { useCluster } from "../support/cluster.ts";
import { established } from "../support/crds.ts";
import { auditRecord, binary, eventList, json, TEST_DATA } from "../support/feeds.ts";
import { secret, workload } from "../support/manifests.ts";
import { cli } from "../support/reroll.ts";
import { recordingSink } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";

const RECORDS = "workloadrecords.reroll.dev";

const cluster = useCluster({ records: false });

/** Installs the chart with strict validation, in a namespace that enforces the restricted pod security standard. */
async function install(values) {
  const home = await cluster.space({ "pod-security.kubernetes.io/enforce": "restricted" });
  const args = [
    "reroll",
    "infra/chart",
    "-n",
    home.name,
    "-f",
    cluster.file(JSON.stringify({ logLevel: "debug", soak: "0s", ...values })),
  ];
  const manifests = await cluster.tool("helm", ["template", ...args]);
  await cluster.tool("kubectl", ["apply", "--validate=strict", "--dry-run=server", "-f", "-"], manifests);
  const upgrade = () => cluster.tool("helm", ["upgrade", "--install", ...args]);
  await upgrade();
  await established(cluster);
  const started = [];
  onTestFinished(() => Promise.all(started.map((each) => each.stop("SIGKILL"))));

  const items = async (kind) => JSON.parse(await home.kubectl(["get", kind, "-o", "json"])).items;
  /** Runs a pod spec's container here: its arguments, its variables and its ServiceAccount, but on loopback. */
  const start = async ({ serviceAccountName, volumes, containers: [container] }, env = {}) => {
    const path = `/api/v1/namespaces/${home.name}/serviceaccounts/${serviceAccountName}`;
    const { token } = (await cluster.request("POST", `${path}/token`, { spec: {} })).status;
    const { automountServiceAccountToken } = await cluster.request("GET", path);
    const variables = { KUBECONFIG: automountServiceAccountToken ? cluster.kubeconfig({ token }) : "" };
    for (const { name, value, valueFrom } of container.env) {
      const ref = valueFrom?.secretKeyRef;
      variables[name] = !ref ? (value ?? "") : atob((await home.get(`secret/${ref.name}`)).data[ref.key]);
    }
    const tokenIn = async (name) => atob((await home.get(`secret/${name}`)).data.token);
    const mounted = volumes?.find(({ name }) => name === "auth")?.secret.secretName;
    if (mounted) variables.REROLL_AUTH_TOKEN_FILE = cluster.file(await tokenIn(mounted));
    const reroll = cluster.launch([...container.args, "--host", "127.0.0.1"], { ...variables, ...env });
    started.push(reroll);
    await reroll.ready();
    const authSecret = mounted ?? variables.REROLL_AUTH_SECRET;
    if (authSecret && !values.dryRun)
      reroll.headers = { authorization: `Bearer ${await tokenIn(authSecret)}` };
    return reroll;
  };
  const can = async (account, verb, resource, namespace) => {
    const [, name, group, subresource] = /^(\w+)\.?([^/]*)\/?(.*)$/.exec(resource);
    const spec = {
      user: `system:serviceaccount:${home.name}:${account}`,
      resourceAttributes: { verb, resource: name, group, subresource, namespace },
    };
    return (
      await cluster.create({
        apiVersion: "authorization.k8s.io/v1",
        kind: "SubjectAccessReview",
        metadata: {},
        spec,
      })
    ).status.allowed;
  };
  const refusals = () =>
    started.flatMap((each) => [
      ...each.find({ level: /warn|error/, error: /Forbidden/ }),
      ...each.find({ level: "warn", message: /WorkloadRecords/ }),
    ]);
  return { home, items, start, can, upgrade, refusals };
}

/** Goes through every permission: a namespace's opt-in, both kinds of revision, Events, and records made, patched and deleted. */
async function expectEveryPath(space) {
  const ids = ["deployment/a", "statefulset/b", "daemonset/c"];
  await space.deploy(
    secret("db", { password: "one" }),
    ...ids.map((id) => workload(space.ref(id).name, { kind: space.ref(id).kind, annotations: {} })),
  );
  const recorded = (expected) =>
    waitFor(`the records of ${expected}`, async () => {
      const { items } = await cluster.request(
        "GET",
        `/apis/reroll.dev/v1alpha1/namespaces/${space.name}/workloadrecords`,
      );
      return (
        items
          .map((each) => each.workload)
          .sort()
          .join() === expected.toSorted().join()
      );
    });
  await recorded(ids);
  await nextSecond();
  await space.patch("a", { metadata: { labels: null } });
  await space.tracked("a");
  // A source of a Helm release has reroll ask whether that is pending.
  await space.patch("secret/db", {
    metadata: {
      labels: { "app.kubernetes.io/managed-by": "Helm" },
      annotations: { "meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": space.name },
    },
    data: { password: btoa("two") },
  });
  for (const id of ids) expect(await space.rolled(id)).toBe(1);
  await space.event("a", "Rolled");
  await space.annotate("a", { "reroll.dev/enabled": "false" });
  await recorded(ids.slice(1));
}

const optedIn = () => cluster.space({ "reroll.dev/enabled": "true" });

describe("the chart", () => {
  test("has a role with which somebody on call can look, freeze and resume, and read no workload or Secret", async () => {
    const [space, user] = [await optedIn(), await cluster.account()];
    const { home, items, start } = await install({ settle: "0s" });
    space.reroll = await start((await items("deployments"))[0].spec.template.spec);
    await cluster.tool("kubectl", [
      "create",
      "clusterrolebinding",
      user.name,
      `--clusterrole=${home.name}:reroll-on-call`,
      `--serviceaccount=default:${user.name}`,
    ]);
    cluster.kubelet.failsProbe.set(
      space.name,
      (pod) => pod.config.password === "bad" && pod.labels.app === "a",
    );
    await space.deploy(
      secret("db", { password: "one" }),
      ...["a", "b"].map((name) => workload(name, { probe: true, spec: { progressDeadlineSeconds: 3 } })),
    );
    await space.set("secret/db", { password: "bad" });
    await space.waits("b", "Halted");

    const env = { ...user.env, REROLL_KEY_NAMESPACE: home.name };
    const says = async (...args) => {
      const { code, stdout, stderr } = await space.cli(args, { env });
      expect(code, stderr).toBe(0);
      return stdout;
    };
    expect(await says("changes", "-A")).toContain("halted");
    expect(await says("status")).toMatch(/deployment\/a +failed/);
    expect(await says("history", "deploy/a")).toContain("Failed");
    expect(await says("explain", "secret/db")).toContain("halted by deployment/a");
    const targets = [["deploy/b"], ["secret/db"], [`namespace/${space.name}`], ["--cluster"]];
    for (const target of targets) await says("freeze", ...target);
    await says("resume", "secret/db");
    await space.waits("b", "Frozen");
    for (const target of targets) {
      expect(await space.checked("b")).toBe(0);
      await says("unfreeze", ...target);
    }
    expect(await space.rolled("b")).toBe(1);
    for (const kind of ["secrets", "configmaps", "deployments", "pods"])
      await expect(space.kubectl(["get", kind, `--kubeconfig=${user.env.KUBECONFIG}`])).rejects.toThrow(
        "Forbidden",
      );
  });

  test("has the package's version, and refuses values that it does not know", async () => {
    const { version } = JSON.parse(readFileSync("package.json", "utf8"));
    expect(await cluster.tool("helm", ["show", "chart", "infra/chart"])).toContain(`appVersion: ${version}`);
    for (const value of ["mode=lambda", "setle=1s", "settle=5", "namespaces={A_}"]) {
      await expect(cluster.tool("helm", ["template", "infra/chart", "--set", value])).rejects.toThrow(
        /schema/,
      );
    }
  });

  test.for(["cluster-wide", "per namespace"])(
    "standalone, %s: two replicas do the job under its account",
    async (scope) => {
      const space = await optedIn();
      const wide = scope === "cluster-wide";
      const { home, items, start, can, upgrade, refusals } = await install({
        replicas: 2,
        compat: wide ? ["reloader", "wave"] : [],
        evict: { enabled: wide },
        reload: { enabled: wide },
        kinds: [{ group: "example.com", version: "v1", kind: "Factory", templatePath: "spec.pod" }],
        ignoredWorkloadTypes: ["clonesets"],
        renamedAnnotations: { autoAnnotation: "example.com/auto" },
        namespaces: wide ? [] : [space.name],
      });
      const [{ spec }] = await home.podObjects(2);
      [space.reroll] = await Promise.all([start(spec), start(spec)]);
      await expectEveryPath(space);
      expect(refusals()).toEqual([]);
      expect((await space.reroll.post("sweep", {}, { authorization: "" })).status).toBe(401);

      expect(await can("reroll", "get", "secrets", "default")).toBe(wide);
      expect(await can("reroll", "patch", "factories.example.com", space.name)).toBe(true);
      expect(await can("reroll", "delete", "pods", space.name)).toBe(true);
      expect(spec.containers[0].env).toEqual(
        expect.arrayContaining([
          { name: "REROLL_KINDS", value: "example.com/v1/Factory/factories=spec.pod" },
          { name: "REROLL_AUTO_ANNOTATION", value: "example.com/auto" },
        ]),
      );
      for (const [verb, resource] of [
        ["create", "pods/eviction"],
        ["create", "pods/proxy"],
        ["patch", "pods"],
      ])
        expect(await can("reroll", verb, resource, space.name)).toBe(wide);
      for (const [verb, resource] of [
        ["patch", "secrets"],
        ["create", "secrets"],
        ["get", "pods/exec"],
        ["create", "jobs.batch"],
        ["list", "clonesets.apps.kruise.io"],
        ["update", "deployments.apps"],
        ["get", "events"],
        ["list", "events"],
        ["patch", "events"],
      ]) {
        expect(await can("reroll", verb, resource, space.name)).toBe(false);
      }
      const [policy] = await items("networkpolicies");
      expect([policy.spec.policyTypes, policy.spec.ingress]).toEqual([["Ingress", "Egress"], undefined]);
      expect(spec.containers[0]).toMatchObject({
        readinessProbe: { httpGet: { path: "/readyz" } },
        livenessProbe: {},
        resources: { limits: {} },
      });

      const { data } = await home.get("secret/reroll-auth");
      await upgrade();
      expect((await home.get("secret/reroll-auth")).data).toEqual(data);
    },
  );

  test("takes the values that other charts take, and does the job with them", async () => {
    const space = await optedIn();
    const digest = `sha256:${"a".repeat(64)}`;
    const { home, items, start, refusals } = await install({
      namespaces: [space.name],
      nameOverride: "restarter",
      fullnameOverride: "ops",
      commonLabels: { team: "platform", "app.kubernetes.io/name": "other" },
      podLabels: { tier: "system" },
      serviceAccount: { name: "ops-account", annotations: { role: "x" } },
      image: { repository: "old.example.com:5000/team/reroll", digest },
      global: { imageRegistry: "mirror.example.com" },
      affinity: { nodeAffinity: {} },
      topologySpreadConstraints: [{ maxSkew: 1, topologyKey: "zone", whenUnsatisfiable: "ScheduleAnyway" }],
      podDisruptionBudget: { enabled: true, maxUnavailable: "50%" },
      podSecurityContext: { fsGroup: 7 },
      securityContext: { readOnlyRootFilesystem: false },
      extraEnv: [{ name: "REROLL_SETTLE", value: "0s" }],
      extraArgs: ["--concurrency=8"],
      extraVolumes: [{ name: "tmp", emptyDir: {} }],
      extraVolumeMounts: [{ name: "tmp", mountPath: "/tmp" }],
      clusterName: "prod",
      metrics: { names: false },
    });
    const [{ metadata, spec }] = await home.podObjects(1);
    const selector = { matchLabels: { "app.kubernetes.io/name": "restarter" } };
    expect(metadata.labels).toMatchObject({ team: "platform", tier: "system", ...selector.matchLabels });
    expect(spec).toMatchObject({
      serviceAccountName: "ops-account",
      affinity: { nodeAffinity: {} },
      topologySpreadConstraints: [{ labelSelector: selector }],
      securityContext: { fsGroup: 7 },
      containers: [
        {
          image: `mirror.example.com/team/reroll:0.2.0@${digest}`,
          args: ["run", "--concurrency=8"],
          securityContext: { readOnlyRootFilesystem: false, runAsNonRoot: true },
        },
      ],
    });
    expect(spec.containers[0].securityContext.runAsUser).toBeUndefined();
    expect(spec.containers[0].volumeMounts).toContainEqual({ name: "tmp", mountPath: "/tmp" });
    expect(spec.containers[0].env.filter(({ name }) => /SETTLE|NAME(S)?$/.test(name))).toEqual([
      { name: "REROLL_CLUSTER_NAME", value: "prod" },
      { name: "REROLL_NO_METRIC_NAMES", value: "true" },
      { name: "REROLL_SETTLE", value: "0s" },
    ]);
    expect(await items("pdb")).toMatchObject([
      { metadata: { name: "ops" }, spec: { selector, maxUnavailable: "50%" } },
    ]);
    space.reroll = await start(spec);
    await expectEveryPath(space);
    expect(refusals()).toEqual([]);
    expect(
      (await space.json(["version"], { env: { REROLL_KEY_NAMESPACE: home.name } })).installation.name,
    ).toBe("ops");
  });

  test("works as a subchart, with monitors that the NetworkPolicy lets in, and with no RBAC of its own", async () => {
    const parent = join(cluster.plane.folder, "parent");
    cpSync("infra/chart", join(parent, "charts/reroll"), { recursive: true });
    writeFileSync(
      join(parent, "Chart.yaml"),
      stringify({ apiVersion: "v2", name: "parent", version: "1.0.0" }),
    );
    const render = async (reroll) => {
      const text = await cluster.tool(
        "helm",
        ["template", "platform", parent, "-f", "-"],
        JSON.stringify({ global: { other: 1 }, reroll }),
      );
      return Object.fromEntries(
        parseAllDocuments(text)
          .flatMap((each) => each.toJS() ?? [])
          .map((each) => [each.kind, each]),
      );
    };
    const on = { enabled: true, labels: { release: "prometheus" } };
    const values = {
      serviceMonitor: { ...on, interval: "1m" },
      podMonitor: on,
      prometheusRule: { ...on, disabled: ["RerollDown"] },
      dashboard: { enabled: true },
    };
    expect(await render({ ...values, enabled: false, pin: { enabled: true } })).toEqual({});

    const all = await render({
      ...values,
      enabled: true,
      rbac: { create: false },
      serviceAccount: { create: false },
    });
    expect(Object.keys(all).filter((kind) => /Role|Account/.test(kind))).toEqual([]);
    const { template } = all.Deployment.spec;
    expect(all.ServiceMonitor.spec.endpoints).toEqual([
      { port: all.Service.spec.ports[0].name, path: "/metrics", honorLabels: true, interval: "1m" },
    ]);
    expect(all.Service.metadata.labels).toMatchObject(all.ServiceMonitor.spec.selector.matchLabels);
    expect(template.metadata.labels).toMatchObject(all.PodMonitor.spec.selector.matchLabels);
    expect(all.PodMonitor.spec.podMetricsEndpoints[0].port).toBe(template.spec.containers[0].ports[0].name);
    expect(all.NetworkPolicy.spec.ingress).toMatchObject([
      { from: [{ namespaceSelector: {} }], ports: [{ port: 8080 }] },
    ]);
    const [{ rules }] = parse(readFileSync("infra/chart/files/alerts.yaml", "utf8")).groups;
    expect(all.PrometheusRule).toMatchObject({
      metadata: { labels: on.labels },
      spec: { groups: [{ rules: rules.slice(1) }] },
    });
    expect(JSON.parse(all.ConfigMap.data["reroll.json"]).uid).toBe("reroll");
  });

  test("lets traffic out to the ports of the URLs in its values", async () => {
    const values = [
      "decisionSink=http://reroll:hunter2@journal:7001/in",
      "extraEnv[0].name=OTEL_EXPORTER_OTLP_ENDPOINT",
      "extraEnv[0].value=http://otel.obs:4318",
    ];
    const args = ["--show-only", "templates/network-policy.yaml", "--set", values.join()];
    const { spec } = parse(await cluster.tool("helm", ["template", "infra/chart", ...args]));
    expect(spec.egress.slice(1)).toEqual(
      [7001, 4318].map((port) => ({ ports: [{ protocol: "TCP", port }] })),
    );
  });

  test("renders with the last release's values, as under --reuse-values", async () => {
    const chart = join(cluster.plane.folder, "reused");
    cpSync("infra/chart", chart, { recursive: true });
    cpSync("test/fixtures/chart-values-0.1.0.yaml", join(chart, "values.yaml"));
    for (const mode of ["standalone", "knative"]) {
      const render = (path) =>
        cluster.tool("helm", ["template", path, "--set", `mode=${mode},soak=30s,kubeletDelay=2m,waves=100%`]);
      expect(await render(chart)).toBe(await render("infra/chart"));
    }
  });

  test("Bundles get the CRD and an identity that may impersonate only where it is told", async () => {
    await expect(
      cluster.tool("helm", ["template", "infra/chart", "--set", "bundles.enabled=true"]),
    ).rejects.toThrow(/bundles.namespaces/);
    const [space, other] = [await cluster.space(), await cluster.space()];
    const { home, start, can, refusals } = await install({
      bundles: { enabled: true, namespaces: [space.name] },
      namespaces: [space.name, other.name],
    });
    const pods = await home.podObjects(2);
    const rerolls = await Promise.all(pods.map(({ spec }) => start(spec)));
    space.reroll = rerolls[pods.findIndex(({ spec }) => spec.serviceAccountName === "reroll")];
    await deployer(space);
    await space.create(bundle([secret("db", { password: "one" }), workload("app", { annotations: {} })]));
    await space.kubectl(["wait", "--for=condition=Ready", "bundle/shop"]);
    await space.rolledOut("app");
    await space.tracked("app");
    await space.patch(
      "bundle/shop",
      bundle([secret("db", { password: "two" }), workload("app", { annotations: {} })]),
    );
    expect(await space.rolled("app")).toBe(1);
    expect(refusals()).toEqual([]);
    const asked = [
      ["reroll-bundles", space],
      ["reroll-bundles", other],
      ["reroll-bundles", home],
      ["reroll", space],
    ];
    expect(
      await Promise.all(
        asked.map(([account, { name }]) => can(account, "impersonate", "serviceaccounts", name)),
      ),
    ).toEqual([true, false, false, false]);
    expect(await can("reroll-bundles", "get", "secrets", space.name)).toBe(false);
  });

  test.for(["standalone", "knative"])("with pins, %s renders the same twice", async (mode) => {
    const render = (...more) =>
      cluster.tool("helm", ["template", "infra/chart", "--set", `mode=${mode},pin.enabled=true`, ...more]);
    expect(await render()).toBe(await render());
    expect(await render()).toContain("kind: MutatingWebhookConfiguration");
    const managed = await render("--set", "pin.certManager.enabled=true");
    expect(managed).toMatch(/--tls-dir.*inject-ca-from.*kind: Certificate/s);
    expect(managed).not.toContain("mutatingwebhookconfigurations");
  });

  test("sources may be created only for pins, and only where those are on", async () => {
    const [space, other] = [await cluster.space(), await cluster.space()];
    const { home, start, can, upgrade } = await install({
      compat: [],
      pin: { enabled: true, namespaces: [space.name] },
    });
    const asked = [
      ["reroll-pin", space],
      ["reroll-pin", other],
      ["reroll", space],
      ["reroll", other],
    ];
    for (const resource of ["configmaps", "secrets"])
      expect(
        await Promise.all(asked.map(([account, { name }]) => can(account, "create", resource, name))),
      ).toEqual([true, false, true, false]);
    for (const [verb, resource] of [
      ["patch", "secrets"],
      ["delete", "secrets"],
      ["patch", "deployments.apps"],
      ["create", "pods"],
    ])
      expect(await can("reroll-pin", verb, resource, space.name)).toBe(false);
    expect(await can("reroll", "list", "configmaps", space.name)).toBe(true);

    await start((await home.podObjects(3)).find(({ spec }) => spec.serviceAccountName === "reroll-pin").spec);
    const path = `/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/reroll-pin.${home.name}`;
    const { webhooks } = await cluster.request("GET", path);
    expect(
      new X509Certificate(atob(webhooks[0].clientConfig.caBundle)).checkHost(`reroll-pin.${home.name}.svc`),
    ).toBeTruthy();
    await upgrade();
    expect((await cluster.request("GET", path)).webhooks).toEqual(webhooks);
  });

  test("in bridge mode gives the functions their rights, and a bridge that feeds them", async () => {
    const [space, outside] = [await optedIn(), await cluster.account()];
    const [port] = await freePorts(1);
    const subjects = [{ kind: "User", name: `system:serviceaccount:default:${outside.name}` }];
    const { home, items, start, can, refusals } = await install({
      mode: "bridge",
      bridge: { sink: `http://127.0.0.1:${port}`, authSecret: "token" },
      functions: { subjects },
    });
    await home.create(secret("token", { token: "s3cret" }));
    const settings = {
      ...outside.env,
      PORT: port,
      REROLL_KEY_NAMESPACE: home.name,
      REROLL_AUTH_TOKEN: "s3cret",
    };
    space.reroll = await cluster.launch(["serve"], settings).ready();
    space.reroll.headers = { authorization: "Bearer s3cret" };
    const [bridge, ...others] = await items("deployments");
    await start(bridge.spec.template.spec);
    await expectEveryPath(space);
    expect([others, refusals(), space.reroll.find({ error: /Forbidden/ })]).toEqual([[], [], []]);
    for (const [verb, resource] of [
      ["patch", "deployments.apps"],
      ["get", "secrets"],
      ["create", "secrets"],
    ])
      expect(await can("reroll-bridge", verb, resource, home.name)).toBe(false);
  });

  test("in bridge mode needs a sink, or else installs no pod", async () => {
    const render = (values) =>
      cluster.tool("helm", ["template", "reroll", "infra/chart", "--set", `mode=bridge${values}`]);
    await expect(render("")).rejects.toThrow("needs bridge.sink");
    await expect(render(",mode=standalone,bridge.sink=https://a.example")).rejects.toThrow(
      "needs mode=bridge",
    );
    expect(await render(",bridge.enabled=false")).not.toContain("kind: Deployment\n");
    expect(await render(",bridge.sink=https://a.example/?access_token=s3cret")).not.toContain("s3cret");
  });

  test("a dry run gets no permission to write, and needs none, also with a journal", async () => {
    const sink = await recordingSink(onTestFinished);
    const space = await optedIn();
    await space.run();
    const { home, start, can, refusals } = await install({
      dryRun: true,
      journal: true,
      decisionSink: sink.url.replace("//", "//reroll:hunter2@"),
      networkPolicy: { egress: [{ ports: [{ port: 80 }] }] },
      namespaces: [space.name],
    });
    space.reroll = await start((await home.podObjects(1))[0].spec);
    await space.reroll.logged({ type: "dev.reroll.decision" });
    await waitFor("a decision", () => sink.events.length > 0);
    expect(sink.events[0].headers.authorization).toBe(`Basic ${btoa("reroll:hunter2")}`);
    expect([
      await can("reroll", "patch", "deployments.apps", space.name),
      await can("reroll", "create", "secrets", home.name),
      await can("reroll", "create", "events", space.name),
      await can("reroll", "delete", "pods", space.name),
    ]).toEqual([false, false, false, false]);
    const verbs = ["get", "list", "create", "patch", "delete"];
    expect(await Promise.all(verbs.map((verb) => can("reroll", verb, RECORDS, space.name)))).toEqual([
      true,
      true,
      false,
      false,
      false,
    ]);
    expect(refusals()).toEqual([]);
  });
});

describe("the chart's CRD for records", () => {
  const CRD_FILE = "infra/chart/files/record-crd.yaml";
  const kubectl = (...args) => cluster.tool("kubectl", args);
  const crd = async () =>
    JSON.parse((await kubectl("get", "crd", RECORDS, "--ignore-not-found", "-o=json")) || "null");
  const helm = (home, ...args) => cluster.tool("helm", [...args, "-n", home.name]);
  const release = (home, ...args) => helm(home, "upgrade", "--install", "reroll", "infra/chart", ...args);
  const rendered = async (...args) =>
    parseAllDocuments(await cluster.tool("helm", ["template", "infra/chart", ...args])).map((each) =>
      each.toJS(),
    );

  /** Installs a copy of the chart that, like the last release, has neither the CRD nor values for it. */
  function earlierRelease(home, ...args) {
    const chart = join(cluster.plane.folder, `chart-${home.name}`);
    cpSync("infra/chart", chart, { recursive: true });
    for (const name of ["records.yaml", "NOTES.txt"]) rmSync(join(chart, "templates", name));
    const { records: _, ...values } = parse(readFileSync("infra/chart/values.yaml", "utf8"));
    writeFileSync(join(chart, "values.yaml"), stringify(values));
    return helm(home, "install", "reroll", chart, ...args);
  }

  beforeEach(() => kubectl("delete", "crd", RECORDS, "sourcerecords.reroll.dev", "--ignore-not-found"));

  test.for([[[]], [["--reuse-values"]]])("is added by an upgrade %j", async ([flags]) => {
    const home = await cluster.space();
    await earlierRelease(home);
    expect(await crd()).toBe(null);
    expect(await release(home, ...flags)).not.toContain("does not belong");
    expect((await crd()).spec).toMatchObject(
      parseAllDocuments(readFileSync(CRD_FILE, "utf8"))[0].toJS({ maxAliasCount: -1 }).spec,
    );
    expect(await helm(home, "get", "manifest", "reroll")).toContain("create, patch, delete]");
  });

  test("outlasts its release with the records, and serves a reinstall and a second release", async () => {
    const [first, second] = [await cluster.space(), await cluster.space()];
    await release(first);
    await established(cluster);
    await first.create({
      apiVersion: "reroll.dev/v1alpha1",
      kind: "WorkloadRecord",
      metadata: { name: "one" },
    });
    const { uid } = (await crd()).metadata;

    expect(await release(second)).toContain("does not belong to this release");
    await helm(first, "uninstall", "reroll");
    await release(second);
    await helm(second, "uninstall", "reroll");
    // The release that it belongs to keeps it up to date.
    await kubectl(
      "patch",
      "crd",
      RECORDS,
      "--type=json",
      "--field-manager=helm",
      "-p",
      '[{"op":"remove","path":"/spec/versions/0/additionalPrinterColumns"}]',
    );
    expect(await release(first)).not.toContain("does not belong");
    expect((await crd()).spec.versions[0].additionalPrinterColumns).toBeDefined();
    await release(first, "--set=records.installCRD=false");

    expect((await crd()).metadata.uid).toBe(uid);
    expect(await first.kubectl(["get", RECORDS, "-o=name"])).toBe("workloadrecord.reroll.dev/one\n");
  });

  test("is left as it is where somebody applied it by hand", async () => {
    await kubectl("apply", "-f", CRD_FILE);
    await established(cluster);
    const before = await crd();
    expect(await release(await cluster.space())).toContain("apply the chart's files/record-crd.yaml");
    expect(await crd()).toEqual(before);
  });

  test("is rendered without a cluster, with roles that let viewers read and editors ask, and cannot be done without", async () => {
    const forViewers = (objects) =>
      objects.filter(({ metadata }) => /aggregate-to/.test(Object.keys(metadata.labels).join()));
    const crds = (objects) => objects.filter(({ kind }) => kind === "CustomResourceDefinition").length;
    const byDefault = await rendered();
    expect(crds(byDefault)).toBe(2);
    expect(forViewers(byDefault)).toMatchObject([
      {
        metadata: { labels: { "rbac.authorization.k8s.io/aggregate-to-view": "true" } },
        rules: [{ resources: ["workloadrecords", "sourcerecords"], verbs: ["get", "list", "watch"] }],
      },
      {
        metadata: { labels: { "rbac.authorization.k8s.io/aggregate-to-edit": "true" } },
        rules: [
          { resources: ["workloadrecords"], verbs: ["patch"] },
          { resources: ["sourcerecords"], verbs: ["create", "patch"] },
        ],
      },
    ]);
    const ownCrd = await rendered("--set=records.installCRD=false");
    expect([crds(ownCrd), forViewers(ownCrd).length]).toEqual([0, 2]);
    await expect(rendered("--set=records.enabled=false")).rejects.toThrow(
      "records.enabled=false no longer works",
    );
  });

  test("tells a user with no cluster rights which value lets the upgrade through", async () => {
    const [home, user] = [await cluster.space(), await cluster.account()];
    await user.grant([{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }], home.name);
    const flags = [`--kubeconfig=${user.env.KUBECONFIG}`, `--set=namespaces={${home.name}}`];
    await earlierRelease(home, ...flags);
    await expect(release(home, ...flags)).rejects.toThrow(
      /needs cluster rights.*set records.installCRD=false/,
    );
    await release(home, ...flags, "--reuse-values", "--set=records.installCRD=false");
    expect(await crd()).toBe(null);
    expect(await home.kubectl(["get", "roles", "-o=json"])).toContain("workloadrecords");
  });
});

describe.skipIf(!TEST_DATA)("the chart, against Knative's CRDs", () => {
  beforeAll(async () => {
    const folder = join(TEST_DATA, "crds");
    const files = readdirSync(folder)
      .filter((name) => name.startsWith("knative-"))
      .flatMap((name) => ["-f", join(folder, name)]);
    await cluster.tool("kubectl", ["apply", "--server-side", ...files]);
    await established(cluster);
  });

  test.for(["cluster-wide", "per namespace"])(
    "knative, %s: each part does its share under its own account",
    async (scope) => {
      const space = await optedIn();
      const namespaces = scope === "cluster-wide" ? [] : [space.name];
      const chat = await recordingSink(onTestFinished);
      const { home, items, start, can, refusals } = await install({
        mode: "knative",
        maxInFlight: 2,
        notify: { secret: "chat", events: ["rolled"] },
        namespaces,
        knative: { audit: true },
      });

      // In Knative's place: bind the sinks, and deliver by the Triggers.
      const [broker, services] = [await recordingSink(onTestFinished), {}];
      const triggers = await items("triggers");
      const bound = (await items("sinkbindings")).map(
        ({ spec }) => `reroll-${spec.subject.selector.matchLabels["app.kubernetes.io/component"]}`,
      );
      // Its address would wait for that function, the function for the token, and the token for the address.
      expect((await items("brokers"))[0].spec.delivery).not.toHaveProperty("deadLetterSink");
      const envFor = ({ name }) => (bound.includes(name) ? { K_SINK: broker.url } : {});
      await home.create(secret("chat", { url: chat.url }));
      const resolved = (variable) =>
        variable.value === `http://reroll-notify.${home.name}.svc`
          ? { ...variable, value: services["reroll-notify"].url }
          : variable;
      const deliver = (type, init) =>
        fetch(
          services[triggers.find(({ spec }) => spec.filter.attributes.type === type).spec.subscriber.ref.name]
            .url,
          init,
        );
      broker.answer = async ({ type, data, headers }) => {
        const attributes = Object.entries(headers).filter(([name]) => name.startsWith("ce-"));
        const deliverIt = async () =>
          (await deliver(type, binary(type, data, Object.fromEntries(attributes)))).status;
        return deliverIt().catch(() => 503);
      };
      const bridge = await start((await home.podObjects(1))[0].spec, envFor({ name: "reroll-bridge" }));
      for (const { metadata, spec } of await items("services.serving.knative.dev")) {
        expect(metadata.labels["networking.knative.dev/visibility"]).toBe("cluster-local");
        expect(spec.template.metadata.annotations["autoscaling.knative.dev/min-scale"]).toBe("0");
        const { serviceAccountName, volumes, containers } = spec.template.spec;
        const pod = {
          metadata: { name: "check" },
          spec: {
            volumes,
            containers: containers.map((each) => ({ ...each, readinessProbe: null, livenessProbe: null })),
          },
        };
        await cluster.request("POST", `/api/v1/namespaces/${home.name}/pods?dryRun=All`, pod);
        const local = containers.map((each) => ({ ...each, env: each.env.map(resolved) }));
        services[metadata.name] = await start(
          { serviceAccountName, volumes, containers: local },
          envFor(metadata),
        );
      }
      space.reroll = services["reroll-workload-changed"];

      await expectEveryPath(space);
      await waitFor("a notification", () => chat.events.some(({ data }) => data.event === "rolled"));
      for (const { url } of Object.values(services))
        expect((await fetch(url, binary("dev.reroll.sweep", {}))).status).toBe(401);
      const feed = { ...json(eventList(auditRecord({ namespace: space.name }))), headers: bridge.headers };
      expect((await fetch(`${services["reroll-audit"].url}/audit`, feed)).status).toBe(204);
      expect(refusals()).toEqual([]);

      for (const { spec } of triggers)
        expect(spec.delivery).toMatchObject({
          retry: 8,
          backoffPolicy: "exponential",
          backoffDelay: "PT0.5S",
        });
      const { ref, uri } = triggers[0].spec.delivery.deadLetterSink;
      await fetch(
        services[ref.name].url + uri,
        binary("dev.reroll.workload.changed", space.ref("dead"), bridge.headers),
      );
      await services[ref.name].logged({ message: "An event was given up on" });
      const inBridge = {
        KUBECONFIG: cluster.plane.kubeconfig,
        K_SINK: broker.url,
        REROLL_AUTH_SECRET: "reroll-auth",
        REROLL_KEY_NAMESPACE: home.name,
      };
      expect(await cli(["resend", "-"], { env: inBridge, input: services[ref.name].output })).toMatchObject({
        code: 0,
        stdout: `Sent dev.reroll.workload.changed ${space.name}/deployment/dead\n`,
      });

      for (const [part, verb, resource] of [
        ["bridge", "patch", "deployments.apps"],
        ["bridge", "create", RECORDS],
        ["sweep", "watch", RECORDS],
        ["source-changed", "watch", "namespaces"],
        ["workload-changed", "watch", "deployments.apps"],
        ["notify", "get", "secrets"],
        ["audit", "get", "secrets"],
        ["dead-letter", "get", "secrets"],
      ]) {
        expect(await can(`reroll-${part}`, verb, resource, space.name), part).toBe(false);
      }
    },
  );
});
