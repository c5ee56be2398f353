import { describe, test } from "vitest";
import { freePorts, waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { binary } from "../support/feeds.ts";
import { configMap, secret, secretKey, workload } from "../support/manifests.ts";
import { onTerminal } from "../support/reroll.ts";
import { apiProxy, gate, recordingSink } from "../support/servers.ts";

const cluster = useCluster();

describe.concurrent("processes", () => {
  test("a bridge and a server do the main job together, also when the server comes late", async ({
    expect,
  }) => {
    const space = await cluster.space();
    const [port] = await freePorts(1);
    const bridge = await space.start("bridge", ["--sink", `http://127.0.0.1:${port}`]);
    await space.run();
    await bridge.logged({ level: "warn", error: /Cannot reach the sink .*ECONNREFUSED.*Check that URL/ });
    await space.start("serve", [], { PORT: String(port) });
    await space.tracked("app");
    await space.set("secret/db", { password: "two" });
    expect(await space.rolled("app")).toBe(1);
  });

  test("serve runs only the functions that it is given", async ({ expect }) => {
    const space = await cluster.space();
    await space.run();
    const reroll = await cluster.launch(["serve", "sweep", "--key-namespace", space.name]).ready();
    await reroll.send("workload.changed", space.ref("app"));
    expect(await space.record("app")).toBeUndefined();
    await reroll.send("sweep", { namespace: space.name });
    expect(await space.index("app")).toEqual(["secret.reroll.dev/db"]);
  });

  test("Knative's PingSource and ApiServerSource events do the main job", async ({ expect }) => {
    const space = await cluster.space();
    const { url } = await space.start("serve");
    await space.run();
    await fetch(url, binary("dev.knative.sources.ping", ""));
    await space.tracked("app");
    const changed = await space.set("secret/db", { password: "two" });
    expect((await fetch(url, binary("dev.knative.apiserver.resource.update", changed))).status).toBe(204);
    await waitFor("the roll", () => space.changes("app"));
    expect(await space.changes("app")).toBe(1);
  });

  test("serve can sweep on its own timers", async ({ expect }) => {
    const space = await cluster.space();
    await space.run();
    await space.start("serve", ["--sweep-interval", "200ms"]);
    await space.tracked("app");
    await space.set("secret/db", { password: "two" });
    expect(await space.rolled("app")).toBe(1);
  });

  test.for(["run", "serve"])(
    "%s counts events, decisions, API calls, latency and what is pending",
    async (command, { expect }) => {
      const space = await cluster.space();
      const reroll = await space.start(command, ["--settle", "1h"]);
      await space.run();
      await space.checked("app");
      await space.set("secret/db", { password: "two" });
      await space.checked("app");
      if (command === "serve") await reroll.send("sweep", { pending: true });
      await waitFor("the gauge", async () => (await reroll.metric("pending_workloads")) === 1);
      expect(await reroll.metric('decisions_total{action="record",reason="FirstSight"}')).toBe(1);
      for (const series of [
        'events_total{type="dev.reroll.workload.changed",outcome="handled"}',
        'event_duration_seconds_count{type="dev.reroll.workload.changed"}',
        'api_requests_total{verb="get",resource="deployments",code="200"}',
        'api_request_duration_seconds_count{verb="get"}',
      ]) {
        expect(await reroll.metric(series), series).toBeGreaterThanOrEqual(2);
      }
    },
  );

  test("/readyz turns ready once the watches are live", async ({ expect, onTestFinished }) => {
    const proxy = await apiProxy(cluster, onTestFinished);
    const { open, opened } = gate();
    proxy.before = ({ path, query }) => (query.watch && path.endsWith("/secrets") ? opened : undefined);
    const [[port], space] = [await freePorts(1), await cluster.space()];
    const starting = space.start("run", ["--port", String(port)], proxy.env);
    await waitFor("the watches", () => proxy.requests.filter(({ query }) => query.watch).length >= 6);
    const status = async (path) => (await fetch(`http://127.0.0.1:${port}/${path}`)).status;
    expect([await status("healthz"), await status("readyz")]).toEqual([200, 503]);
    open();
    await starting;
    expect(await status("readyz")).toBe(200);
  });

  test.for(["run", "serve"])(
    "SIGTERM lets %s finish the write in hand, and its Event",
    async (command, { expect, onTestFinished }) => {
      const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
      const reroll = await space.start(command, [], proxy.env);
      await space.run();
      await space.checked("app");
      const [{ open, opened }, reached] = [gate(), gate()];
      proxy.before = ({ method, path }) => {
        if (method !== "PATCH" || !path.includes("/deployments/")) return undefined;
        reached.open();
        return opened;
      };
      await space.set("secret/db", { password: "two" });
      const answer = command === "serve" && reroll.send("source.changed", space.ref("secret/db"));
      await reached.opened;
      const exit = reroll.stop();
      await reroll.logged({ message: "Stopping" });
      open();
      await answer;
      expect(await exit).toBe(0);
      expect(await space.changes("app")).toBe(1);
      expect(await space.events("app", "Rolled")).toHaveLength(1);
      expect(reroll.find({ level: "warn" })).toEqual([]);
    },
  );

  test("SIGTERM leaves a long wait pending", async ({ expect }) => {
    const space = await cluster.space();
    const reroll = await space.start("run", ["--settle", "30s"]);
    await space.deploy();
    await space.set("secret/db", { password: "two" });
    await space.marked("app", "pending");
    expect(await reroll.stop()).toBe(0);
    expect(reroll.find({ level: "warn" })).toEqual([]);
    expect(await space.changes("app")).toBe(0);
  });

  test.skipIf(process.platform !== "linux")("logs are readable text on a terminal", ({ expect }) => {
    expect(onTerminal(["run", "--kubeconfig", "/absent"], { NO_COLOR: "1" })).toMatch(
      /^\d\d:\d\d:\d\d ERROR Cannot read the kubeconfig/,
    );
  });
});

test("a Secret made by kubectl apply shows up in no output", async ({ expect, onTestFinished }) => {
  const [space, sink] = [await cluster.space(), await recordingSink(onTestFinished)];
  const values = ["first-c4n4ry-value", "second-c4n4ry-value", "third-c4n4ry-value"];
  const apply = (stringData) =>
    space.apply([
      { ...secret("db", {}, { annotations: { "reroll.dev/ignore": values[0] } }), stringData },
      configMap("plain", stringData),
    ]);
  const bridge = await space.start("bridge", ["--sink", sink.url]);
  const dry = await space.start("run", ["--dry-run"]);
  const reroll = await space.start("run", ["--journal", "-"]);
  await apply({ password: values[0] });
  const env = [secretKey("db", "password")];
  await space.deploy(workload("app", { env, envFrom: [{ configMapRef: { name: "plain" } }] }));
  await apply({ password: values[1] });
  await space.rolled("app");
  await space.set("secret/db", { password: null, other: values[2] });
  await space.event("app", "Held");
  await sink.received(`${space.name}/secret/db`);

  const live = await space.get("secret/db");
  expect(JSON.stringify(live.metadata)).toContain(values[1]);
  const answers = [
    await reroll.post("source.changed", live),
    await reroll.post("source.changed", { ...live, ...space.ref("secret/db") }),
    await fetch(reroll.url, {
      method: "POST",
      headers: { "content-type": "application/cloudevents+json" },
      body: values[1],
    }),
    await fetch(`${reroll.url}/readyz`),
    await fetch(`${reroll.url}/metrics`),
  ];
  const outputs = [
    ...[bridge, dry, reroll].map((each) => each.output),
    JSON.stringify(sink.events),
    ...(await Promise.all(
      [["status"], ["explain", "deploy/app"], ["explain", "secret/db"], ["graph"], ["sync"]].map(
        async (args) => JSON.stringify(await space.cli([...args, "-o", "json"])),
      ),
    )),
    ...(await Promise.all(answers.map((answer) => answer.text()))),
    await space.kubectl([
      "get",
      "deployments,replicasets,pods,events,workloadrecords",
      "-o",
      "json",
      "--show-managed-fields",
    ]),
  ].join("\n");
  for (const sign of ["secret/db:password", "dev.reroll.decision", "noEffect"])
    expect(outputs).toContain(sign);
  const key = (await space.get("secret/reroll-key")).data.key;
  for (const leak of ["c4n4ry", ...values.map(btoa), key]) expect(outputs).not.toContain(leak);
});
