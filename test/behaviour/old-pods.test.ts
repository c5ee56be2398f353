import { describe, test } from "vitest";
import { HOUR } from "../../shared/time.ts";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { secret, workload } from "../support/manifests.ts";

const cluster = useCluster();

const KINDS = ["Deployment", "StatefulSet", "DaemonSet"];
const ARGS = ["--settle", "0s"];
const ids = KINDS.map((kind) => `${kind.toLowerCase()}/${kind.toLowerCase()}`);
const objects = [
  secret("db", { password: "one", other: "x" }),
  ...KINDS.map((kind) => workload(kind.toLowerCase(), { kind })),
];

/** One workload of each kind, which reroll has tracked for two hours. */
async function aged() {
  const space = await cluster.space();
  await space.start("run", ARGS);
  await space.deploy(...objects);
  await space.age("2h");
  return space;
}

describe.concurrent("space.age", () => {
  test("leaves no time of the last two hours, also after the kubelet's next report", async ({ expect }) => {
    const space = await cluster.space();
    await space.run(...objects);
    const names = ids.map((id) => space.pods(id)[0].name);
    const times = async () => {
      const kinds = "pods,secrets,deployments,statefulsets,daemonsets,replicasets,controllerrevisions,events";
      const json = await space.kubectl(["get", kinds, "-o", "json", "--show-managed-fields"]);
      return json.match(/\d{4}-\d\d-\d\dT[\d:.]+Z/g).map(Date.parse);
    };
    await space.age("2h");
    const all = await times();
    expect(Math.max(...all)).toBeLessThanOrEqual(Date.now() - 2 * HOUR);
    expect(Math.min(...all)).toBeGreaterThan(Date.now() - 3 * HOUR);
    expect(ids.map((id) => space.pods(id)[0].name)).toEqual(names);

    const status = async () =>
      (await space.podObjects(3)).find(({ metadata }) => metadata.name === names[0]).status;
    const before = await status();
    await cluster.kubelet.exit(space.name, names[0], 1);
    const after = await waitFor("the restart", async () => {
      const now = await status();
      return now.containerStatuses[0].restartCount === 1 && now;
    });
    const [{ state, lastState }] = after.containerStatuses;
    expect(after.startTime).toBe(before.startTime);
    expect(lastState.terminated.startedAt).toBe(before.containerStatuses[0].state.running.startedAt);
    expect(Date.parse(state.running.startedAt)).toBeGreaterThan(Date.now() - HOUR);
  });

  test("lets mounted files catch up", async ({ expect }) => {
    const space = await cluster.space();
    await space.run(objects[0], workload("app", { volumes: [{ name: "v", secret: { secretName: "db" } }] }));
    await space.set("secret/db", { password: "two" });
    await space.age("2h");
    expect(space.pods("app")).toMatchObject([
      { files: { "/v/password": "two" }, config: { "v/password": "one" } },
    ]);
  });
});

describe.concurrent("pods that are two hours old", () => {
  test("an unused key restarts nothing, and a rotation rolls once", async ({ expect }) => {
    const space = await aged();
    await space.set("secret/db", { other: "y" });
    for (const id of ids) expect(await space.checked(id)).toBe(0);
    await space.set("secret/db", { password: "two" });
    for (const id of ids) expect([await space.rolled(id), space.passwords(id)]).toEqual([1, ["two"]]);
  });

  test("a change while reroll is down rolls once, however long ago", async ({ expect }) => {
    const space = await aged();
    await space.reroll.stop("SIGKILL");
    await space.set("secret/db", { password: "two" });
    await space.age("2h");
    await space.start("run", ARGS);
    for (const id of ids) expect([await space.rolled(id), space.passwords(id)]).toEqual([1, ["two"]]);
  });

  test("one container that has restarted with the new value does not excuse the other pods", async ({
    expect,
  }) => {
    const space = await cluster.space();
    await space.start("serve", ARGS);
    await space.run(objects[0], workload("app", { spec: { replicas: 2 } }));
    await space.checked("app");
    await space.age("2h");
    await space.set("secret/db", { password: "two" });
    await cluster.kubelet.exit(space.name, space.pods("app")[0].name, 1);
    expect(space.passwords("app")).toEqual(["two", "one"]);
    expect(await space.checked("app")).toBe(1);
    await waitFor("the new pods", () => space.passwords("app").join() === "two,two");
  });

  test("an install restarts nothing, and reports them if their source is newer", async ({ expect }) => {
    const space = await cluster.space();
    await space.run(...objects);
    await space.age("2h");
    await space.set("secret/db", { password: "two" });
    await space.start("run", ARGS);
    for (const id of ids) {
      expect((await space.event(id, "PossiblyStale")).message).toContain("secret/db");
      expect(await space.checked(id)).toBe(0);
    }
  });
});
