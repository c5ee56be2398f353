import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { refuseUpdates } from "../support/admission.ts";
import { useCluster } from "../support/cluster.ts";
import { auditedChange } from "../support/feeds.ts";
import { toLines } from "../support/journal.ts";
import { secret, workload } from "../support/manifests.ts";
import { cli, jsonLines } from "../support/reroll.ts";
import { apiProxy, gate, recordingSink } from "../support/servers.ts";

const cluster = useCluster();

async function rotated(args, expect) {
  const space = await cluster.space();
  await space.start("run", ["--settle", "0s", ...args]);
  await space.deploy();
  await space.set("secret/db", { password: "two" });
  expect(await space.rolled("app")).toBe(1);
  return space;
}

describe.concurrent("the journal", () => {
  test("has each evaluation, with no value in it, and replays to the same decisions", async ({
    expect,
    onTestFinished,
  }) => {
    const [space, sink, path] = [
      await cluster.space(),
      await recordingSink(onTestFinished),
      cluster.file('{"cut short'),
    ];
    const reroll = await space.start("serve", ["--journal", path, "--decision-sink", sink.url], {
      REROLL_AUTH_TOKEN: "t",
    });
    reroll.headers = { authorization: "Bearer t" };
    const env = [{ name: "LITERAL", value: "c4n4ry" }];
    await space.run(
      secret("db", { password: "c4n4ry-1", user: "me" }),
      workload("app", { env, envFrom: [{ secretRef: { name: "db" } }] }),
    );
    await space.checked("app");
    await space.undisturbed("app");
    await space.set("secret/db", { password: "c4n4ry-2", user: null, host: "h" });
    await reroll.send("source.changed", space.ref("secret/db"), { "ce-id": "42", "ce-authid": "rotator" });
    await reroll.logged({ message: "Rolled" });
    await reroll.stop();

    const text = readFileSync(path, "utf8");
    expect(text).not.toMatch(/c4n4ry|YzRuNHJ5/);
    const events = jsonLines(text.replace('{"cut short\n', ""));
    expect(events.filter(({ data }) => data.write.result !== "lost-race")).toHaveLength(
      reroll.find({ reason: /./ }).length,
    );
    expect(events.find(({ data }) => data.decision.reason === "Settling")).toMatchObject({
      specversion: "1.0",
      type: "dev.reroll.decision",
      subject: `${space.name}/deployment/app`,
      data: {
        version: 2,
        trigger: {
          type: "dev.reroll.source.changed",
          data: space.ref("secret/db"),
          actor: "rotator",
          origin: { id: "42" },
        },
        snapshot: {
          dependencies: [
            { source: "secret/db", keys: { password: expect.stringMatching(/^[0-9a-f]{16}$/) } },
          ],
        },
        decision: { action: "wait" },
        write: { result: "written" },
      },
    });
    expect(sink.events.map(({ data }) => data)).toEqual(
      events.map((each) => ({ ...each, signature: expect.any(String) })),
    );
    expect(sink.events[0].headers.authorization).toBeUndefined();
    expect(await cli(["replay", path])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/roll +secret\/db changed \[password, \+host, -user\]/),
    });
  });

  test("on standard output replays from among the log's lines", async ({ expect }) => {
    const { reroll } = await rotated(["--journal", "-"], expect);
    await reroll.stop();
    expect(await cli(["replay", "-"], { input: reroll.output })).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/ 1 roll, 0 decided otherwise today\./),
    });
  });

  test("has the writes that lost a race or were refused", async ({ expect, onTestFinished }) => {
    const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
    const reroll = await space.start("serve", ["--journal", "-", "--settle", "0s"], proxy.env);
    await space.run();
    await space.checked("app");
    await space.undisturbed("app");
    proxy.before = async ({ method }) => {
      if (method !== "PATCH") return;
      proxy.before = () => {};
      await space.patch("app", { spec: { minReadySeconds: 1 } });
      await refuseUpdates(space, "app");
    };
    await space.set("secret/db", { password: "two" });
    await space.checked("app");
    await reroll.stop();
    const results = reroll.find({ type: "dev.reroll.decision" }).map(({ data }) => data.write);
    const from = results.findIndex(({ result }) => result === "failed") - 1;
    expect(results.slice(from, from + 3)).toEqual([
      { result: "lost-race" },
      { result: "failed", error: "The API server answered 422." },
      { result: "written" },
    ]);
  });

  test.skipIf(!existsSync("/dev/full"))(
    "on a full disk blocks no roll, and is reported",
    async ({ expect }) => {
      const { reroll } = await rotated(["--journal", "/dev/full"], expect);
      await reroll.logged({ level: "warn", error: /the disk is full/ });
      expect(await reroll.metric('journal_writes_total{outcome="failed"}')).toBeGreaterThan(0);
      expect(await reroll.stop()).toBe(0);
      await reroll.logged({ message: "Records are left unwritten" });
    },
  );

  test("catches up when its file can be written again", async ({ expect }) => {
    const path = join(cluster.plane.folder, "later", "journal");
    const { reroll } = await rotated(["--journal", path], expect);
    mkdirSync(join(path, ".."));
    await reroll.stop();
    expect((await cli(["replay", path])).stdout).toMatch(/first sight.*\n.* roll /);
  });

  test.for(["hangs", "fails"])(
    "with a sink that %s blocks no roll, and is reported",
    async (how, { expect, onTestFinished }) => {
      const sink = await recordingSink(onTestFinished);
      sink.answer = () => (how === "hangs" ? gate().opened : 503);
      const { reroll } = await rotated(["--decision-sink", sink.url], expect);
      expect(await reroll.stop()).toBe(0);
      await reroll.logged(
        how === "hangs"
          ? { message: "Records are left unwritten" }
          : { error: /decision sink .* answered 503/ },
      );
    },
  );
});

describe.concurrent("raw events", () => {
  test("the bridge records them, --live evaluates them without a write, and --to has them handled", async ({
    expect,
  }) => {
    const [space, path] = [await cluster.space(), cluster.file("")];
    await space.start("serve");
    await space.run();
    await space.checked("app");
    await space.reroll.stop();
    const bridge = await space.start("bridge", ["--record", path]);
    const written = await auditedChange(space, "two");
    await waitFor("the event", () => readFileSync(path, "utf8").includes("source.changed"));
    await bridge.stop();
    expect((await cli(["replay", path])).stdout).toMatch(
      /dev.reroll.sweep\n.*secret\/db +dev.reroll.source.changed\n/s,
    );

    const { resourceVersion } = (await space.get("app")).metadata;
    expect((await space.cli(["replay", path, "--live", "--source", "secret/db"])).stdout).toMatch(
      /deployment\/app +roll +secret\/db changed \[password\] \(dry-run\)/,
    );
    const audit = await space.cli(["replay", "-", "--live", "--workload", "app"], {
      input: toLines([written]),
    });
    expect(audit.stdout).toMatch(/roll .* by ci-bot/);
    expect((await space.get("app")).metadata.resourceVersion).toBe(resourceVersion);

    const server = await space.start("serve");
    expect((await cli(["replay", path, "--to", server.url])).code).toBe(0);
    expect(await waitFor("the roll", () => space.changes("app"))).toBe(1);
  });
});
