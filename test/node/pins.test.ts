import { describe } from "vitest";
import { limited } from "../support/fleet.ts";
import { configKey, configMap, secret, secretKey } from "../support/manifests.ts";
import { copies } from "../support/pins.ts";
import { db, optedIn } from "../support/stages.ts";
import { app } from "./support/apps.ts";
import { cluster, target, until } from "./support/cluster.ts";
import { test } from "./support/test.ts";

const KINDS = ["Deployment", "StatefulSet", "DaemonSet"];

describe.concurrent("pins", () => {
  test.for(KINDS)(
    "a %s keeps its values while a roll waits, and rollout undo brings them back",
    async (kind, { space, expect }) => {
      const id = `${kind.toLowerCase()}/app`;
      const sources = {
        env: [secretKey("db", "password")],
        volumes: [{ name: "settings", configMap: { name: "settings" } }],
      };
      const manifest = app("app", { kind, pin: "all", ...sources });
      // A workload with no pins shows when the kubelet would have refreshed a file.
      await space.deploy(
        db(),
        configMap("settings", { mode: "old" }),
        manifest,
        app("live", { annotations: optedIn({ frozen: "true" }), ...sources }),
      );
      await space.cli(["freeze", id]);
      await space.set("secret/db", { password: "two" });
      await space.set("configmap/settings", { mode: "new" });
      await space.event(id, "Frozen");

      const file = (of) => space.kubectl(["exec", of, "--", "cat", "/settings/mode"]);
      await until("the live file to change", async () => {
        await space.kubectl(["annotate", "pods", "--all", "--overwrite", `touched=${Date.now()}`]);
        return (await file("deployment/live")) === "new";
      });
      expect(await file(id)).toBe("old");

      const [before] = await space.containers(id);
      await space.kubectl(["exec", id, "--", "kill", "1"]).catch(() => {});
      await until(
        "the container to restart",
        async () => (await space.pods(id))[0].status.containerStatuses[0].restartCount > 0,
      );
      await space.prints(id, "one");
      await space.kubectl(["delete", "pods", "-l", "app=app"]);
      if (kind !== "DaemonSet") await space.patch(id, { spec: { replicas: 2 } });
      await space.prints(id, "one");
      await space.prints(id, "old", "mode");
      expect(await space.containers(id)).not.toContain(before);

      await space.cli(["unfreeze", id]);
      await space.prints(id, "two");
      await space.prints(id, "new", "mode");
      expect(await space.settled(id)).toBe(1);
      expect(JSON.stringify((await space.get(id)).spec)).not.toContain("-pin-");

      await space.kubectl(["rollout", "undo", id]);
      await space.event(id, "Reverted");
      await space.prints(id, "one");
      expect([await space.checked(id), await space.status(id)]).toMatchObject([
        1,
        { state: "reverted", unpinned: 0 },
      ]);
    },
  );

  test.for([
    ["Deployment", { onBad: "sleep 2; exit 1" }],
    ["DaemonSet", { onBad: "sleep 2; exit 1" }],
    ["StatefulSet", { onBad: "exit 1", probe: true }],
  ])(
    "a %s that fails is rolled back, and is healthy again with no person",
    async ([kind, options], { space, expect }) => {
      const id = `${kind.toLowerCase()}/app`;
      const annotations = optedIn({ "on-failure": "rollback", soak: "1h" });
      await space.deploy(limited("1"), app("app", { kind, pin: "all", annotations, ...options }));
      const { template } = (await space.get(id)).spec;
      await space.set("secret/db", { password: "bad" });
      await space.event(id, "RolledBack");
      await space.prints(id, "one");
      expect([await space.checked(id), (await space.get(id)).spec.template]).toEqual([1, template]);
      expect(await space.status(id)).toMatchObject({
        state: "failed",
        detail: expect.stringMatching(/exit with code 1.*rolled back/),
      });
      await space.set("secret/db", { password: "fixed" });
      await space.prints(id, "fixed");
    },
  );

  test("a password arrives that came together with a bad ConfigMap, once that is mended after the rollback", async ({
    space,
    expect,
  }) => {
    const manifest = app("app", {
      pin: "configmaps",
      annotations: optedIn({ "on-failure": "rollback", settle: "3s" }),
      // It is `password` that the app exits on.
      env: [configKey("settings", "password"), secretKey("db", "token")],
      onBad: "exit 1",
      probe: true,
    });
    await space.deploy(secret("db", { token: "one" }), configMap("settings", { password: "good" }), manifest);
    await Promise.all([
      space.set("secret/db", { token: "two" }),
      space.set("configmap/settings", { password: "bad" }),
    ]);
    await space.event("app", "RolledBack");
    await space.prints("app", "one", "token");
    expect((await space.cli(["wait", "secret/db", "--timeout", "0s"])).code).toBe(1);
    await space.set("configmap/settings", { password: "good" });
    await space.prints("app", "two", "token");
  });

  test("a recreated immutable Secret arrives, and the release before comes back with its values", async ({
    space,
    expect,
  }) => {
    await space.deploy({ ...db(), immutable: true }, app("app", { pin: "all", spec: { replicas: 2 } }));
    await space.delete("secret/db");
    await space.create(db("two"));
    await space.prints("app", "two");
    expect([await space.settled("app"), (await space.status("app")).state]).toEqual([1, "fresh"]);

    const [last, next] = target.appImages;
    await space.cli(["freeze", "deploy/app"]);
    await space.set("secret/db", { password: "three" });
    await space.setImage("app", next);
    await space.prints("app", "three");
    await space.cli(["unfreeze", "deploy/app"]);
    expect(await space.settled("app")).toBe(2);
    await space.setImage("app", last);
    await space.recorded("app", "reverted");
    await space.prints("app", "two");
  });

  test("a label pins what is running, reroll undo takes the first change back, and a release keeps that", async ({
    space,
    expect,
  }) => {
    await space.deploy(db("one", { "reroll.dev/pin": "true" }), app("app"));
    const before = await space.containers("app");
    await space.kubectl(["label", "namespace", space.name, "reroll.dev/pin=all"]);
    await until(
      "the pin",
      async () => (await copies(space)).length === 1 && (await space.stored("app")).passed,
    );
    expect(await space.containers("app")).toEqual(before);
    await space.set("secret/db", { password: "two" });
    await space.prints("app", "two");
    expect((await space.cli(["undo", "secret/db"])).stdout).toContain("goes back");
    await space.prints("app", "one");
    await space.setImage("app", target.appImages[1]);
    await space.prints("app", "one");
    expect((await space.cli(["undo", "secret/db", "--restore", "--yes"])).code).toBe(0);
    await space.recorded("app");

    const account = `system:serviceaccount:${space.reroll.home.name}:${space.reroll.release}`;
    await expect(space.kubectl(["delete", "secret/db", "--as", account])).rejects.toThrow(/only pins/);
  });
});

test("turning pins off and uninstalling break no running pod", async ({
  bareSpace: space,
  install,
  expect,
}) => {
  const reroll = await install({ pin: { enabled: true, replicas: 1, failurePolicy: "Fail" } });
  await space.deploy(db("one", { "reroll.dev/pin": "true" }), app("app", { pin: "all" }));
  const before = await space.containers("app");
  expect(await copies(space)).toHaveLength(1);
  await reroll.upgrade({ pin: { enabled: false } });
  await space.patch("app", { spec: { replicas: 2 } });
  await space.prints("app", "one");
  expect(await space.status("app")).toMatchObject({ state: "fresh", unpinned: 1 });
  await cluster.tool("helm", ["uninstall", reroll.release, "-n", reroll.home.name]);
  expect((await space.cli(["uninstall"])).stderr).toContain("It leaves 1 pin, of which 1 hold");
  expect([await space.containers("app"), await copies(space)]).toEqual([
    expect.arrayContaining(before),
    [expect.anything()],
  ]);
});
