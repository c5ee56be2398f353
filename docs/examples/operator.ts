import type { V1Deployment, V1Service } from "@kubernetes/client-node";
import { type Applied, applyOwned, deleteOwned, type KubernetesObject, type ObjectClient } from "kube-reroll";

/** An operator's own custom resource. */
export interface Website extends KubernetesObject {
  spec: { image: string; exposed: boolean };
  status?: Record<string, Applied | undefined>;
}

/** One pass of its loop. Store what it returns as the Website's status, and the next pass writes nothing. */
export async function reconcile(client: ObjectClient, site: Website): Promise<Website["status"]> {
  const name = site.metadata?.name ?? "";
  const labels = { app: name };
  const deployment: V1Deployment = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name, annotations: { "reroll.dev/enabled": "true" } },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: "web", image: site.spec.image }] } },
    },
  };
  const service: V1Service = {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name },
    spec: { selector: labels, ports: [{ port: 80 }] },
  };

  const apply = async (part: string, object: KubernetesObject): Promise<Applied | undefined> =>
    (await applyOwned(client, site, object, { fieldManager: "website-operator", last: site.status?.[part] }))
      .applied;

  const status = { deployment: await apply("deployment", deployment) };
  if (site.spec.exposed) return { ...status, service: await apply("service", service) };
  await deleteOwned(client, site, service);
  return status;
}
