import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, describe, test } from "vitest";
import { HOSTS } from "../local/hosts/index.ts";
import { Platform } from "../local/hosts/platform.ts";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { auditedChange } from "../support/feeds.ts";
import { allHave, crashOnBad } from "../support/fleet.ts";
import { workload } from "../support/manifests.ts";
import { apiProxy, recordingSink, serve } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { db, optedIn, recorded } from "../support/stages.ts";

const cluster = useCluster();

const WORKLOADS = {
  plain: [workload("app")],
  cooling: [workload("app", { annotations: optedIn({ cooldown: "15s" }) })],
  waves: ["a", "b", "c"].map((name) => workload(name, { annotations: optedIn({ soak: "5s" }) })),
  repeated: [workload("app")],
  lost: [workload("app")],
  killed: [workload("app")],
};

describe.for(Object.keys(HOSTS))("%s", (name) => {
  const [platform, spaces, cleanUps, exported] = [new Platform(), {}, [], []];
  let [host, proxy, chat] = [];

  beforeAll(async () => {
    const later = (cleanUp) => cleanUps.push(cleanUp);
    for (const [key, objects] of Object.entries(WORKLOADS)) {
      spaces[key] = await cluster.space();
      await spaces[key].run(db(), ...objects);
    }
    [proxy, chat] = [await apiProxy(cluster, later), await recordingSink(later)];
    const collector = await serve(async (request, response) => {
      exported.push(await buffer(request).catch(() => Buffer.of()));
      response.end();
    }, later);
    await nextSecond();
    host = await HOSTS[name](platform, cluster, proxy, {
      REROLL_NAMESPACES: Object.values(spaces)
        .map((each) => each.name)
        .join(),
      REROLL_KEY_NAMESPACE: spaces.plain.name,
      REROLL_SOAK: "1s",
      REROLL_JOURNAL: "-",
      REROLL_NOTIFY_URL: chat.url,
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    });
    if (!host.watches) host.sweep();
    for (const [key, objects] of Object.entries(WORKLOADS))
      for (const { metadata } of objects) await recorded(spaces[key], "fresh", metadata.name);
    await waitFor("the first sweep to end", () => platform.open === 0);
  });
  afterAll(async () => {
    await platform.stop();
    for (const cleanUp of cleanUps) cleanUp();
  });

  /** Resolves to the write's audit record, which only a host without watches gets. */
  async function change(space, password) {
    const record = await auditedChange(space, password);
    if (!host.watches) host.audit(record);
    return record;
  }
  async function delivered(space, password) {
    await allHave(space, ["app"], password);
    await recorded(space);
    return space.changes("app");
  }
  const lines = () => platform.instances.flatMap(({ process }) => process.logs);

  describe.concurrent("with no sweep", () => {
    test("a change rolls once, and one trace follows it everywhere", async ({ expect }) => {
      const space = spaces.plain;
      const { auditID } = await change(space, "two");
      expect(await delivered(space, "two")).toBe(1);
      const [{ trace, actor }] = (await space.stored("app")).rolls[0].changes;
      expect([trace, actor]).toEqual(
        host.watches
          ? [expect.stringMatching(/^[0-9a-f]{32}$/), undefined]
          : [auditID.replaceAll("-", ""), "ci-bot"],
      );
      expect((await space.change({ state: "done" })).trace).toBe(trace);
      expect((await space.event("app", "Rolled")).metadata.annotations["reroll.dev/trace"]).toBe(trace);
      const told = await waitFor("the chat", () =>
        chat.events.find(({ data }) => data.namespace === space.name),
      );
      expect(told.data).toMatchObject({ trace, text: expect.stringContaining(trace) });

      const decisions = () => lines().filter(({ subject }) => subject === `${space.name}/deployment/app`);
      const withReason = (reason) => decisions().find(({ data }) => data.decision.reason === reason);
      await waitFor("the journal", () => withReason("Completed"));
      for (const { traceparent, data } of ["Changed", "Completed"].map(withReason))
        expect([traceparent.slice(3, 35), data.trigger.traceparent.slice(3, 35)]).toEqual([trace, trace]);
      const spans = () => Buffer.concat(exported).toString("hex").split(trace).length - 1;
      await waitFor("its spans", () => spans() >= 3);
    });

    test("a cooldown ends", async ({ expect }) => {
      const space = spaces.cooling;
      await change(space, "two");
      await allHave(space, ["app"], "two");
      const first = await space.rolledAt("app");
      await change(space, "three");
      expect(await delivered(space, "three")).toBe(2);
      expect((await space.rolledAt("app")) - first).toBeGreaterThanOrEqual(15_000);
    });

    test("a bad value halts the waves, and the next reaches everybody", async ({ expect }) => {
      const [space, names] = [spaces.waves, ["a", "b", "c"]];
      crashOnBad(space);
      await change(space, "bad");
      await space.change({ state: "halted", failed: 1 });
      expect((await Promise.all(names.map((each) => space.changes(each)))).sort()).toEqual([0, 0, 1]);
      await change(space, "fixed");
      await allHave(space, names, "fixed");
      await space.change({ state: "done", done: 3 });
    });

    test("a repeated event rolls once", async ({ expect }) => {
      const space = spaces.repeated;
      const record = await change(space, "two");
      host.audit(record);
      host.audit(record);
      expect(await delivered(space, "two")).toBe(1);
    });
  });

  test("the rolls have been counted", async ({ expect }) => {
    const series = `rolls_total{namespace="${spaces.cooling.name}"}`;
    const pushed = lines().flatMap(({ _aws, point, namespace, reroll_rolls_total: rolls = 0 }) => [
      _aws && namespace === spaces.cooling.name ? rolls : 0,
      point?.indexes[0] === "reroll_rolls_total" && point.blobs[0] === spaces.cooling.name
        ? point.doubles[0]
        : 0,
    ]);
    const scrape = ({ url, process }) => Object.assign(process, { url }).metric(series);
    const scraped = await Promise.all(platform.instances.map(scrape));
    expect([...pushed, ...scraped].reduce((sum, each) => sum + each)).toBe(2);
  });

  test("a full sweep makes up for a lost event", async ({ expect }) => {
    const space = spaces.lost;
    proxy.silence();
    await space.set("secret/db", { password: "two" });
    host.sweep();
    await waitFor("the roll", () => space.changes("app"));
    proxy.cut();
    expect(await delivered(space, "two")).toBe(1);
  });

  test("a kill between the patch and its Event loses nothing, and repeats nothing", async ({ expect }) => {
    const space = spaces.killed;
    proxy.before = async ({ path }) => {
      if (!path.endsWith(`/${space.name}/events`)) return undefined;
      proxy.before = () => {};
      await platform.kill(host.functions);
      return [500];
    };
    await change(space, "two");
    await waitFor("the kill", () => platform.replaced);
    expect(await delivered(space, "two")).toBe(1);
    expect((await space.stored("app")).rolls).toMatchObject([{ outcome: "Completed" }]);
    await space.event("app", "Rolled");
  });
});
