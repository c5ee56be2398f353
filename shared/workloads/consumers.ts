import type { ApiClient } from "../kube/client.ts";
import { metadataOnly, type StringMap } from "../kube/metadata.ts";
import { WORKLOAD_KINDS } from "./kinds.ts";
import type { WorkloadRef } from "./workload.ts";

export interface Consumer extends WorkloadRef {
  uid: string;
  labels: StringMap;
}

/** The workloads of every kind that carry an index label, without their specs. */
export async function listConsumers(api: ApiClient, namespace: string, label: string): Promise<Consumer[]> {
  const options = { query: { labelSelector: label, limit: 500 }, metadataOnly: true };
  const lists = WORKLOAD_KINDS.map((kind) =>
    api.list(
      { resource: kind, namespace },
      metadataOnly.transform(({ name, uid, labels }) => ({ kind, namespace, name, uid, labels })),
      options,
    ),
  );
  return (await Promise.all(lists)).flat();
}
