import { beforeAll, describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { allHave, NO_SWEEPS } from "../support/fleet.ts";
import { configMap, secret, workload } from "../support/manifests.ts";
import { copies, startPin } from "../support/pins.ts";
import { RULES, VIEW } from "../support/rules.ts";
import { db, optedIn, recorded, replacePod } from "../support/stages.ts";

const cluster = useCluster({ command: ["run", ...NO_SWEEPS] });

const [ASKS, ALLOWS] = [{ pins: "asks" }, { pins: "allows" }];
const says = (word) => ({ "reroll.dev/pin": word });
const copied = async (space) =>
  (await copies(space)).map(({ metadata }) => metadata.name.replace(/-pin-.*/, ""));

beforeAll(async () => {
  await startPin(await cluster.space(ASKS), ASKS, { failurePolicy: "Fail", args: ["--require-pins"] });
  await startPin(await cluster.space(ALLOWS), ALLOWS, { args: ["--pin-secrets"] });
});

/** Refuses the namespace's pods that read a variable from `secret/admin`. */
async function refuseAdmin(space) {
  const [apiVersion, metadata] = ["admissionregistration.k8s.io/v1", { name: space.name }];
  const matchConstraints = {
    resourceRules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"] }],
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": space.name } },
  };
  const expression = "object.spec.containers.all(c, c.envFrom.all(e, e.secretRef.name != 'admin'))";
  const spec = { matchConstraints, validations: [{ expression, message: "not the admin's" }] };
  await cluster.create({ apiVersion, kind: "ValidatingAdmissionPolicy", metadata, spec });
  await cluster.create({
    apiVersion,
    kind: "ValidatingAdmissionPolicyBinding",
    metadata,
    spec: { policyName: space.name, validationActions: ["Deny"] },
  });
  const pod = { metadata: { name: "probe" }, spec: workload("app", ADMIN).spec.template.spec };
  await waitFor("the policy to be in force", () =>
    cluster.request("POST", `/api/v1/namespaces/${space.name}/pods?dryRun=All`, pod).then(
      () => false,
      (error) => error.code === 422,
    ),
  );
}

const ADMIN = { envFrom: [{ secretRef: { name: "admin" } }] };

describe.concurrent("with pin: all", () => {
  test("a pod does not get past a policy that keeps a Secret from it", async ({ expect }) => {
    const space = await cluster.space(ASKS);
    await refuseAdmin(space);
    await space.create(secret("admin", { password: "root" }), workload("app", { pin: "all", ...ADMIN }));
    const refusal = async () =>
      (await space.get("app")).status.conditions?.find(({ type }) => type === "ReplicaFailure");
    await waitFor("the first pod", async () => space.pods("app").length > 0 || (await refusal()));
    expect([space.pods("app"), await copied(space)]).toEqual([[], []]);
    expect((await refusal()).message).toContain("not the admin's");
  });

  test("wait goes by the record for a user who may read the Secret, but not its pin", async ({ expect }) => {
    const [space, user] = [await cluster.space(ALLOWS), await cluster.account()];
    await user.grant([...VIEW, { ...RULES[0], resourceNames: ["db"] }], space.name);
    await space.deploy(db(), workload("app", { pin: "all" }));
    await space.set("secret/db", { password: "two" });
    await space.rolled("app");
    expect((await space.cli(["wait", "secret/db", "--timeout", "20s"], user)).code).toBe(0);
  });

  test.for([
    ["says nothing", ASKS, {}, []],
    ['has the annotation "true"', ASKS, { annotations: says("true") }, ["db"]],
    ['has the label "true"', ASKS, { labels: says("true") }, ["db"]],
    ['has both "true" and "false"', ASKS, { annotations: says("true"), labels: says("false") }, []],
    ["says nothing, under --pin-secrets", ALLOWS, {}, ["db"]],
    ['says "false", under --pin-secrets', ALLOWS, { annotations: says("false") }, []],
    ['says "no", under --pin-secrets', ALLOWS, { annotations: says("no") }, []],
  ])(
    "a Secret that %s is copied only with consent, and is followed",
    async ([, labels, metadata, expected], { expect }) => {
      const space = await cluster.space(labels);
      await space.deploy(secret("db", { password: "one" }, metadata), workload("app", { pin: "all" }));
      expect(await copied(space)).toEqual(expected);
      await space.set("secret/db", { password: "two" });
      expect([await space.rolled("app"), space.passwords("app")]).toEqual([1, ["two"]]);
      expect((await recorded(space)).status.detail).toBeUndefined();
    },
  );

  test("a Secret that has not been asked gets a Warning that says how to answer", async ({ expect }) => {
    const space = await cluster.space(ASKS);
    await space.deploy(db(), workload("app", { pin: "all" }));
    expect(await space.event("app", "InvalidAnnotation")).toMatchObject({
      type: "Warning",
      message: expect.stringMatching(/secret\/db is not pinned.*reroll.dev\/pin: "true"/),
    });
  });

  test('a ConfigMap that says "false" stays live beside a pinned one, and can be reloaded', async ({
    expect,
  }) => {
    const space = await cluster.space(ASKS);
    const volumes = ["live", "fixed"].map((name) => ({ name, configMap: { name } }));
    await space.deploy(
      configMap("live", { a: "1" }, { metadata: { name: "live", annotations: says("false") } }),
      configMap("fixed", { a: "1" }),
      workload("app", { pin: "all", volumes, annotations: optedIn({ reload: "watch" }) }),
    );
    expect(await copied(space)).toEqual(["fixed"]);
    await space.set("configmap/live", { a: "2" });
    expect((await space.event("app", "Rolled")).message).toContain("Reloading");
    await waitFor("the new file", () => space.pods("app")[0].files["/live/a"] === "2");
    expect([await space.changes("app"), await space.events("app", "InvalidAnnotation")]).toEqual([0, []]);
  });

  test("a live Secret's roll that brings back a rolled-back ConfigMap is rolled back too", async ({
    expect,
  }) => {
    const space = await cluster.space(ASKS);
    const envFrom = [{ configMapRef: { name: "settings" } }, { secretRef: { name: "db" } }];
    const annotations = optedIn({ "on-failure": "rollback", soak: "1h" });
    await space.deploy(
      db(),
      configMap("settings", { mode: "one" }),
      workload("app", { pin: "all", envFrom, annotations }),
    );
    cluster.kubelet.crashes.set(space.name, (pod) => pod.config.mode === "bad");
    const rolledBack = (count) =>
      waitFor(`${count} rollbacks`, async () => (await space.events("app", "RolledBack")).length === count);
    await space.annotate("app", { "reroll.dev/frozen": "true" });
    await space.set("secret/db", { password: "two" });
    await space.set("configmap/settings", { mode: "bad" });
    await space.annotate("app", { "reroll.dev/frozen": null });
    await rolledBack(1);
    await space.rolledOut("app");
    await space.set("secret/db", { password: "three" });
    await rolledBack(2);
    await space.rolledOut("app");
    expect([await space.checked("app"), space.pods("app")[0].config.mode]).toEqual([4, "one"]);
  });

  test("a pin that exists goes on working without consent, and the next revision is live", async ({
    expect,
  }) => {
    const space = await cluster.space(ASKS);
    const options = { pin: "all", annotations: optedIn({ frozen: "true" }) };
    await space.deploy(db("one", says("true")), workload("app", options));
    await space.annotate("secret/db", says(null));
    await space.set("secret/db", { password: "two" });
    await replacePod(space);
    expect([await space.checked("app"), space.passwords("app")]).toEqual([0, ["one"]]);
    await space.annotate("app", { "reroll.dev/frozen": null });
    await allHave(space, ["app"], "two");
    expect([await space.rolled("app"), await copied(space)]).toEqual([1, ["db"]]);
  });
});
