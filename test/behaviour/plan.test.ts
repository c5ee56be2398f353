import { describe, test } from "vitest";
import { stringify } from "yaml";
import { keyChanges } from "../../shared/sources/key-changes.ts";
import { useCluster } from "../support/cluster.ts";
import { configKey, configMap, secret, secretKey, workload } from "../support/manifests.ts";

const cluster = useCluster();

const yaml = (...objects) => ({ input: objects.map((object) => stringify(object)).join("---\n") });
const plan = (space, ...objects) => space.json(["plan", "-f", "-"], yaml(...objects));
const outcomes = ({ workloads }) =>
  Object.fromEntries(workloads.map(({ workload, outcome }) => [workload.split("/")[1], outcome]));
const strings = (stringData, data) => ({ ...secret("src", {}), stringData, data });

describe.concurrent("plan", () => {
  test("says what would restart, break or go stale, prints no value, and is then borne out", async ({
    expect,
  }) => {
    const space = await cluster.space();
    await space.start("serve", ["--settle", "0s"]);
    await space.apply([
      secret("db", { password: "one", other: "x" }),
      configMap("src", { gone: "1", kept: "1" }),
    ]);
    const ids = await space.run(
      workload("restarts", { spec: { replicas: 3 } }),
      workload("spared", { env: [secretKey("db", "other")] }),
      workload("breaks", { env: [secretKey("db", "password"), configKey("src", "gone")] }),
      workload("optional", { env: [configKey("src", "gone", true)] }),
      workload("created", { envFrom: [{ configMapRef: { name: "new", optional: true } }] }),
      workload("untracked", { annotations: {} }),
    );
    await space.reroll.send("sweep", {});
    const manifests = [
      { ...secret("db", { other: "x" }), stringData: { password: "c4n4ry" } },
      configMap("src", { kept: "1" }),
      configMap("new", { a: "c4n4ry" }),
    ];

    const result = await plan(space, ...manifests);
    expect(outcomes(result)).toEqual({
      restarts: "restart",
      breaks: "break",
      optional: "restart",
      created: "restart",
      untracked: "stale",
    });
    expect(result.summary).toEqual({ restart: 3, pods: 5, break: 1 });
    const text = await space.cli(["plan", "--check", "-f", cluster.file(yaml(...manifests).input)]);
    expect(text).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(
        /configmap\/src +changed +-gone.*breaks +break +1 +configmap\/src:gone.*3 workloads with 5 pods would restart, and 1 would break/s,
      ),
    });
    expect(JSON.stringify([result, text])).not.toMatch(/c4n4ry|YzRuNHJ5/);

    await space.apply(manifests);
    for (const id of ids)
      expect(await space.checked(id), id).toBe(Number(outcomes(result)[space.ref(id).name] === "restart"));
  });

  test("a key that a release removes together with its reference breaks nothing", async ({ expect }) => {
    const space = await cluster.space();
    await space.apply([configMap("src", { a: "1", b: "1" })]);
    await space.run(workload("app", { env: [configKey("src", "a"), configKey("src", "b")] }));
    const source = configMap("src", { a: "1" });
    expect(outcomes(await plan(space, source))).toEqual({ app: "break" });
    expect(outcomes(await plan(space, source, workload("app", { env: [configKey("src", "a")] })))).toEqual({
      app: "restart",
    });
  });

  test("an ignored or immutable source restarts nothing, and a paused or held workload does not restart", async ({
    expect,
  }) => {
    const space = await cluster.space();
    const ignored = (values) => secret("ignored", values, { annotations: { "reroll.dev/ignore": "true" } });
    await space.run(
      ...[
        ignored({ a: "1" }),
        configMap("fixed", { a: "1" }, { immutable: true }),
        secret("db", { password: "one" }),
        secret("gone", { a: "1" }),
      ],
      workload("quiet", { env: [secretKey("ignored", "a")], envFrom: [{ configMapRef: { name: "fixed" } }] }),
      workload("paused"),
      workload("held", { env: [secretKey("db", "password"), secretKey("gone", "a")] }),
    );
    await space.patch("paused", { spec: { paused: true } });
    await space.delete("secret/gone");
    const result = await plan(
      space,
      secret("ignored", { a: "2" }),
      configMap("fixed", { a: "2" }),
      secret("db", { password: "two" }),
    );
    expect(result.sources.map(({ change }) => change)).toEqual(["changed", "refused", "changed"]);
    expect(outcomes(result)).toEqual({ paused: "stale", held: "held" });
  });

  const SERVER = ["--server-side", "--force-conflicts"];
  test.for([
    ["a key is dropped", [], configMap("src", { a: "1", b: "1" }), configMap("src", { a: "2", c: "1" })],
    [
      "a key is null",
      ["--validate=false"],
      configMap("src", { a: "1" }),
      configMap("src", { a: "1", theirs: null }),
    ],
    ["all data is dropped", [], configMap("src", { a: "1" }), configMap("src", undefined)],
    ["data is empty", [], configMap("src", { a: "1" }), configMap("src", {})],
    [
      "binaryData is dropped",
      [],
      configMap("src", { a: "1" }, { binaryData: { b: "/w==" } }),
      configMap("src", { a: "1" }),
    ],
    ["a stringData key is dropped", [], strings({ a: "1", b: "1" }), strings({ a: "2" })],
    [
      "stringData beats data",
      [],
      strings(undefined, { a: btoa("1"), b: btoa("1") }),
      strings({ a: "1" }, { a: btoa("2") }),
    ],
    ["it was never applied", null, configMap("src", { a: "1", b: "1" }), configMap("src", { a: "2" })],
    [
      "a key is dropped on the server",
      SERVER,
      configMap("src", { a: "1", b: "1" }),
      configMap("src", { a: "2" }),
    ],
    ["all data is dropped on the server", SERVER, configMap("src", { a: "1" }), configMap("src", undefined)],
    ["a stringData key is dropped on the server", SERVER, strings({ a: "1", b: "1" }), strings({ a: "2" })],
  ])("merges as kubectl apply does when %s", async ([, flags, first, second], { expect }) => {
    const [space, id] = [await cluster.space(), `${first.kind.toLowerCase()}/src`];
    await (flags ? space.apply([first], ...flags) : space.create(first));
    const content = ({ data, binaryData }) => ({ ...data, ...binaryData });
    const before = content(await space.set(id, { theirs: "1" }));
    const [planned] = (await plan(space, second)).sources;
    await space.apply([second], ...(flags ?? []));
    expect(planned).toMatchObject(keyChanges(before, content(await space.get(id))));
  });

  test("a key that Helm set and the chart drops counts as removed", async ({ expect }) => {
    const space = await cluster.space();
    await cluster.request(
      "POST",
      `/api/v1/namespaces/${space.name}/configmaps`,
      configMap("src", { a: "1", b: "1" }),
      { manager: "helm" },
    );
    await space.set("configmap/src", { theirs: "1" });
    expect((await plan(space, configMap("src", { a: "1" }))).sources).toMatchObject([{ removed: ["b"] }]);
  });
});
