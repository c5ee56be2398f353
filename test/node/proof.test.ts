import { describe } from "vitest";
import { secret } from "../support/manifests.ts";
import { nextSecond } from "../support/space.ts";
import { optedIn } from "../support/stages.ts";
import { app } from "./support/apps.ts";
import { until } from "./support/cluster.ts";
import { test } from "./support/test.ts";

const wait = (space, timeout) => space.cli(["wait", "secret/db", "--timeout", timeout]);

/** Starts a release whose pod cannot start. */
async function stuckRelease(space, options) {
  const container = { ...app("app", options).spec.template.spec.containers[0], command: ["missing"] };
  await space.patch("app", {
    spec: { minReadySeconds: 5, template: { spec: { containers: [container] } } },
  });
  await until("the new pod", async () => (await space.pods("app")).length === 2);
}

describe.concurrent("what real pods have", () => {
  test("wait holds out for a Job's pod and a bare pod that have the old password", async ({
    space,
    expect,
  }) => {
    await space.deploy(secret("db", { password: "one" }), app("app"));
    const spec = { ...app("other").spec.template.spec, restartPolicy: "Never" };
    const labels = { foreign: "true" };
    await space.create(
      { apiVersion: "v1", kind: "Pod", metadata: { name: "debug", labels }, spec },
      {
        apiVersion: "batch/v1",
        kind: "Job",
        metadata: { name: "report" },
        spec: { template: { metadata: { labels }, spec } },
      },
    );
    await until("both to print the old password", async () => {
      const logs = await Promise.all((await space.list("pods", "foreign")).map((pod) => space.log(pod)));
      return logs.filter((log) => log.includes("password=one")).length === 2;
    });

    await space.set("secret/db", { password: "two" });
    await space.prints("app", "two");
    await space.recorded("app");
    expect(await wait(space, "0s")).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/pod\/debug.*pod\/report-/s),
    });
    await space.kubectl(["delete", "pod/debug", "job/report", "--wait=false"]);
    expect((await wait(space, "1m")).code).toBe(0);
  });

  test("and for a pod that has a removed key, but not for one that waited for the Secret, or after a label", async ({
    space,
    expect,
  }) => {
    const mounted = {
      volumes: [{ name: "db", secret: { secretName: "db" } }],
    };
    await space.create(app("app", { ...mounted, annotations: {} }));
    await until("the pod to be on the node", async () => (await space.pods("app"))[0]?.status.startTime);
    await space.create(secret("db", { password: "one", spare: "old" }));
    await space.prints("app", "old", "spare");
    await space.kubectl(["label", "secret/db", "seen=yes"]);
    expect((await wait(space, "0s")).code).toBe(0);

    await space.set("secret/db", { spare: null });
    await space.kubectl(["label", "pods,secrets", "--all", "again=yes"]);
    expect([await space.printed("app", "spare"), (await wait(space, "0s")).code]).toEqual([["old"], 1]);
  });

  test("and for an ephemeral container that has read the Secret", async ({ space, expect }) => {
    await space.create(secret("db", { password: "one" }), app("app", { env: [], annotations: {} }));
    await space.rolledOut("app");
    const [{ metadata }] = await space.pods("app");
    const ephemeralContainers = [{ ...app("other").spec.template.spec.containers[0], name: "debug" }];
    const patch = JSON.stringify({ spec: { ephemeralContainers } });
    await space.kubectl(["patch", "pod", metadata.name, "--subresource=ephemeralcontainers", "-p", patch]);
    const isRunning = ([{ status }]) => status.ephemeralContainerStatuses?.[0].state.running;
    await until("it to run", async () => isRunning(await space.pods("app")));
    expect((await wait(space, "0s")).code).toBe(0);
    await space.set("secret/db", { password: "two" });
    expect(await wait(space, "0s")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(metadata.name),
    });
  });

  test("and for the serving pod of a stuck release that no longer names the Secret", async ({
    space,
    expect,
  }) => {
    await space.deploy(secret("db", { password: "one" }), app("app"));
    await stuckRelease(space, { env: [] });
    await space.set("secret/db", { password: "two" });
    await space.recorded("app", "possibly stale");
    expect([await space.printed("app"), (await wait(space, "0s")).code]).toEqual([
      expect.arrayContaining(["one"]),
      1,
    ]);
  });

  test("and for that of a workload that opts in during a stuck release", async ({ space, expect }) => {
    await space.run(secret("db", { password: "one" }), app("app", { annotations: {} }));
    await nextSecond();
    await space.set("secret/db", { password: "two" });
    await stuckRelease(space);
    await space.annotate("app", optedIn({}));
    await space.recorded("app", "possibly stale");
    expect(await space.printed("app")).toContain("one");
    expect((await wait(space, "0s")).code).toBe(1);
  });

  test("a container that starts on a withdrawn value in its mounted file is replaced", async ({
    space,
    expect,
  }) => {
    const volumes = [{ name: "db", secret: { secretName: "db" } }];
    await space.deploy(secret("db", { password: "one" }), app("app", { volumes }));
    await space.cli(["freeze", "deployment/app"]);
    const exec = (...command) => space.kubectl(["exec", "deployment/app", "--", ...command]);
    await nextSecond();
    await space.set("secret/db", { password: "wrong" });
    await until("the file to change", async () => {
      await space.kubectl(["annotate", "pods", "--all", "--overwrite", `touched=${Date.now()}`]);
      return (await exec("cat", "/db/password")) === "wrong";
    });
    await space.set("secret/db", { password: "one" });
    await space.recorded("app", "unproven");
    expect((await wait(space, "0s")).code).toBe(1);

    // The restart races with the refresh that it brings about, so the container may get either value.
    await exec("kill", "1").catch(() => {});
    await until(
      "the restart",
      async () => (await space.pods("app"))[0].status.containerStatuses[0].restartCount,
    );
    await space.cli(["unfreeze", "deployment/app"]);
    await until("the roll", async () => (await space.checked("app")) === 1);
    await space.prints("app", "one");
    expect((await wait(space, "1m")).code).toBe(0);
  });

  test("a password arrives that was rotated while the key was being replaced", async ({
    bareSpace: space,
    install,
    expect,
  }) => {
    const reroll = await install();
    await space.deploy(secret("db", { password: "one" }), app("app"));
    await reroll.whileDown(async () => {
      await reroll.home.delete("secret/reroll-key");
      await space.set("secret/db", { password: "two" });
    });
    await space.prints("app", "two");
    expect([await space.settled("app"), (await wait(space, "1m")).code]).toEqual([1, 0]);
  });

  test("a pod that got a wrong value while reroll was down is replaced", async ({
    bareSpace: space,
    install,
    expect,
  }) => {
    const reroll = await install();
    await space.deploy(secret("db", { password: "one" }), app("app"));
    await space.recorded("app");
    await reroll.whileDown(async () => {
      await nextSecond();
      await space.set("secret/db", { password: "wrong" });
      await space.kubectl(["delete", "pods", "-l", "app=app"]);
      await space.prints("app", "wrong");
      await nextSecond();
      await space.set("secret/db", { password: "one" });
      expect((await wait(space, "0s")).code).toBe(1);
    });
    await space.prints("app", "one");
    expect([await space.settled("app"), (await wait(space, "1m")).code]).toEqual([1, 0]);
  });

  test("a pod that got an optional source which came and went while reroll was down is not fresh", async ({
    bareSpace: space,
    install,
    expect,
  }) => {
    const reroll = await install();
    await space.deploy(app("app", { env: [], envFrom: [{ secretRef: { name: "db", optional: true } }] }));
    await space.recorded("app");
    await reroll.whileDown(async () => {
      await space.create(secret("db", { password: "passing" }));
      await space.kubectl(["delete", "pods", "-l", "app=app"]);
      await space.prints("app", "passing");
      await space.delete("secret/db");
    });
    await space.recorded("app", "possibly stale");
    expect(await space.printed("app")).toEqual(["passing"]);

    await space.kubectl(["delete", "pods", "-l", "app=app"]);
    await space.recorded("app");
  });
});
