import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { allHave, crashOnBad, fleet, halted } from "../support/fleet.ts";
import { idle, secret, secretKey, workload } from "../support/manifests.ts";
import { nextSecond } from "../support/space.ts";
import { optedIn } from "../support/stages.ts";

const cluster = useCluster();
const SOAK = ["--soak", "1h"];
const allAwait = async (space, names) => {
  for (const name of names) await space.waits(name, "AwaitingWave");
};

describe.concurrent("with no setting", () => {
  test("a bad value breaks one of eight, and the fix goes to that one, then to two, then to all", async ({
    expect,
  }) => {
    const names = [..."abcdefgh"];
    const { space, flights } = await fleet(cluster, "", names, {}, 2, ["--soak", "2s"]);
    crashOnBad(space);
    await space.set("secret/db", { password: "bad" });
    expect(await space.change({ state: "halted" })).toMatchObject({
      keys: "password",
      manager: "tester",
      total: 8,
      failed: 1,
      haltedBy: "deployment/a",
    });
    expect(await space.kubectl(["get", "sourcerecords"])).toMatch(
      /secret-db +secret\/db +halted +0\/8 +password/,
    );
    await expect.poll(() => flights.order).toEqual(["a"]);

    await space.set("secret/db", { password: "fixed" });
    await space.change({ state: "rolling" });
    await space.kubectl(["wait", "--for=condition=Ready", "sourcerecord/secret-db", "--timeout=60s"]);
    expect(names.flatMap(space.passwords)).toEqual(names.map(() => "fixed"));
    const [first, second, ...rest] = await Promise.all(names.map((name) => space.rolledAt(name)));
    expect(Math.min(second - first, Math.min(...rest) - second)).toBeGreaterThan(2000);
    await expect.poll(() => flights.order).toHaveLength(9);
    expect(await space.queue()).toMatchObject({ progress: "8/8", halts: [], history: [{ state: "halted" }] });
  });

  test("a workload that reroll first meets after a change waits for the first wave, and is halted", async ({
    expect,
  }) => {
    const { space, flights } = await fleet(cluster, "", ["a"], {}, 1, ["--soak", "2s"]);
    crashOnBad(space);
    await space.reroll.stop();
    await nextSecond();
    await space.run(workload("late"));
    await nextSecond();
    await space.set("secret/db", { password: "bad" });
    await space.start("run", ["--soak", "2s"]);
    await space.change({ state: "halted" });
    await space.waits("late", "Halted");
    expect([flights.order, space.passwords("late")]).toEqual([["a"], ["one"]]);

    await space.set("secret/db", { password: "fixed" });
    await allHave(space, ["a", "late"], "fixed");
  });

  test("the first wave has the safest running consumer of each changed key, and waits for no other", async ({
    expect,
  }) => {
    const { space, flights } = await fleet(cluster, "", ["safe"], {}, 1, SOAK);
    await space.deploy(
      workload("no-probe"),
      workload("recreates", { probe: true, spec: { strategy: { type: "Recreate" } } }),
      workload("frozen", { probe: true, annotations: optedIn({ frozen: "true" }) }),
      workload("paused", { probe: true }),
      idle("none", { probe: true }),
      workload("other", { env: [secretKey("db", "other")] }),
    );
    await space.patch("paused", { spec: { paused: true } });
    await space.set("secret/db", { password: "two", other: "y" });
    await waitFor("the first wave", () => flights.order.length >= 3);
    await allAwait(space, ["no-probe", "recreates", "paused"]);
    await expect.poll(() => flights.order.toSorted()).toEqual(["none", "other", "safe"]);

    await space.annotate("safe", { "reroll.dev/soak": "0s" });
    await allHave(space, ["no-probe", "recreates"], "two");
    await space.marked("paused", "rolling");
    expect(await space.checked("frozen")).toBe(0);
  });

  test("a workload with two changed sources restarts once, whichever order the changes have", async ({
    expect,
  }) => {
    const both = [secretKey("db", "password"), secretKey("cache", "size")];
    const { space } = await fleet(cluster, "", []);
    await space.annotateNamespace({ "reroll.dev/settle": "1s" });
    await space.deploy(
      secret("cache", { size: "1" }),
      ...[..."abc"].map((name) => workload(name, { env: both })),
      workload("d", { env: both.slice(1) }),
    );
    await Promise.all([
      space.set("secret/db", { password: "two" }),
      space.set("secret/cache", { size: "2" }),
    ]);
    for (const name of "abcd") expect(await space.rolled(name)).toBe(1);
  });

  test("the first wave goes to another consumer when its own is deleted", async ({ expect }) => {
    const { space, flights } = await fleet(cluster, "", [..."abc"], {}, 1, SOAK);
    await space.set("secret/db", { password: "two" });
    await space.marked("a", "in-flight");
    await space.delete("a");
    await space.marked("b", "in-flight");
    await allAwait(space, ["c"]);
    await expect.poll(() => flights.order).toEqual(["a", "b"]);
  });

  test("a value that is taken back leaves those alone that never got it", async ({ expect }) => {
    const { space, flights, broken } = await halted(cluster);
    await space.set("secret/db", { password: "one" });
    await space.change({ state: "done", total: 1 });
    expect(new Set(flights.order)).toEqual(new Set([broken]));
  });
});

describe.concurrent("reroll.dev/waves and reroll.dev/wave", () => {
  test("count on a namespace, where a source and a workload are nearer", async ({ expect }) => {
    const { space, flights } = await fleet(cluster, "", [..."abcd"], {}, 1, [
      "--waves",
      "100%",
      "--soak",
      "0s",
    ]);
    await space.annotate("a", { "reroll.dev/wave": "last" });
    await space.annotate("d", { "reroll.dev/wave": "first" });
    for (const name of "ad") await space.checked(name);
    // This starts a sweep, which must not read the workloads before their settings and the source after its change.
    await space.annotateNamespace({ "reroll.dev/waves": "1", "reroll.dev/soak": "1h" });
    await space.set("secret/db", { password: "two" });
    await space.marked("d", "in-flight");
    await allAwait(space, "abc");
    await space.annotate("d", { "reroll.dev/soak": "0s" });
    await space.change({ rolling: 2, wave: 2, waves: 2 });
    await expect.poll(() => flights.order.toSorted()).toEqual(["b", "c", "d"]);
    await space.annotate("secret/db", { "reroll.dev/waves": "100%" });
    await allHave(space, ["a"], "two");
  });

  test("reroll promote skips the remaining waves, of that change only", async ({ expect }) => {
    const { space, flights } = await fleet(cluster, "", [..."abc"], {}, 1, SOAK);
    expect((await space.cli(["promote", "secret/db"])).stderr).toContain(
      "No change of secret/db is under way",
    );
    await space.set("secret/db", { password: "two" });
    await space.change({ rolling: 1, queued: 2 });
    expect((await space.cli(["promote", "secret/db"])).stdout).toContain("goes on to 2 workloads");
    await allHave(space, [..."abc"], "two");
    await space.change({ rolling: 3 });
    await space.set("secret/db", { password: "three" });
    await space.change({ rolling: 1, queued: 2, promoted: undefined });
    await expect.poll(() => flights.order).toHaveLength(4);
  });
});
