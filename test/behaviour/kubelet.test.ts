import { describe, test } from "vitest";
import { waitFor } from "../../infra/local/processes.ts";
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
});
