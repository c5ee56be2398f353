import { describe, expect, onTestFinished, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { compactEtcd } from "../support/age.ts";
import { useCluster } from "../support/cluster.ts";
import { secret, workload } from "../support/manifests.ts";
import { apiProxy } from "../support/servers.ts";

// With no watch cache, a list's token is a revision of etcd, which a compaction ends at once.
const cluster = useCluster({ apiServerArgs: ["--watch-cache=false"] });

async function consumers(count) {
  const space = await cluster.space();
  const names = Array.from({ length: count }, (_, i) => `app-${String(i).padStart(3, "0")}`);
  await space.create(
    secret("db", { password: "one" }),
    ...names.map((name) => workload(name, { spec: { replicas: 0 } })),
  );
  return { space, names, proxy: await apiProxy(cluster, onTestFinished) };
}

const QUIET = ["--settle=0s", "--pending-interval=0s", "--sweep-interval=0s"];
const isList = ({ path, query }) => path.endsWith("/deployments") && !query.watch;
const isSweepPage = (request) =>
  isList(request) && !request.query.labelSelector && !request.headers.accept.includes("Partial");

/** Each way to run reroll with the bridge. The functions reach the API server through `env`. */
const HOSTS = {
  "in one process": (space, env) => space.start("run", QUIET, env),
  "over HTTP": async (space, env) => {
    const functions = await space.start("serve", QUIET, env);
    await space.start("bridge", [...QUIET, "--sink", functions.url]);
    space.reroll = functions;
  },
};

describe.for(Object.keys(HOSTS))("%s", (host) => {
  test("a workload that keeps failing is retried alone, and not with its whole fan-out", async () => {
    const { space, names, proxy } = await consumers(6);
    await HOSTS[host](space, proxy.env);
    for (const name of names) await space.tracked(name);
    const [broken, ...others] = names;
    const isBrokenWrite = ({ method, path }) => method === "PATCH" && path.endsWith(broken);
    proxy.before = (request) => isBrokenWrite(request) && [500];

    const from = proxy.requests.length;
    await space.set("secret/db", { password: "two" });
    await waitFor("four attempts", () => proxy.requests.slice(from).filter(isBrokenWrite).length >= 4);
    const trigger = `${space.name}/secret/db`;
    expect(space.reroll.find({ workload: `deployment/${others[0]}`, trigger })).toHaveLength(1);
    for (const name of others) expect(await space.changes(name)).toBe(1);

    proxy.before = () => {};
    expect(await space.rolled(broken)).toBe(1);
  });

  test("a sweep whose list fails goes on from that page", async () => {
    const { space, names, proxy } = await consumers(55);
    let failures = 0;
    proxy.before = (request) => isSweepPage(request) && request.query.continue && failures++ < 2 && [500];
    await HOSTS[host](space, proxy.env);
    await space.tracked(names.at(-1));
    const pages = proxy.requests
      .filter(isSweepPage)
      .map(({ query }) => (query.continue ? "second" : "first"));
    expect(pages).toEqual(["first", "second", "second", "second"]);
  });
});

test("a sweep that outlives its list token goes on where it was", async () => {
  const { space, names, proxy } = await consumers(55);
  await space.start("serve", [], proxy.env);
  let compacted = false;
  proxy.before = async (request) => {
    if (compacted || !isSweepPage(request) || !request.query.continue) return;
    compacted = true;
    const revision = (await space.annotate("secret/db", { note: "a newer revision" })).metadata
      .resourceVersion;
    await compactEtcd(cluster.plane, revision);
  };
  await space.reroll.send("sweep", { namespace: space.name });
  expect(proxy.requests.filter(isSweepPage).map(({ status }) => status)).toEqual([200, 410, 200]);
  expect(await space.index(names.at(-1))).toEqual(["secret.reroll.dev/db"]);
});

test("a sender that does not ask for the parts gets a plain 503, and the other consumers roll", async () => {
  const { space, names, proxy } = await consumers(2);
  await space.start("serve", ["--settle=0s"], proxy.env);
  await space.reroll.send("sweep", {});
  proxy.before = ({ method, path }) => method === "PATCH" && path.endsWith(names[0]) && [500];
  await space.set("secret/db", { password: "two" });
  const plain = await space.reroll.post("source.changed", space.ref("secret/db"));
  expect([plain.status, Object.keys(await plain.json())]).toEqual([503, ["title", "status", "detail"]]);
  expect(await space.changes(names[1])).toBe(1);

  const asking = await space.reroll.post("source.changed", space.ref("secret/db"), {
    "reroll-retry": "parts",
  });
  expect((await asking.json()).retry).toMatchObject([
    { type: "dev.reroll.workload.changed", data: space.ref(names[0]) },
  ]);
});
