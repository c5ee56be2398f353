import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import worker from "../../infra/workers/index.ts";
import { freePorts, waitFor } from "../local/processes.ts";
import { certificateChain } from "../support/certificates.ts";
import { useCluster } from "../support/cluster.ts";
import { auditedChange, auditRecord, awsLogs, binary, eventList, json } from "../support/feeds.ts";
import { secret, workload } from "../support/manifests.ts";
import { Reroll } from "../support/reroll.ts";
import { apiProxy, recordingSink } from "../support/servers.ts";
import { recorded } from "../support/stages.ts";

const cluster = useCluster();
const CONFIG = "infra/workers/wrangler.jsonc";

async function consumers(count) {
  const space = await cluster.space();
  const names = Array.from({ length: count }, (_, i) => `app-${i}`);
  await space.create(
    secret("db", { password: "one" }),
    ...names.map((name) => workload(name, { spec: { replicas: 0 } })),
  );
  return { space, names };
}

test("what the queue gives up on goes to another queue", () => {
  const { queues } = JSON.parse(readFileSync(CONFIG, "utf8").replace(/^\s*\/\/.*/gm, ""));
  const [{ queue, dead_letter_queue: deadLetters = queue }] = queues.consumers;
  expect(deadLetters).not.toBe(queue);
});

describe("in workerd, through wrangler", () => {
  let wrangler = null;
  const cron = (schedule) =>
    fetch(`${wrangler.url}/cdn-cgi/handler/scheduled?cron=${encodeURIComponent(schedule)}`);
  const [FULL, ...others] = JSON.parse(/"crons": (\[.*?\])/.exec(readFileSync(CONFIG, "utf8"))[1]);

  beforeAll(async () => {
    const { server, token, caFile, folder } = cluster.plane;
    const [port, inspector] = await freePorts(2);
    const vars = {
      REROLL_SERVER: server,
      REROLL_SERVER_TOKEN: token,
      REROLL_AUTH_TOKEN: "t",
      REROLL_SOAK: "0s",
    };
    const args = [
      ...["dev", "--config", CONFIG, "--local", "--ip", "127.0.0.1", "--persist-to", join(folder, "state")],
      ...["--port", `${port}`, "--inspector-port", `${inspector}`],
      ...Object.entries(vars).flatMap((pair) => ["--var", pair.join(":")]),
    ];
    const offline = {
      WRANGLER_SEND_METRICS: "false",
      CLOUDFLARE_CF_FETCH_ENABLED: "false",
      WRANGLER_HIDE_BANNER: "true",
    };
    const env = { ...offline, PATH: process.env.PATH, HOME: folder, NODE_EXTRA_CA_CERTS: caFile };
    wrangler = new Reroll(args, env, { main: ["node_modules/wrangler/bin/wrangler.js"] });
    Object.assign(wrangler, { url: `http://127.0.0.1:${port}`, headers: { authorization: "Bearer t" } });
    await waitFor("wrangler", () => wrangler.output.includes("Ready on")).catch(() =>
      expect.fail(wrangler.output),
    );
  });
  afterAll(() => wrangler?.stop("SIGINT"));

  test("the cron triggers index, and an event rolls a Deployment and follows it through the queue", async () => {
    const space = await cluster.space();
    await space.run();
    expect(others).toEqual([]);
    await cron("* * * * *");
    expect(await space.record("app")).toBeUndefined();
    expect((await cron(FULL)).status).toBe(200);
    await space.tracked("app");

    await space.set("secret/db", { password: "two" });
    expect(
      (await wrangler.post("source.changed", space.ref("secret/db"), { authorization: "" })).status,
    ).toBe(401);
    await wrangler.send("source.changed", space.ref("secret/db"));
    await waitFor("the roll", () => space.changes("app"));
    await recorded(space);
    expect([await space.changes("app"), space.passwords("app")]).toEqual([1, ["two"]]);
  });

  test("holds values that are no longer well formed", async () => {
    const [space, { tls }, other] = [
      await cluster.space(),
      await certificateChain(),
      await certificateChain(),
    ];
    const values = { "a.json": "{}", "a.toml": "", "a.yaml": "", "tls.crt": tls.cert, "tls.key": tls.key };
    await space.run(
      secret("db", values),
      workload("app", { volumes: [{ name: "db", secret: { secretName: "db" } }] }),
    );
    await wrangler.send("workload.changed", space.ref("app"));
    expect(Object.keys((await space.stored("app")).dependencies[0].wellFormed)).toEqual(Object.keys(values));
    await space.set("secret/db", { "a.json": "{", "a.yaml": "{", "tls.key": other.tls.key });
    await wrangler.send("source.changed", space.ref("secret/db"));
    expect((await space.event("app", "Malformed")).message).toMatch(
      /JSON at line 1.*YAML at line 1.*does not match/,
    );
  });

  test("a compressed audit record fans out through the queue, and keeps its actor", async () => {
    const { space, names } = await consumers(7);
    for (const name of names) await wrangler.send("workload.changed", space.ref(name));
    const response = await fetch(
      `${wrangler.url}/audit?access_token=t`,
      json(awsLogs([await auditedChange(space, "two")])),
    );
    expect(response.status).toBe(204);
    for (const name of names) {
      expect((await space.event(name, "Rolled")).message).toContain("ci-bot");
      expect(await space.changes(name)).toBe(1);
    }
  });
});

// Local workerd enforces no limit, so here the same module runs with each invocation's calls counted.
describe("within the subrequest limit", () => {
  async function platform(settings) {
    const log = vi.spyOn(console, "log").mockImplementation(() => {});
    onTestFinished(() => log.mockRestore());
    const proxy = await apiProxy(cluster, onTestFinished);
    const [queue, counts] = [[], []];
    const TASKS = { sendBatch: async (messages) => queue.push(...structuredClone(messages)) };
    const env = {
      TASKS,
      REROLL_SERVER: proxy.url,
      REROLL_SERVER_TOKEN: "t",
      REROLL_NO_AUTH: true,
      ...settings,
    };
    const counted = async (invocation) => {
      const from = proxy.requests.length;
      const result = await invocation();
      counts.push(proxy.requests.length - from);
      return result;
    };
    const post = (path, init) => counted(() => worker.fetch(new Request(`http://worker${path}`, init), env));
    const drain = async () => {
      const isDue = ({ delaySeconds }) => !delaySeconds;
      while (queue.some(isDue)) {
        const [{ body }] = queue.splice(queue.findIndex(isDue), 1);
        await counted(() =>
          worker.queue({ messages: [{ body, attempts: 1, retry: () => queue.push({ body }) }] }, env),
        );
      }
    };
    return { env, proxy, queue, counts, post, drain };
  }

  test("a sweep and a fan-out over several pages reach every workload once", async () => {
    const { space, names } = await consumers(103);
    const { post, drain, counts, queue } = await platform({ REROLL_SUBREQUESTS: "25", REROLL_SETTLE: "0s" });
    await post("/", binary("dev.reroll.sweep", { namespace: space.name }));
    expect(queue.some(({ body }) => body.event.data.cursor)).toBe(true);
    await drain();
    await space.set("secret/db", { password: "two" });
    await post("/", binary("dev.reroll.source.changed", space.ref("secret/db")));
    await drain();
    for (const name of names) expect(await space.changes(name)).toBe(1);
    expect(Math.max(...counts)).toBeLessThanOrEqual(25);
  });

  test("of a message's workloads, only the one that fails goes back on the queue, and rolls when it is sent again", async () => {
    const { space, names } = await consumers(2);
    const { env, post, drain, queue, proxy } = await platform({ REROLL_SETTLE: "0s" });
    await post("/", binary("dev.reroll.sweep", { namespace: space.name }));
    await drain();
    await space.set("secret/db", { password: "two" });
    proxy.before = ({ method, path }) => method === "PATCH" && path.endsWith(names[1]) && [500];
    const retried = [];
    const deliver = (body) =>
      worker.queue({ messages: [{ body, retry: () => retried.push(body.event.data.name) }] }, env);

    // The first pass only notes the change.
    const event = { type: "dev.reroll.source.changed", data: space.ref("secret/db") };
    await deliver({ event });
    queue.length = 0;
    await deliver({ event });
    const failed = queue.filter(({ body }) => body.event.data.name === names[1]);
    expect([retried, failed.length, await space.changes(names[0])]).toEqual([[], 1, 1]);
    await deliver({ ...failed[0].body, at: 0 });
    expect(retried).toEqual([names[1]]);

    // The dead letters' queue has the same message, and the same consumer can take it.
    proxy.before = () => {};
    await deliver({ ...failed[0].body, at: 0 });
    await drain();
    expect([retried.length, await space.changes(names[1])]).toEqual([1, 1]);
  });

  test("a workload whose sources take most of an invocation's calls rolls for a change that a sweep finds", async () => {
    const space = await cluster.space();
    const sources = Array.from({ length: 14 }, (_, i) => secret(`s${i}`, { password: "one" }));
    const envFrom = sources.map(({ metadata: { name } }) => ({ secretRef: { name } }));
    await space.create(...sources, workload("app", { env: [], envFrom, spec: { replicas: 0 } }));
    const { post, drain, counts } = await platform({ REROLL_SETTLE: "0s" });
    const sweep = () => post("/", binary("dev.reroll.sweep", { namespace: space.name })).then(drain);
    await sweep();
    await space.tracked("app");
    await space.set("secret/s0", { password: "two" });
    await sweep();
    expect([await space.changes("app"), Math.max(...counts) <= 50]).toEqual([1, true]);
  });

  test("many young pods that do without an optional source are proven, and get a change", async () => {
    const space = await cluster.space();
    const envFrom = [{ secretRef: { name: "db" } }, { secretRef: { name: "extra", optional: true } }];
    await space.run(
      secret("db", { password: "one" }),
      workload("app", { env: [], envFrom, spec: { replicas: 12 } }),
    );
    const { post, drain, counts } = await platform({ REROLL_SETTLE: "0s", REROLL_SOAK: "0s" });
    const look = () => post("/", binary("dev.reroll.workload.changed", space.ref("app"))).then(drain);
    await look();
    await recorded(space);
    await space.set("secret/db", { password: "two" });
    await look();
    await waitFor("the pods to be proven", async () => {
      await look();
      return (await space.changes("app")) === 1 && (await space.stored("app")).state === "fresh";
    });
    expect([new Set(space.passwords("app")), Math.max(...counts) < 40]).toEqual([new Set(["two"]), true]);
  });

  test("a workload that needs more calls than there are is refused in words, before the limit", async () => {
    const space = await cluster.space();
    const envFrom = Array.from({ length: 60 }, (_, i) => ({ secretRef: { name: `s${i}`, optional: true } }));
    await space.create(workload("app", { envFrom, spec: { replicas: 0 } }));
    const { post, proxy } = await platform({});
    const response = await post("/", binary("dev.reroll.workload.changed", space.ref("app")));
    expect([response.status, await response.text()]).toEqual([
      503,
      expect.stringContaining("raise REROLL_SUBREQUESTS"),
    ]);
    await waitFor("the reads in flight", () => proxy.requests.length === 40);
  });

  test("audit alone forwards a long batch, a few events at a time", async () => {
    const sink = await recordingSink(onTestFinished);
    const { post, drain } = await platform({
      REROLL_FUNCTIONS: "audit",
      REROLL_SINK: sink.url,
      REROLL_SERVER: "",
    });
    await post(
      "/audit",
      json(eventList(...Array.from({ length: 120 }, (_, i) => auditRecord({ name: `s${i}` })))),
    );
    expect(sink.events.length).toBeLessThan(50);
    await drain();
    expect(new Set(sink.subjects()).size).toBe(120);
  });

  test("a private cluster is reached through a VPC binding, or with an Access token", async () => {
    const { env, post, proxy } = await platform({
      REROLL_SERVER: "http://127.0.0.1:1",
      REROLL_ACCESS_CLIENT_ID: "id",
      REROLL_ACCESS_CLIENT_SECRET: "key",
    });
    env.CLUSTER = { fetch: (url, init) => fetch(url.replace(env.REROLL_SERVER, proxy.url), init) };
    expect((await post("/", binary("dev.reroll.sweep", { namespace: "default" }))).status).toBe(204);
    expect(proxy.requests[0].headers).toMatchObject({
      "cf-access-client-id": "id",
      "cf-access-client-secret": "key",
    });
  });

  test("the journal goes to the log, before the invocation ends", async () => {
    const { space } = await consumers(1);
    const { post } = await platform({ REROLL_JOURNAL: "-" });
    await post("/", binary("dev.reroll.workload.changed", space.ref("app-0")));
    expect(console.log).toHaveBeenCalledWith(expect.stringMatching(/"dev.reroll.decision".*"FirstSight"/));
  });

  test("with neither a token nor REROLL_NO_AUTH, nothing is served", async () => {
    const { post, proxy } = await platform({ REROLL_NO_AUTH: "" });
    const response = await post("/", binary("dev.reroll.sweep", {}));
    expect([response.status, await response.text(), proxy.requests]).toEqual([
      503,
      expect.stringContaining("REROLL_AUTH_TOKEN"),
      [],
    ]);
  });
});
