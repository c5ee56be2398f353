import { describe, expect, onTestFinished, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { audited } from "../support/feeds.ts";
import { NO_SWEEPS } from "../support/fleet.ts";
import { secret, workload } from "../support/manifests.ts";
import { apiProxy } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { atRest, db, forget, otherWrites, recorded, replacePod } from "../support/stages.ts";

// A compaction is for the whole cluster, so these tests take turns on one of their own. The watch cache would hide it for a while.
const cluster = useCluster({ apiServerArgs: ["--watch-cache=false"] });

const WHOLE = { env: [], envFrom: [{ secretRef: { name: "db" } }] };
const OPTIONAL = { env: [], envFrom: [{ secretRef: { name: "db", optional: true } }] };
const OPTIONAL_KEY = {
  env: [{ name: "other", valueFrom: { secretKeyRef: { name: "db", key: "other", optional: true } } }],
};

const reportAgain = (space) =>
  space.kubectl([
    "patch",
    "pod",
    space.pods("app")[0].name,
    "--subresource=status",
    "-p",
    '{"status":{"message":"later"}}',
  ]);

async function unproven() {
  const space = await cluster.space();
  await space.create(db());
  await nextSecond();
  await space.run(workload("app", WHOLE));
  await forget(space);
  await space.start("run", NO_SWEEPS);
  await recorded(space, "unproven");
  return space;
}

/** While reroll is down, the optional Secret is there for the start of one pod. */
async function cameAndWent(options) {
  const space = await cluster.space();
  await space.start("run", NO_SWEEPS);
  await space.deploy(workload("app", options));
  await recorded(space, "fresh");
  await space.reroll.stop();
  await nextSecond();
  await space.create(db());
  await replacePod(space);
  await space.delete("secret/db");
  return space;
}

describe("once the API server has forgotten the last writes", () => {
  test.for([
    ["was applied together with its source", async () => {}, "unproven"],
    [
      "has a key that was removed while it was starting",
      async (space) => {
        await space.set("secret/db", { other: null });
        await reportAgain(space);
      },
      "unproven",
    ],
    ["has a key that was removed", (space) => space.set("secret/db", { other: null }), "possibly stale"],
    [
      "has a key that was removed, and has been labelled since, as has the source",
      async (space) => {
        await nextSecond();
        await space.set("secret/db", { other: null });
        await space.kubectl(["label", "secret/db", "seen=yes"]);
        await space.kubectl(["label", "pods", "--all", "seen=yes"]);
      },
      "possibly stale",
    ],
  ])("an install judges a pod that %s", async ([, edit, state]) => {
    const space = await cluster.space();
    await space.run(db(), workload("app", WHOLE));
    await edit(space);
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, state);
    const { code } = await space.cli(["wait", "secret/db", "--timeout", "0s"]);
    expect([await atRest(space), code]).toEqual([0, 1]);
  });

  test("an unproven pod raises nothing, has a key that is named, and is proven by its next restart", async () => {
    const space = await unproven();
    const codeOf = async (...args) => (await space.cli(args)).code;
    expect([
      await codeOf("status", "--check"),
      await codeOf("wait", "secret/db:password", "--timeout", "0s"),
      (await space.events("app")).map(({ reason }) => reason),
    ]).toEqual([0, 0, ["Tracking"]]);

    await space.annotate("app", { "reroll.dev/frozen": "true" });
    await space.set("secret/db", { password: "two" });
    await space.waits("app", "Frozen");
    await space.set("secret/db", { password: "one" });
    await space.annotate("app", { "reroll.dev/frozen": null });
    await recorded(space, "unproven");
    expect(await atRest(space)).toBe(0);

    await replacePod(space);
    await recorded(space, "fresh");
    expect(await codeOf("wait", "secret/db", "--timeout", "0s")).toBe(0);
  });

  test("a key stays proven after writes that reroll has seen", async () => {
    const space = await unproven();
    await nextSecond();
    await space.annotate("secret/db", { note: "by the key's own manager" });
    const { resourceVersion } = (await space.get("secret/db")).metadata;
    await expect
      .poll(async () => (await space.stored("app")).sourceVersions, { timeout: 20_000 })
      .toEqual({ "secret/db": resourceVersion });
    await forget(space);
    expect((await space.cli(["wait", "secret/db:password", "--timeout", "0s"])).code).toBe(0);
  });

  test.for([
    ["an optional key", "remembers", OPTIONAL_KEY, ["other"], async () => {}],
    ["an optional key", "has forgotten", OPTIONAL_KEY, ["other"], forget],
    ["every key", "remembers", WHOLE, ["password", "other"], async () => {}],
    ["every key", "has forgotten", WHOLE, ["password", "other"], forget],
  ])(
    "a pod is in doubt after the removal of %s that it read, if the server %s",
    async ([, , options, keys, pass]) => {
      const space = await cluster.space();
      await space.run(db(), workload("app", options));
      await space.set("secret/db", Object.fromEntries(keys.map((key) => [key, null])));
      await pass(space);
      expect((await space.cli(["wait", "secret/db", "--timeout", "0s"])).code).toBe(1);
      await space.start("run", NO_SWEEPS);
      await recorded(space, "possibly stale");
      await nextSecond();
      await replacePod(space);
      await recorded(space, "fresh");
    },
  );

  test("a rotation whose date server-side apply has erased does not pass for none", async () => {
    const space = await cluster.space();
    const apply = (manager, data) =>
      space.apply([secret("db", data)], "--server-side", "--force-conflicts", `--field-manager=${manager}`);
    await apply("git", { password: "one" });
    await nextSecond();
    await space.run(workload("app"));
    await nextSecond();
    await apply("oncall", { password: "two" });
    await apply("git", { password: "two" });
    await apply("oncall", {});
    await forget(space);
    expect((await space.cli(["wait", "secret/db:password", "--timeout", "0s"])).code).toBe(1);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "unproven");
  });

  test("a young pod of an old source is proven, whether or not reroll tracks it", async () => {
    const space = await cluster.space();
    await space.create(db());
    await forget(space);
    await space.run(workload("app", WHOLE), workload("other", { ...WHOLE, annotations: {} }));
    await space.start("run", NO_SWEEPS);
    await recorded(space, "fresh");
    expect((await space.cli(["wait", "secret/db", "--timeout", "0s"])).code).toBe(0);
  });

  test("another workload's record proves an untracked pod that has started since", async () => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy();
    await space.reroll.stop();
    await nextSecond();
    await space.run(workload("other", { ...WHOLE, annotations: {} }));
    await forget(space);
    expect((await space.cli(["wait", "secret/db", "--timeout", "0s"])).code).toBe(0);
  });

  test("an install cannot vouch for a pod that may have had an optional source", async () => {
    const space = await cluster.space();
    await space.run(db(), workload("app", OPTIONAL));
    await space.delete("secret/db");
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "unproven");
    await space.undisturbed("app");
    const { resourceVersion } = (await space.record("app")).metadata;
    await space.checked("app");
    expect((await space.record("app")).metadata.resourceVersion).toBe(resourceVersion);
    await replacePod(space);
    await recorded(space, "fresh");
  });

  test.for([
    ["remembers", async () => {}, "possibly stale"],
    ["has forgotten", forget, "unproven"],
  ])(
    "an optional source that came and went while reroll was down, if the server %s",
    async ([, pass, state]) => {
      const space = await cameAndWent(OPTIONAL);
      await pass(space);
      await space.start("run", NO_SWEEPS);
      await recorded(space, state);
      expect(await atRest(space)).toBe(0);
    },
  );

  test.for([
    ["the server remembers", async () => {}],
    ["the server has forgotten", forget],
    [
      "only the watch's last event arrives",
      async (space) => {
        const to = (await space.get("secret/db")).metadata.resourceVersion;
        return { from: "none", to, at: Date.now(), version: Number(to) };
      },
    ],
  ])("an optional key of a source that came, went and came back without it, if %s", async ([, pass]) => {
    const space = await cameAndWent(OPTIONAL_KEY);
    await nextSecond();
    await space.create(secret("db", { password: "two" }));
    const step = await pass(space);
    await space.start("serve", ["--settle", "0s"]);
    await space.reroll.send("source.changed", { ...space.ref("secret/db"), step });
    expect(await atRest(space)).toBe(0);
    const { code } = await space.cli(["wait", "secret/db", "--timeout", "0s"]);
    expect([space.pods("app")[0].config.other, code]).toEqual(["x", 1]);
    expect((await space.record("app")).status.state).toBeOneOf(["unproven", "possibly stale"]);
    await replacePod(space);
    await atRest(space);
    if (pass === forget) {
      // The one that went may have been immutable.
      expect((await recorded(space, "unproven")).status.reason).toBe("UnprovenCopy");
      await space.cli(["vouch", "secret/db"]);
      await atRest(space);
    }
    await recorded(space, "fresh");
  });

  test.for([
    ["without its key", (space) => space.create(secret("db", { password: "two" }))],
    [
      "and goes again during a freeze",
      async (space) => {
        await space.annotate("app", { "reroll.dev/frozen": "true" });
        await space.create(secret("db", { other: "y" }));
        await space.waits("app", "Frozen");
        await space.delete("secret/db");
      },
    ],
  ])("a pod that may have had an optional source stays unproven when one comes %s", async ([, then]) => {
    const space = await cluster.space();
    await space.run(db(), workload("app", OPTIONAL_KEY));
    await space.delete("secret/db");
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "unproven");
    await nextSecond();
    await nextSecond();
    await then(space);
    expect(await atRest(space)).toBe(0);
    const { state } = (await space.record("app")).status;
    expect([space.pods("app")[0].config.other, state]).toEqual(["x", "unproven"]);
  });

  test("a pod that started without its optional source stays proven when that comes without its key", async () => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy(workload("app", OPTIONAL_KEY));
    await atRest(space);
    await recorded(space, "fresh");
    await space.create(secret("db", { password: "two" }));
    expect([await atRest(space), (await space.record("app")).status.state]).toEqual([0, "fresh"]);
  });

  test("a pod that started without its optional source while reroll was up stays proven", async () => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy(workload("app", OPTIONAL));
    await recorded(space, "fresh");
    await nextSecond();
    const startedAt = Date.now() - 1000;
    await replacePod(space);
    await waitFor("the start to be noted", async () => {
      const [{ timeline }] = (await space.record("app")).status.dependencies;
      return Date.parse(timeline.checkedUntil) > startedAt + 1000;
    });
    await forget(space);
    await space.checked("app");
    expect((await space.record("app")).status.state).toBe("fresh");
  });

  test("a pod from before an edit that reroll did not see is in doubt, though that restarts nothing", async () => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy();
    await space.reroll.stop();
    await nextSecond();
    await replacePod(space);
    await nextSecond();
    await space.set("secret/db", { other: "y" });
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "possibly stale");
    expect(await atRest(space)).toBe(0);
  });

  test("a key that came and went while reroll was down leaves the pod from in between in doubt", async () => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy(db(), workload("app", WHOLE));
    await space.reroll.stop();
    await space.patch("secret/db", { data: { debug: btoa("on") } }, { manager: "debugger" });
    await replacePod(space);
    await space.set("secret/db", { debug: null });
    await reportAgain(space);
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "possibly stale");
  });

  test("a wait that is under way goes on holding out for the pod that it has found", async () => {
    const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
    await space.run(db(), workload("app", WHOLE));
    await space.set("secret/db", { other: null });
    await space.kubectl(["label", "pods", "--all", "seen=yes"]);
    const waiting = space.cli(["wait", "secret/db", "--timeout", "6s"], { env: proxy.env });
    const hasLookedBack = ({ path, query, status }) =>
      path.endsWith("/pods") && query.resourceVersionMatch && status;
    await waitFor("a look back", () => proxy.requests.some(hasLookedBack));
    await forget(space);
    expect((await waiting).code).toBe(1);
  });

  test("only a change that reroll has recorded satisfies --changed-since", async () => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy(db(), workload("app", WHOLE));
    await nextSecond();
    const since = ["--changed-since", new Date().toISOString()];
    await nextSecond();
    await space.set("secret/db", { other: "y" });
    await space.rolled("app");
    await forget(space);
    expect((await space.cli(["wait", "secret/db:other", ...since])).code).toBe(0);
    expect((await space.cli(["wait", "secret/db:password", ...since, "--timeout", "0s"])).code).toBe(1);
  });

  test.for([
    [
      "is made anew",
      async (space) => {
        await space.delete("secret/db");
        await recorded(space, "held");
        await forget(space);
        await space.create(db("two"));
      },
    ],
    [
      "is changed and changed back",
      async (space) => {
        await space.annotate("app", { "reroll.dev/frozen": "true" });
        await space.set("secret/db", { password: "three" });
        await space.waits("app", "Frozen");
        await space.set("secret/db", { password: "two" });
        await atRest(space);
        await forget(space);
      },
    ],
  ])(
    "a value that %s does not satisfy --changed-since, although an earlier one was rolled",
    async ([, then]) => {
      const space = await cluster.space();
      await space.start("run", NO_SWEEPS);
      await space.deploy();
      await space.set("secret/db", { password: "two" });
      await space.rolled("app");
      await nextSecond();
      await nextSecond();
      const since = new Date().toISOString();
      await nextSecond();
      await then(space);
      await atRest(space);
      await recorded(space, "fresh");
      const waited = await space.cli([
        "wait",
        "secret/db:password",
        "--changed-since",
        since,
        "--timeout",
        "0s",
      ]);
      expect([waited.code, waited.stderr]).toEqual([1, expect.stringContaining("new value")]);
    },
  );

  const rollTo = async (space, password, id = "app") => {
    await space.set("secret/db", { password });
    await waitFor("the roll", () => space.passwords(id).join() === password);
    await atRest(space, id);
  };
  const frozenAt = async (space, password) => {
    const { resourceVersion } = (await space.set("secret/db", { password })).metadata;
    await waitFor(
      "reroll to see it",
      async () => (await space.record("app")).status.sourceVersions["secret/db"] === resourceVersion,
    );
  };

  test.for([
    [
      "a newer consumer has only seen it come back",
      async () => {},
      async (space) => {
        await rollTo(space, "two");
        await space.deploy(workload("newer"));
        await rollTo(space, "one", "newer");
      },
    ],
    [
      "it went and came back during a freeze",
      async (space) => {
        await space.annotate("app", { "reroll.dev/frozen": "true" });
        await frozenAt(space, "two");
      },
      async (space) => {
        for (const password of ["one", "two"]) await frozenAt(space, password);
        await space.annotate("app", { "reroll.dev/frozen": null });
        await space.rolled("app");
      },
    ],
  ])("the value of that time does not satisfy --changed-since where %s", async ([, before, after]) => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy();
    await before(space);
    await nextSecond();
    const since = ["--changed-since", new Date().toISOString(), "--timeout", "0s"];
    await nextSecond();
    await after(space);
    await atRest(space);
    await forget(space);
    const { code, stderr } = await space.cli(["wait", "secret/db", ...since]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("new value")]);
  });

  test("nor where only a CronJob reads it and it is made anew, or where it comes back while wait runs", async () => {
    const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
    const { template } = workload("app").spec;
    template.spec.restartPolicy = "Never";
    const spec = { schedule: "0 0 1 1 *", suspend: true, jobTemplate: { spec: { template } } };
    await space.create(db(), { apiVersion: "batch/v1", kind: "CronJob", metadata: { name: "app" }, spec });
    await nextSecond();
    const wait = ["wait", "secret/db", "--changed-since", new Date().toISOString(), "--timeout"];
    await nextSecond();
    await space.delete("secret/db");
    await forget(space);
    await space.create(db());
    expect((await space.cli([...wait, "0s"])).code).toBe(1);

    await space.set("secret/db", { password: "two" });
    await forget(space);
    const waiting = space.cli([...wait, "6s"], { env: proxy.env });
    await waitFor("the first look", () => proxy.requests.some(({ query }) => query.resourceVersionMatch));
    await space.set("secret/db", { password: "one" });
    expect((await waiting).code).toBe(1);
  });

  test("a change still rolls, and names no user", async () => {
    const space = await cluster.space();
    await space.start("serve");
    await space.run();
    await space.checked("app");
    await nextSecond();
    await space.set("secret/db", { password: "two" });
    await forget(space);
    await audited(space);
    expect((await space.event("app", "Rolled")).message).toContain('written by the field manager "tester"');
  });
});

test("--changed-since does not overlook a short-lived source that had the present value", async () => {
  const space = await cluster.space();
  await forget(space);
  await space.create(db("zero"));
  await otherWrites(space, 30);
  await space.delete("secret/db");
  await otherWrites(space, 10);
  await space.create(db());
  await nextSecond();
  const wait = ["wait", "secret/db", "--changed-since", new Date().toISOString(), "--timeout", "0s"];
  await nextSecond();
  await space.delete("secret/db");
  await otherWrites(space, 34);
  await space.create(db());
  expect(await space.cli(wait)).toMatchObject({ code: 1, stderr: expect.stringContaining("no new value") });
  await space.set("secret/db", { password: "two" });
  expect((await space.cli(wait)).code).toBe(0);
});
