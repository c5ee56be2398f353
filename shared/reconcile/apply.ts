import * as z from "zod";
import { unless } from "../kube/api-error.ts";
import { type ApiClient, type PatchOperation, pointer } from "../kube/client.ts";
import type { StringMap } from "../kube/metadata.ts";
import { JOBS, PODS } from "../kube/resources.ts";
import { isStateLabel } from "../state/ownership.ts";
import type { Logger } from "../log.ts";
import { isoSecond } from "../time.ts";
import { KNATIVE_SERVICE, type WorkloadKind } from "../workloads/kinds.ts";
import { pagesOf } from "../workloads/list.ts";
import { targetOf, valueAt, type Workload, type WorkloadRef, workloadSchema } from "../workloads/workload.ts";

/** All that reroll ever changes on a workload. */
export interface Change {
  /** The whole set of state labels. Those that are not in it are removed. */
  labels: StringMap;
  /** Pod-template annotations to set, which rolls the workload. */
  annotations?: StringMap;
  /** An Argo Rollout's `spec.restartAt` to set, which rolls it too. */
  restartAt?: number;
}

export interface WorkloadStore {
  get(ref: WorkloadRef): Promise<Workload | undefined>;
  /** The workloads of a kind, or those among them that carry `label`, a page at a time. */
  pages(kind: WorkloadKind, namespace: string | undefined, label?: string): AsyncGenerator<Workload[], void>;
  /** Rejects with a lost race if the workload is no longer as it was read. */
  write(workload: Workload, change: Change, notAfter?: number): Promise<void>;
  /** Asks the Eviction API, which honours disruption budgets, to remove this very pod. */
  evict(workload: Workload, pod: { name: string; uid: string }): Promise<void>;
  /** Sets `spec.restartAt` on the Rollout that runs this workload's template. */
  restart(workload: Workload, at: number): Promise<void>;
  /** Starts a Job from a CronJob, unless the one with this suffix exists. */
  startJob(workload: Workload, suffix: string): Promise<void>;
  /** Whether admission would alter the pod template on this write. Nothing is stored. */
  wouldAlterTemplate(workload: Workload, change: Change): Promise<boolean>;
}

/**
 * The one conditional write. It tests `generation` and the labels, and not `resourceVersion`, which
 * every status update moves: that test would starve during a rollout.
 */
function patchFor(workload: Workload, change: Change): PatchOperation[] {
  const { metadata } = workload;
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
  if (Object.keys(change.annotations ?? {}).length > 0)
    patch.push(...templatePatch(workload, change.annotations));
  if (change.restartAt && !workload.via) patch.push(restartAt(change.restartAt));
  return patch;
}

function templatePatch(
  { kind, name, metadata, template, object }: Workload,
  annotations: StringMap = {},
): PatchOperation[] {
  const path = [...kind.templatePath, "metadata"];
  const value = { ...template.metadata.annotations, ...annotations };
  if (object && !valueAt(object, path))
    return [{ op: "add", path: pointer(...path), value: { annotations: value } }];
  const patch: PatchOperation[] = [{ op: "add", path: pointer(...path, "annotations"), value }];
  if (kind === KNATIVE_SERVICE && template.metadata.name) {
    // Knative refuses a changed template under a revision's name that is taken. With none, it makes one up.
    const revision = `${name}-reroll-${metadata.generation + 1}`;
    const at = pointer(...path, "name");
    patch.push(revision.length <= 63 ? { op: "add", path: at, value: revision } : { op: "remove", path: at });
  }
  return patch;
}

function restartAt(time: number): PatchOperation {
  return { op: "add", path: "/spec/restartAt", value: isoSecond(time) };
}

/** As `kubectl create job --from` makes it, so that the CronJob's history limits apply. */
function jobFrom({ kind, name, metadata, object }: Workload, suffix: string): object {
  const template = Object(valueAt(object, ["spec", "jobTemplate"]));
  return {
    metadata: {
      name: `${name}-${suffix}`,
      labels: template.metadata?.labels,
      annotations: { ...template.metadata?.annotations, "cronjob.kubernetes.io/instantiate": "manual" },
      ownerReferences: [
        { apiVersion: kind.apiVersion, kind: kind.kind, name, uid: metadata.uid, controller: true },
      ],
    },
    spec: template.spec,
  };
}

export function createWorkloadStore(api: ApiClient, log: Logger): WorkloadStore {
  return {
    get: (ref) => api.get(targetOf(ref), workloadSchema(ref.kind)),
    async *pages(kind, namespace, label) {
      for await (const page of pagesOf(api, log, { kind, namespace, label }, workloadSchema(kind)))
        yield page.items;
    },
    async write(workload, change, notAfter) {
      await api.patch(targetOf(workload), patchFor(workload, change), z.unknown(), {
        metadataOnly: true,
        notAfter,
      });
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
    async restart({ via }, at) {
      if (via)
        await api.patch(
          targetOf(via),
          [{ op: "test", path: "/metadata/generation", value: via.metadata.generation }, restartAt(at)],
          z.unknown(),
        );
    },
    async startJob(workload, suffix) {
      await unless(
        [409],
        api.create({ resource: JOBS, namespace: workload.namespace }, jobFrom(workload, suffix), z.unknown()),
      );
    },
    async wouldAlterTemplate(workload, change) {
      const patched = await api.patch(
        targetOf(workload),
        patchFor(workload, change),
        workloadSchema(workload.kind),
        { query: { dryRun: "All" } },
      );
      return patched.template.fingerprint !== workload.template.fingerprint;
    },
  };
}
