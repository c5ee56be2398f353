import { join } from "node:path";
import { waitFor } from "../local/processes.ts";
import { TEST_DATA } from "./feeds.ts";

const REAL = {
  Rollout: "argo-rollout.yaml",
  Service: "knative-serving-service.yaml",
  SecretProviderClassPodStatus: "secretproviderclasspodstatus.yaml",
};

/** Installs a kind's real CRD where that is at hand, and otherwise one that takes any content. */
export async function installCrd(cluster, apiVersion, kind, plural, { status = true } = {}) {
  const [group, name] = apiVersion.split("/");
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const minimal = {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind, plural },
      versions: [{ name, served: true, storage: true, schema, subresources: status ? { status: {} } : {} }],
    },
  };
  const file =
    TEST_DATA && REAL[kind] ? join(TEST_DATA, "crds", REAL[kind]) : cluster.file(JSON.stringify(minimal));
  await cluster.tool("kubectl", ["apply", "--server-side", "-f", file]);
  await established(cluster);
}

/** Waits for every CRD. Some releases of `kubectl wait` fail on one that has no conditions yet. */
export function established(cluster) {
  return waitFor("the CRDs to be established", async () => {
    const { items } = await cluster.request("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
    return items.every(({ status }) =>
      status.conditions?.some((each) => each.type === "Established" && each.status === "True"),
    );
  });
}
