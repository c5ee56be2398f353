import { describe } from "vitest";
import { db, optedIn } from "../support/stages.ts";
import { app } from "./support/apps.ts";
import { until } from "./support/cluster.ts";
import { test } from "./support/test.ts";

const waits = (space, id, reason) =>
  until(`${id} to wait as ${reason}`, async () => (await space.stored(id)).change?.gate?.reason === reason);

describe.concurrent("a bad value", () => {
  test("that makes an app exit 4 s after its start stops at one of ten Deployments with no setting but the opt-in, and the fix reaches all", async ({
    space,
    expect,
  }) => {
    const names = [..."abcdefghij"];
    const options = { onBad: "sleep 4; exit 1" };
    await space.deploy(db(), ...names.map((name) => app(name, options)));
    await space.annotateNamespace({ "reroll.dev/soak": "30s" });
    await space.set("secret/db", { password: "bad" });
    const { workloads } = await until("a failure", async () => {
      const report = await space.json(["status"]);
      return report.workloads.filter(({ reason }) => reason === "Halted").length === 9 && report;
    });
    const failed = workloads.find(({ state }) => state === "failed");
    expect(failed.detail).toContain("1 of 1 new pods exit with code 1");
    expect((await space.event(failed.workload, "Failed")).type).toBe("Warning");
    for (const name of names.filter((each) => `deployment/${each}` !== failed.workload)) {
      await waits(space, name, "Halted");
      expect([await space.checked(name), await space.printed(name)]).toEqual([0, ["one"]]);
    }

    await space.set("secret/db", { password: "fixed" });
    await space.prints(failed.workload, "fixed");
    await space.annotateNamespace({ "reroll.dev/soak": "1s" });
    for (const name of names) await space.prints(name, "fixed");
    for (const name of names) await space.recorded(name);
  });

  test("that makes an app exit only once does not fail its roll", async ({ space, expect }) => {
    const onBad = "[ -f /dev/shm/once ] || { touch /dev/shm/once; sleep 2; exit 1; }";
    await space.deploy(db(), app("app", { annotations: optedIn({ soak: "15s" }), onBad }));
    await space.set("secret/db", { password: "bad" });
    await space.prints("app", "bad");
    await space.recorded("app");
    const [{ status }] = await space.pods("app");
    expect([status.containerStatuses[0].restartCount, await space.events("app", "Failed")]).toEqual([1, []]);
  });

  const id = "statefulset/app";
  async function fixUnready(space) {
    const options = {
      kind: "StatefulSet",
      annotations: optedIn({}),
      probe: true,
      onBad: "sleep 2147483 & wait",
    };
    await space.deploy(db(), app("app", { ...options, spec: { replicas: 2 } }));
    await space.set("secret/db", { password: "bad" });
    await until("the broken pod", async () => (await space.printed(id)).includes("bad"));
    await space.annotate(id, { "reroll.dev/progress-deadline": "1s" });
    await space.event(id, "Failed");
    await space.annotate(id, { "reroll.dev/progress-deadline": null });
    await space.set("secret/db", { password: "fixed" });
  }

  test("leaves a workload failed after rollout undo, since its pod gets it all the same", async ({
    space,
    expect,
  }) => {
    const options = { onBad: "exit 1", probe: true, spec: { strategy: { type: "Recreate" } } };
    await space.deploy(db(), app("app", options));
    await space.set("secret/db", { password: "bad" });
    await space.recorded("app", "failed");
    await space.kubectl(["rollout", "undo", "deployment/app"]);
    await until("reroll to see that the undo has not helped", async () =>
      (await space.status("app")).detail.includes("has not helped"),
    );
    await until("the pod to print", async () => (await space.printed("app")).join() === "bad");
    await space.checked("app");
    expect((await space.record("app")).status.state).toBe("failed");
  });

  test("leaves a StatefulSet's pod unready, which the default chart removes for the fix", async ({
    bareSpace: space,
    install,
    expect,
  }) => {
    await install();
    await fixUnready(space);
    await space.prints(id, "fixed");
    expect((await space.recorded(id)).rolls).toMatchObject([{ outcome: "Completed" }, { outcome: "Failed" }]);
  });
});
