import { describe, test } from "vitest";
import { HOUR } from "../../shared/time.ts";
import { StandInKubelet } from "../local/kubelet.ts";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { Bench, SCENARIOS } from "../support/kubelet-scenarios.ts";
import { secret, workload } from "../support/manifests.ts";

const cluster = useCluster();

function standIn(namespace) {
  const { kubelet } = cluster;
  const has = (password) => (pod) => pod.config.password === password;
  kubelet.crashes.set(namespace, has("crash"));
  kubelet.failsProbe.set(namespace, has("unready"));
  kubelet.lingers.set(namespace, has("linger"));
  const pod = (name) =>
    waitFor(`the pod ${name}`, () => kubelet.running(namespace).find((each) => each.name === name));
  return {
    container: { image: "app:1" },
    readinessProbe: { tcpSocket: { port: 8080 } },
    request: (...args) => cluster.request(...args),
    variable: async (name, variable) => (await pod(name)).config[variable],
    file: async (name, path) => (await pod(name)).files[path],
    exit: (name, code) => pod(name).then(() => kubelet.exit(namespace, name, code)),
  };
}

describe.concurrent("the stand-in kubelet", () => {
  test.for(SCENARIOS)("%s", async ([, scenario], { expect }) => {
    const { name } = await cluster.space();
    await scenario(new Bench(name, standIn(name)), expect);
  });

  test("refreshes files by itself, once the lag that a test sets has passed", async ({ expect }) => {
    const space = await cluster.space();
    const volumes = [{ name: "v", secret: { secretName: "db" } }];
    await space.run(secret("db", { password: "one" }), workload("app", { volumes }));
    await space.set("secret/db", { password: "two" });
    await space.run(workload("later", { volumes }));
    const [pod] = space.pods("app");
    expect(pod.files).toEqual({ "/v/password": "one" });
    cluster.kubelet.timings.set(space.name, { refresh: 100 });
    await waitFor("the new file", () => pod.files["/v/password"] === "two", 20_000);
    expect(pod.config).toEqual({ "v/password": "one" });
  });

  // On a real node this is a race, so it has no row in the table.
  test("hands an immutable source's copy to a DaemonSet's next pod, if it is slow to clean up", async ({
    expect,
  }) => {
    const { name } = await cluster.space();
    const bench = new Bench(name, standIn(name));
    cluster.kubelet.timings.set(name, { cleanUp: HOUR });
    await bench.create({ ...secret("db", { password: "old" }), immutable: true });
    await bench.deploy("DaemonSet");
    const first = await bench.onlyPod();
    await bench.replace(secret("db", { password: "new" }));
    await bench.delete(`pods/${first.name}`);
    const next = await waitFor("the next pod", () =>
      cluster.kubelet.running(name).find((pod) => pod.name !== first.name),
    );
    expect(next.config).toEqual({ password: "old" });
  });

  test("shares the Node with another, and leaves alone the namespaces that it does not serve", async ({
    expect,
    onTestFinished,
  }) => {
    const [theirs, ours] = [await cluster.space(), await cluster.space()];
    for (const { name } of [theirs, ours]) cluster.kubelet.unschedulable.add(name);
    const second = new StandInKubelet(cluster.plane.api, (namespace) => namespace === ours.name);
    onTestFinished(() => second.stop());
    await second.start();
    for (const space of [theirs, ours]) {
      await space.create(workload("app", { env: [] }));
      await space.podObjects(1);
    }
    await waitFor("its pod", () => second.running(ours.name).length === 1);
    expect((await theirs.podObjects(1))[0].spec.nodeName).toBeUndefined();
  });
});
