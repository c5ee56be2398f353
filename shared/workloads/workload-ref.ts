import * as z from "zod";
import { unless } from "../kube/api-error.ts";
import { isObjectName } from "../kube/resources.ts";
import { ROLLOUT } from "../names.ts";
import { ARGO_ROLLOUT, BUILT_IN_KINDS } from "./kinds.ts";
import { valueAt, type Workload, type WorkloadRef, workloadId } from "./workload.ts";

const refSchema = z.object({
  apiVersion: z.string().default("apps/v1"),
  kind: z.enum(["Deployment", "ReplicaSet", "PodTemplate"]),
  name: z.string().refine(isObjectName),
});

/** The object that an Argo Rollout takes its template from. */
export function referenceOf({ kind, namespace, object }: Workload): WorkloadRef | undefined {
  const ref =
    kind === ARGO_ROLLOUT ? refSchema.safeParse(valueAt(object, ["spec", "workloadRef"])).data : undefined;
  const row = ref && BUILT_IN_KINDS.find(ref.apiVersion, ref.kind);
  return ref && row && { kind: row, namespace, name: ref.name };
}

function combine(target: Workload, rollout: Workload): Workload {
  const own =
    ARGO_ROLLOUT.progress.safeParse({
      ...Object(rollout.object),
      workloadGeneration: target.metadata.generation,
    }).data ?? rollout.progress;
  const observed = own.observedGeneration >= rollout.metadata.generation;
  return {
    ...target,
    via: rollout,
    selector: rollout.selector || target.selector,
    progress: { ...own, observedGeneration: observed ? target.metadata.generation : 0 },
  };
}

/**
 * Makes one workload of a Rollout with `workloadRef` and the object that it refers to, starting from either. The
 * baselines sit beside the template, so one write still does everything, and it rolls once whichever opts in. The
 * label `reroll.dev/rollout` leads back from there to the Rollout.
 */
export async function resolveReference(
  store: { get(ref: WorkloadRef): Promise<Workload | undefined> },
  workload: Workload,
): Promise<Workload> {
  if (workload.via) return workload;
  const ref = referenceOf(workload);
  const target = ref ? await unless([403], store.get(ref)) : workload;
  if (!target) return workload;
  const name = target.metadata.labels[ROLLOUT];
  // Of two Rollouts that share a template, the one that came first stays.
  if (name && !(ref && name === workload.name)) {
    const labelled = await unless(
      [403],
      store.get({ kind: ARGO_ROLLOUT, namespace: target.namespace, name }),
    );
    const back = labelled && referenceOf(labelled);
    if (labelled && back && workloadId(back) === workloadId(target)) return combine(target, labelled);
  }
  return ref ? combine(target, workload) : workload;
}
