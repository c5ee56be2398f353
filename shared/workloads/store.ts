import { z } from "zod";
import { unless } from "../kube/api-error.ts";
import type { ApiClient, PatchOperation } from "../kube/client.ts";
import type { StringMap } from "../kube/metadata.ts";
import { PODS } from "../kube/resources.ts";
import { isStateLabel } from "../labels/ownership.ts";
import type { WorkloadKind } from "./kinds.ts";
import { targetOf, type Workload, type WorkloadRef, workloadSchema } from "./workload.ts";

/** All that reroll ever changes on a workload. */
export interface Change {
  /** The whole set of state labels. Those that are not in it are removed. */
  labels: StringMap;
  /** Pod-template annotations to set, which rolls the workload. */
  annotations?: StringMap;
}

export interface WorkloadStore {
  get(ref: WorkloadRef): Promise<Workload | undefined>;
  /** The workloads of a kind, or those among them that carry `label`, a page at a time. */
  pages(kind: WorkloadKind, namespace: string | undefined, label?: string): AsyncGenerator<Workload[], void>;
  /** Rejects with a lost race if the workload is no longer as it was read. */
  write(workload: Workload, change: Change): Promise<void>;
  /** Asks the Eviction API, which honours disruption budgets, to remove this very pod. */
  evict(workload: Workload, pod: { name: string; uid: string }): Promise<void>;
  /** Whether admission would alter the pod template on this write. Nothing is stored. */
  wouldAlterTemplate(workload: Workload, change: Change): Promise<boolean>;
}

/**
 * The one conditional write. It tests `generation` and the labels, and not `resourceVersion`, which
 * every status update moves: that test would starve during a rollout.
 */
function patchFor({ metadata, template }: Workload, change: Change): PatchOperation[] {
  const others = Object.fromEntries(Object.entries(metadata.labels).filter(([key]) => !isStateLabel(key)));
  const patch: PatchOperation[] = [
    { op: "test", path: "/metadata/uid", value: metadata.uid },
    { op: "test", path: "/metadata/generation", value: metadata.generation },
    {
      op: "test",
      path: "/metadata/labels",
      value: Object.keys(metadata.labels).length ? metadata.labels : null,
    },
    { op: "add", path: "/metadata/labels", value: { ...others, ...change.labels } },
  ];
  if (Object.keys(change.annotations ?? {}).length > 0) {
    const value = { ...template.metadata.annotations, ...change.annotations };
    patch.push({ op: "add", path: "/spec/template/metadata/annotations", value });
  }
  return patch;
}

export function createWorkloadStore(api: ApiClient): WorkloadStore {
  const patch = (workload: Workload, change: Change, dryRun?: "All"): Promise<Workload> =>
    api.patch(targetOf(workload), patchFor(workload, change), workloadSchema(workload.kind), {
      query: { dryRun },
    });
  return {
    get: (ref) => api.get(targetOf(ref), workloadSchema(ref.kind)),
    async *pages(kind, namespace, labelSelector) {
      const pages = api.pages({ resource: kind, namespace }, workloadSchema(kind), {
        query: { labelSelector },
      });
      for await (const page of pages) yield page.items;
    },
    async write(workload, change) {
      await patch(workload, change);
    },
    async evict({ namespace }, { name, uid }) {
      const eviction = {
        apiVersion: "policy/v1",
        kind: "Eviction",
        metadata: { name },
        deleteOptions: { preconditions: { uid } },
      };
      const target = { resource: PODS, namespace, name, subresource: "eviction" };
      // Another instance was first if the pod is gone, or is already its own replacement.
      await unless([404, 409], api.create(target, eviction, z.unknown(), { once: true }));
    },
    async wouldAlterTemplate(workload, change) {
      return (await patch(workload, change, "All")).template.fingerprint !== workload.template.fingerprint;
    },
  };
}
