import { describe } from "vitest";
import { configKey, configMap, secret } from "../support/manifests.ts";
import { kubectlReplace } from "../support/rivals.ts";
import { nextSecond } from "../support/space.ts";
import { app } from "./support/apps.ts";
import { cluster, until } from "./support/cluster.ts";
import { test } from "./support/test.ts";

describe.concurrent("with records", () => {
  test("kubectl replace of a changed ConfigMap and its Deployment is one roll, which kubectl get shows", async ({
    space,
    expect,
  }) => {
    const objects = (mode) => [
      configMap("settings", { mode }),
      app("app", { env: [configKey("settings", "mode")] }),
    ];
    await space.deploy(...objects("one"));
    await space.recorded("app");

    await kubectlReplace(space, objects("two"));
    await space.prints("app", "two", "mode");
    expect(await space.settled("app")).toBe(1);
    const { reason, rolls } = await space.recorded("app");
    expect(rolls).toMatchObject([{ changes: [{ source: "configmap/settings", keys: "mode" }] }]);

    const table = (await cluster.tool("kubectl", ["get", "workloadrecords", "-A"]))
      .split("\n")
      .map((line) => line.split(/ {2,}/));
    const age = expect.stringMatching(/^\d+[sm]/);
    expect([table[0], table.find(([namespace]) => namespace === space.name)]).toEqual([
      ["NAMESPACE", "NAME", "WORKLOAD", "STATE", "REASON", "SINCE", "LAST ROLL"],
      [space.name, expect.any(String), "deployment/app", "fresh", reason, age, age],
    ]);
  });

  test.for([
    ["env", {}],
    ["a volume", { volumes: [{ name: "db", secret: { secretName: "db" } }] }],
  ])(
    "a pod that waited for its Secret, by %s, is not restarted when that returns changed",
    async ([, options], { space, expect }) => {
      await space.deploy(secret("db", { password: "one" }), app("app", options));
      await space.recorded("app");
      await space.delete("secret/db");
      await space.event("app", "Held");

      // A running pod's volume misses the Secret too.
      const [old] = await space.list("pods");
      await space.kubectl(["rollout", "restart", "deployment/app"]);
      await until("the kubelet to miss the Secret", async () =>
        (await space.list("events")).some(
          ({ involvedObject, message }) =>
            involvedObject.kind === "Pod" &&
            involvedObject.name !== old.metadata.name &&
            message.includes('secret "db" not found'),
        ),
      );
      await nextSecond();
      await space.create(secret("db", { password: "two" }));
      await space.prints("app", "two");
      expect(await space.settled("app")).toBe(1);
      expect(await space.status("app")).toMatchObject({ state: "fresh" });
    },
  );

  test.for(["view", "edit", "admin"])(
    "the role %s can read them, and patch them only if it can edit",
    async (role, { space, expect }) => {
      await space.kubectl(["create", "rolebinding", role, `--clusterrole=${role}`, "--user=somebody"]);
      const can = async (verb) => {
        const resourceAttributes = {
          verb,
          group: "reroll.dev",
          resource: "workloadrecords",
          namespace: space.name,
        };
        const review = { apiVersion: "authorization.k8s.io/v1", kind: "SubjectAccessReview", metadata: {} };
        return (await cluster.create({ ...review, spec: { user: "somebody", resourceAttributes } })).status
          .allowed;
      };
      for (const verb of ["get", "list", "watch"]) await until(`${role} to ${verb} records`, () => can(verb));
      if (role !== "view") await until(`${role} to patch records`, () => can("patch"));
      for (const verb of [
        "create",
        "update",
        "delete",
        "deletecollection",
        ...(role === "view" ? ["patch"] : []),
      ])
        expect(await can(verb), verb).toBe(false);
    },
  );
});
