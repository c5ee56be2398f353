import { describe } from "vitest";
import { secret } from "../support/manifests.ts";
import { app } from "./support/apps.ts";
import { until } from "./support/cluster.ts";
import { test } from "./support/test.ts";

describe.concurrent("the chart's pod", () => {
  test("runs Node 24 as its own ServiceAccount and user, on a read-only file system", async ({
    space,
    expect,
  }) => {
    const { home, id } = space.reroll;
    const script = `
      const token = fs.readFileSync("/var/run/secrets/kubernetes.io/serviceaccount/token", "utf8");
      const { sub } = JSON.parse(Buffer.from(token.split(".")[1], "base64url"));
      fs.writeFile("/tmp/file", "", (error) => console.log(JSON.stringify([process.version, process.getuid(), sub, error?.code])));`;
    expect(JSON.parse(await home.kubectl(["exec", id, "--", "node", "-e", script]))).toEqual([
      expect.stringMatching(/^v24\./),
      65532,
      `system:serviceaccount:${home.name}:${home.ref(id).name}`,
      "EROFS",
    ]);
  });

  test("runs as a user that the platform assigns, and catches up on a change that was made while it was gone", async ({
    bareSpace: space,
    install,
    expect,
  }) => {
    const reroll = await install({ podSecurityContext: { runAsUser: 1000650000, runAsGroup: 0 } });
    expect(await reroll.home.kubectl(["exec", reroll.id, "--", "node", "-p", "process.getuid()"])).toBe(
      "1000650000\n",
    );
    await space.deploy(secret("db", { password: "one" }), app("app"));
    await reroll.home.patch(reroll.id, { spec: { replicas: 0 } });
    await reroll.home.rolledOut(reroll.id);

    await space.set("secret/db", { password: "two" });
    expect([await reroll.pods(), await space.printed("app")]).toEqual([[], ["one"]]);
    expect(await space.status("app")).toMatchObject({ state: "pending" });

    await reroll.home.patch(reroll.id, { spec: { replicas: 1 } });
    await space.prints("app", "two");
    await reroll.home.rolledOut(reroll.id);
    expect(await space.settled("app")).toBe(1);
  });

  test("with two replicas rolls once, and goes on when one is deleted", async ({
    bareSpace: space,
    install,
    expect,
  }) => {
    const reroll = await install({ replicas: 2 });
    await space.deploy(secret("db", { password: "one" }), app("app", { spec: { replicas: 2 } }));

    await space.set("secret/db", { password: "two" });
    await space.prints("app", "two");
    const pods = await reroll.pods();
    expect(pods).toHaveLength(2);
    for (const pod of pods) {
      await until("each replica to handle the change", async () =>
        (await reroll.home.log(pod)).includes('"trigger":{"type":"dev.reroll.source.changed"'),
      );
    }
    expect(await space.settled("app")).toBe(1);
    const rolls = (await reroll.decisions(space.name)).filter(({ decision }) => decision.action === "roll");
    expect(rolls.filter(({ write }) => write.result === "written")).toHaveLength(1);

    await reroll.home.kubectl(["delete", "pod", pods[0].metadata.name, "--wait=false"]);
    await space.set("secret/db", { password: "three" });
    await space.prints("app", "three");
    await reroll.home.rolledOut(reroll.id);
    expect(await space.settled("app")).toBe(2);
  });
});
