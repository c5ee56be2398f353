import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { configKey, configMap, ON, secret, secretKey, workload } from "../support/manifests.ts";

const cluster = useCluster({ command: ["run", "--settle", "0s"] });

const items = [{ key: "used", path: "dir/file" }];
const volume = (source) => ({ volumes: [{ name: "v", ...source }] });
const projected = (source) => volume({ projected: { sources: [{ downwardAPI: { items: [] } }, source] } });
const init = (extra) => ({
  initContainers: [{ name: "init", image: "init", env: [secretKey("src", "used")], ...extra }],
});
const annotated = (annotations, options = { env: [] }) => ({
  ...options,
  annotations: { ...ON, ...annotations },
});
const allOfSecret = { envFrom: [{ secretRef: { name: "src" } }] };

async function deployWithSources(options) {
  const space = await cluster.space();
  const values = { used: "1", spare: "1" };
  await space.deploy(secret("src", values), configMap("src", values), workload("app", options));
  return space;
}

describe.concurrent("some keys", () => {
  test.for([
    ["env from a ConfigMap", "configmap", { env: [configKey("src", "used")] }],
    ["a ConfigMap volume with items", "configmap", volume({ configMap: { name: "src", items } })],
    ["a Secret volume with items", "secret", volume({ secret: { secretName: "src", items } })],
    ["a projected Secret with items", "secret", projected({ secret: { name: "src", items } })],
    [
      "a subPath mount",
      "configmap",
      {
        ...volume({ configMap: { name: "src" } }),
        volumeMounts: [{ name: "v", mountPath: "/f", subPath: "used" }],
      },
    ],
    ["an init container", "secret", init()],
    ["a sidecar", "secret", init({ restartPolicy: "Always" })],
    ["depends-on with a key", "configmap", annotated({ "reroll.dev/depends-on": "configmap/src:used" })],
    [
      "envFrom with a key excluded",
      "secret",
      annotated({ "reroll.dev/exclude": "secret/src:spare" }, allOfSecret),
    ],
  ])("%s", async ([, kind, options], { expect }) => {
    const space = await deployWithSources(options);
    await space.set(`${kind}/src`, { spare: "2" });
    await space.set(`${kind === "secret" ? "configmap" : "secret"}/src`, { used: "2" });
    expect(await space.checked("app")).toBe(0);
    await space.set(`${kind}/src`, { used: "2" });
    expect(await space.rolled("app")).toBe(1);
  });
});

describe.concurrent("every key", () => {
  test.for([
    ["envFrom a Secret", "secret", allOfSecret],
    ["envFrom a ConfigMap", "configmap", { envFrom: [{ prefix: "APP_", configMapRef: { name: "src" } }] }],
    ["a ConfigMap volume", "configmap", volume({ configMap: { name: "src" } })],
    ["a Secret volume", "secret", volume({ secret: { secretName: "src" } })],
    ["a projected ConfigMap", "configmap", projected({ configMap: { name: "src" } })],
    ["depends-on", "secret", annotated({ "reroll.dev/depends-on": "secret/src" })],
    ["a key reference beside envFrom", "secret", { ...allOfSecret, env: [secretKey("src", "used")] }],
  ])("%s", async ([, kind, options], { expect }) => {
    const space = await deployWithSources(options);
    await space.set(`${kind}/src`, { ["__proto__"]: "new" });
    expect(await space.rolled("app")).toBe(1);
  });
});

describe.concurrent("dependencies", () => {
  test("several references to one source add up under one label", async ({ expect }) => {
    const space = await deployWithSources({
      env: [configKey("src", "spare")],
      ...volume({ configMap: { name: "src", items } }),
    });
    expect(await space.index("app")).toEqual(["configmap.reroll.dev/src"]);
    await space.set("configmap/src", { third: "1" });
    expect(await space.checked("app")).toBe(0);
    await space.set("configmap/src", { used: "2" });
    expect(await space.rolled("app")).toBe(1);
    await space.set("configmap/src", { spare: "2" });
    expect(await space.rolled("app", 2)).toBe(2);
  });

  test("binaryData reaches a volume, byte for byte, and not the environment", async ({ expect }) => {
    const space = await cluster.space();
    await space.deploy(
      configMap("src", { text: "1" }, { binaryData: { blob: btoa("\xff") } }),
      workload("files", volume({ configMap: { name: "src" } })),
      workload("variables", { envFrom: [{ configMapRef: { name: "src" } }] }),
    );
    await space.patch("configmap/src", { binaryData: { blob: btoa("\xfe") } });
    expect(await space.rolled("files")).toBe(1);
    expect(space.pods("files")[0].config["v/blob"]).toBe("\xfe");
    expect(await space.checked("variables")).toBe(0);
  });

  test("names of 253 characters that differ only at the end stay apart", async ({ expect }) => {
    const space = await cluster.space();
    const [a, b] = ["a", "b"].map((end) => `${"long.name-".repeat(25)}xx${end}`);
    const long = "w".repeat(253);
    await space.deploy(
      secret(a, { key: "1" }),
      secret(b, { key: "1" }),
      workload(long, { env: [secretKey(a, "key")] }),
      workload("other", { env: [secretKey(b, "key")] }),
    );
    await space.set(`secret/${a}`, { key: "2" });
    expect(await space.rolled(long)).toBe(1);
    expect((await space.event(long, "Rolled")).message).toContain(a);
    expect(await space.checked("other")).toBe(0);
  });

  test("an excluded source rolls nothing, yet holds a roll while pods could not start without it", async ({
    expect,
  }) => {
    const env = [secretKey("src", "used"), configKey("src", "spare")];
    const space = await deployWithSources(annotated({ "reroll.dev/exclude": "secret/src" }, { env }));
    expect(await space.index("app")).toEqual(["configmap.reroll.dev/src"]);
    await space.set("secret/src", { used: "2" });
    expect(await space.checked("app")).toBe(0);

    await space.delete("secret/src");
    await space.set("configmap/src", { spare: "2" });
    expect((await space.event("app", "Held")).message).toContain("secret/src");
    expect(await space.checked("app")).toBe(0);
    await space.create(secret("src", { used: "3" }));
    await space.reroll.send("sweep", { namespace: space.name, pending: true });
    expect(await space.rolled("app")).toBe(1);
  });

  test("an ignored source is indexed, and counts again once the annotation goes", async ({ expect }) => {
    const space = await cluster.space();
    await space.deploy(
      secret("db", { password: "one" }, { annotations: { "reroll.dev/ignore": "true" } }),
      workload("app"),
    );
    expect([await space.index("app"), await space.baselines("app")]).toEqual([["secret.reroll.dev/db"], {}]);
    await space.set("secret/db", { password: "two" });
    expect(await space.checked("app")).toBe(0);

    await space.setImage("app", "app:2");
    await space.rolledOut("app");
    await space.patch("secret/db", { metadata: { annotations: null } }, { manager: "annotator" });
    await waitFor("a baseline", async () => (await space.baselines("app"))["secret/db"]);
    await space.set("secret/db", { password: "three" });
    expect(await space.rolled("app", 2)).toBe(2);
  });

  test("a source that is no longer consumed loses its label", async ({ expect }) => {
    const space = await deployWithSources(
      annotated({ "reroll.dev/depends-on": "secret/src, configmap/src" }),
    );
    await space.undisturbed("app");
    await space.annotate("app", { "reroll.dev/depends-on": "secret/src" });
    await space.logged({ reason: "Reindexed" });
    expect(await space.index("app")).toEqual(["secret.reroll.dev/src"]);
    expect(await space.checked("app")).toBe(0);
  });

  test("each mistyped annotation gets one Warning that says how to write it, and the rest works", async ({
    expect,
  }) => {
    const space = await deployWithSources(
      annotated({ "reroll.dev/depends-on": "src, secret/src", "reroll.dev/exlude": "secret/src" }),
    );
    await space.annotate("secret/src", { "reroll.dev/ignore": "yes" });
    await space.set("secret/src", { used: "2" });
    expect(await space.rolled("app")).toBe(1);
    const warnings = await space.events("app", "InvalidAnnotation");
    expect(warnings.map(({ type, message }) => `${type} ${message}`).sort()).toEqual([
      expect.stringMatching(/^Warning reroll.dev\/depends-on: "src" is skipped. Write secret\/NAME/),
      expect.stringMatching(/^Warning reroll.dev\/exlude .* Write reroll.dev\/exclude\.$/),
      expect.stringMatching(/^Warning reroll.dev\/ignore on secret\/src .* Write "true" or "false"/),
    ]);
  });
});
