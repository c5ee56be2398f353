import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { installCrd } from "../support/crds.ts";
import { configMap } from "../support/manifests.ts";
import { Cluster } from "../support/plane.ts";
import { borrowControlPlane } from "../support/shared-plane.ts";

/** Uses a borrowed control plane as a test file does, and gives it back. */
async function borrowed(work) {
  const cluster = new Cluster();
  try {
    await cluster.start({ plane: await borrowControlPlane() });
    await work(cluster);
  } finally {
    await cluster.stop();
  }
  return cluster.plane;
}

test("the next borrower gets the same control plane, with none of the last one's objects or files", async () => {
  let file = "";
  const first = await borrowed(async (cluster) => {
    const space = await cluster.space();
    await space.run();
    await space.create({
      ...configMap("kept", {}),
      metadata: { name: "kept", finalizers: ["example.com/never"] },
    });
    await (await cluster.account()).grant([{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }]);
    file = cluster.file("left behind");
  });
  const second = await borrowed(async (cluster) => {
    const kinds = "namespaces,deployments,replicasets,pods,secrets,configmaps,serviceaccounts,clusterroles";
    const names = await cluster.tool("kubectl", ["get", kinds, "-A", "-o", "name"]);
    expect(names).toContain("serviceaccount/default");
    expect(names).not.toMatch(/\/(case-|app\b|db\b|kept|account-|role-)/);
    expect(existsSync(file)).toBe(false);
    const space = await cluster.space();
    await space.run();
    expect(space.passwords("app")).toEqual(["one"]);
  });
  expect(second.server).toBe(first.server);
});

test("a control plane that got a CRD is not lent again", async () => {
  const plane = await borrowed((cluster) => installCrd(cluster, "example.com/v1", "Factory", "factories"));
  expect(existsSync(plane.folder)).toBe(false);
});
