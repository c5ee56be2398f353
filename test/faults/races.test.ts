import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { secret, workload } from "../support/manifests.ts";
import { apiProxy, calls, gate } from "../support/servers.ts";
import { stepOf } from "../support/stages.ts";

const cluster = useCluster();

const AT_ONCE = ["--settle", "0s", "--waves", "100%"];

const isWrite = ({ method, path, query }) =>
  method === "PATCH" && path.includes("/deployments/") && !query.dryRun;

/** One function server behind a proxy, with no bridge, so that the test alone decides what happens when. */
async function behindProxy(onTestFinished, args = ["--settle", "0s"], ...objects) {
  const space = await cluster.space();
  const proxy = await apiProxy(cluster, onTestFinished);
  await space.start("serve", args, proxy.env);
  const ids = await space.run(...objects);
  await space.reroll.send("sweep", {});
  for (const id of ids) await space.undisturbed(id);
  return { space, proxy, changed: () => space.reroll.send("source.changed", space.ref("secret/db")) };
}

describe.concurrent("races", () => {
  test("one event delivered to three instances at once rolls once", async ({ expect, onTestFinished }) => {
    const { space, proxy } = await behindProxy(onTestFinished);
    const instances = [space.reroll];
    while (instances.length < 3) instances.push(await space.start("serve", ["--settle", "0s"], proxy.env));
    await space.set("secret/db", { password: "two" });
    // No patch passes until all three have read and decided.
    const { open, opened } = gate();
    let patches = 0;
    proxy.before = (request) => {
      if (isWrite(request) && ++patches === 3) open();
      return isWrite(request) ? opened : undefined;
    };
    await Promise.all(
      instances.map((each) => each.send("source.changed", space.ref("secret/db"), { "ce-id": "1" })),
    );

    expect(await space.changes("app")).toBe(1);
    expect(await space.events("app", "Rolled")).toHaveLength(1);
  });

  test("an instance that read an older value cannot move the baseline back", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, proxy, changed } = await behindProxy(onTestFinished);
    const { open, opened } = gate();
    proxy.before = (request) => (isWrite(request) ? opened : undefined);
    const from = proxy.requests.length;
    await space.set("secret/db", { password: "two" });
    const slow = changed();
    await waitFor("the slow write", () => proxy.requests.slice(from).some(isWrite));
    await space.set("secret/db", { password: "three" });
    await space.start("serve", ["--settle", "0s"]);
    expect(await space.checked("app")).toBe(1);
    open();
    await slow;
    expect(await space.checked("app")).toBe(1);
  });

  test.for([
    [
      "a status update does not cost the race",
      (space) => cluster.request("PATCH", `${space.path("app")}/status`, { status: { collisionCount: 3 } }),
      [200],
    ],
    [
      "nor does a new label, which is kept",
      (space) => space.patch("app", { metadata: { labels: { team: "a" } } }),
      [200],
    ],
    ["a new spec does", (space) => space.patch("app", { spec: { minReadySeconds: 1 } }), [422, 200]],
  ])("%s", async ([, interfere, statuses], { expect, onTestFinished }) => {
    const { space, proxy, changed } = await behindProxy(onTestFinished);
    const from = proxy.requests.length;
    let theirs = null;
    proxy.before = async (request) => {
      if (isWrite(request)) theirs ??= await interfere(space);
    };
    await space.set("secret/db", { password: "two" });
    await changed();
    expect(
      proxy.requests
        .slice(from)
        .filter(isWrite)
        .map(({ status }) => status),
    ).toEqual(statuses);
    expect((await space.get("app")).metadata.labels).toEqual(theirs.metadata.labels);
    expect(await space.changes("app")).toBe(1);
  });

  test("a source that changes while its consumer is being indexed is not missed", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, proxy, changed } = await behindProxy(onTestFinished);
    await space.run(workload("late"));
    proxy.before = async ({ method, path }) => {
      if (method !== "POST" || !path.endsWith("/workloadrecords")) return;
      await space.set("secret/db", { password: "two" });
      await changed();
    };
    await space.reroll.send("workload.changed", space.ref("late"));
    await waitFor("the new value", () => space.passwords("late").join() === "two");
    expect(await space.changes("late")).toBe(1);
  });

  test("a workload that was read before a roll is not judged by the record from after it", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, proxy } = await behindProxy(onTestFinished);
    const [reached, rolled] = [gate(), gate()];
    proxy.before = ({ path }) => {
      if (!path.includes("/workloadrecords/")) return undefined;
      reached.open();
      return rolled.opened;
    };
    const slow = space.reroll.send("workload.changed", space.ref("app"));
    await reached.opened;
    cluster.kubelet.pulling.add(space.name);
    await space.set("secret/db", { password: "two" });
    await space.start("serve", ["--settle", "0s"]);
    expect(await space.checked("app")).toBe(1);
    rolled.open();
    await slow;
    expect([(await space.stored("app")).state, await space.events("app", "Reverted")]).toEqual([
      "rolling",
      [],
    ]);
  });

  const FROZEN = { "reroll.dev/frozen": "true" };
  test.for([
    ["a freeze of the namespace", (space) => space.annotateNamespace(FROZEN)],
    [
      "an approval that the namespace asks for",
      (space) => space.annotateNamespace({ "reroll.dev/approval": "manual" }),
    ],
    ["a freeze on the workload", (space) => space.annotate("statefulset/app", FROZEN)],
    ["an opt-out", (space) => space.annotate("statefulset/app", { "reroll.dev/enabled": "false" })],
    ["reroll freeze", (space) => space.cli(["freeze", "statefulset/app"])],
  ])(
    "%s holds back a change that follows it in the middle of a pass",
    async ([, hold], { expect, onTestFinished }) => {
      // A StatefulSet's annotations do not move the generation that the patch tests.
      const objects = [secret("db", { password: "one" }), workload("app", { kind: "StatefulSet" })];
      const { space, proxy } = await behindProxy(onTestFinished, AT_ONCE, ...objects);
      const [reached, changed] = [gate(), gate()];
      proxy.before = ({ path }) => {
        if (!path.endsWith("/secrets/db")) return undefined;
        reached.open();
        return changed.opened;
      };
      const slow = space.reroll.send("workload.changed", space.ref("statefulset/app"));
      await reached.opened;
      await hold(space);
      await space.set("secret/db", { password: "two" });
      changed.open();
      await slow;
      expect(await space.changes("statefulset/app")).toBe(0);
    },
  );

  test("a fan-out reads the records, their workloads and then the source, and makes every patch before any Event", async ({
    expect,
    onTestFinished,
  }) => {
    const objects = [
      secret("db", { password: "one" }),
      workload("a"),
      workload("b"),
      workload("c", { kind: "StatefulSet" }),
    ];
    const { space, proxy } = await behindProxy(onTestFinished, AT_ONCE, ...objects);
    const step = await stepOf(space, "secret/db", { password: "two" });
    const from = proxy.requests.length;
    await space.reroll.send("source.changed", { ...space.ref("secret/db"), step });
    const steps = proxy.requests.slice(from).map(({ method, path }) => {
      if (path.includes("/workloadrecords")) return method === "GET" ? "L" : "R";
      if (path.includes("/apis/apps/")) return method === "GET" ? "G" : "W";
      return { db: "S", events: "E" }[path.split("/").at(-1)];
    });
    expect(steps.join("")).toMatch(/^LLGGGSL?WWWE[ER]{4}R/);
  });
});

describe.concurrent("faults", () => {
  test("one workload's failure asks for a retry, and does not stop the others", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, proxy, changed } = await behindProxy(
      onTestFinished,
      AT_ONCE,
      secret("db", { password: "one" }),
      workload("a"),
      workload("b"),
    );
    proxy.before = (request) => isWrite(request) && request.path.endsWith("/a") && [500];
    await space.set("secret/db", { password: "two" });
    const response = await space.reroll.post("source.changed", space.ref("secret/db"));
    expect([response.status, response.headers.get("retry-after")]).toEqual([503, "1"]);
    expect([await space.changes("a"), await space.changes("b")]).toEqual([0, 1]);
    expect(await space.events("a", "Rolled")).toEqual([]);

    proxy.before = () => {};
    await changed();
    expect([await space.changes("a"), await space.changes("b")]).toEqual([1, 1]);
  });

  test("a source that cannot be read is not taken for a missing one", async ({ expect, onTestFinished }) => {
    const optional = workload("app", { envFrom: [{ secretRef: { name: "db", optional: true } }] });
    const { space, proxy } = await behindProxy(
      onTestFinished,
      undefined,
      secret("db", { password: "one" }),
      optional,
    );
    proxy.before = ({ path }) => path.endsWith("/secrets/db") && [500];
    expect((await space.reroll.post("workload.changed", space.ref("app"))).status).toBe(503);
    expect(await space.changes("app")).toBe(0);
  });

  test("a 429 is waited out, and an Event that cannot be written fails nothing", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, proxy, changed } = await behindProxy(onTestFinished);
    let throttled = 0;
    proxy.before = (request) => {
      if (request.path.endsWith("/events")) return [500];
      return isWrite(request) && throttled++ === 0 && [429, { "retry-after": "1" }];
    };
    await space.set("secret/db", { password: "two" });
    await changed();
    expect(await space.changes("app")).toBe(1);
    await space.logged({ message: "Could not write an Event" });
  });

  test("times are taken from the API server's clock, when it differs from ours", async ({
    expect,
    onTestFinished,
  }) => {
    const { space, proxy, changed } = await behindProxy(onTestFinished);
    proxy.responseHeaders = () => ({ date: "Fri, 01 Jan 2100 00:00:00 GMT" });
    await space.set("secret/db", { password: "two" });
    await changed();
    expect((await space.get("app")).spec.template.metadata.annotations["reroll.dev/rolled-at"]).toMatch(
      /^2100-01-01T00:00/,
    );
  });
});

describe.concurrent("requests", () => {
  const db = () => secret("db", { password: "one" });

  test("a roll writes the workload, an Event and the record, and a change that nobody consumes takes none", async ({
    expect,
    onTestFinished,
  }) => {
    const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
    await space.start("run", ["--settle=0s", "--pending-interval=0s"], proxy.env);
    await space.deploy(db(), secret("unused", {}), workload("app", { spec: { replicas: 0 } }));
    await space.logged({ reason: "FirstSight" });
    await space.reroll.idle();
    proxy.requests.length = 0;
    await space.set("secret/unused", { a: "1" });
    await space.set("secret/db", { password: "two" });
    await space.logged({ reason: "Completed" });
    const made = calls(proxy).map((call) => call.replace(/deployment-app-\w+/, "record"));
    expect(made.filter((call) => !/^GET|sourcerecords|secret-db/.test(call))).toEqual([
      "PATCH app",
      "POST events",
      "PATCH record",
      "PATCH record",
    ]);
    expect(JSON.stringify(proxy.requests)).not.toContain("unused");
  });

  test("--qps spaces them, and a 429 holds all of them for its Retry-After", async ({
    expect,
    onTestFinished,
  }) => {
    const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
    await space.run(db(), workload("a"), workload("b"));
    await space.start("serve", ["--qps", "20"], proxy.env);
    const times = [];
    proxy.before = () => times.push(Date.now()) === 1 && [429, { "retry-after": "2" }];
    const started = Date.now();
    await Promise.all([
      space.checked("a"),
      waitFor("the 429", () => proxy.requests.length > 1 && Date.now() > times[0] + 500).then(() =>
        space.checked("b"),
      ),
    ]);
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(2000);
    expect(times.at(-1) - started).toBeGreaterThanOrEqual(2000 + (times.length - 2) * 45);
  });
});
