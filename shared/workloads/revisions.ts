import * as z from "zod";
import type { ApiClient } from "../kube/client.ts";
import { controllerOf, type Metadata, metadataSchema } from "../kube/metadata.ts";
import { REPLICA_SETS, type Resource } from "../kube/resources.ts";
import { ARGO_ROLLOUT, ARGO_TEMPLATE_HASH, type WorkloadKind } from "./kinds.ts";
import { type Template, templateSchema, type Workload } from "./workload.ts";

/** A ReplicaSet or a ControllerRevision: one of a workload's present and past pod templates. */
export interface Revision {
  metadata: Metadata;
  template: Template | undefined;
  /** As `kubectl rollout history` has it. One that comes back gets the highest. */
  number: number;
}

const withTemplate = z.object({ template: templateSchema.optional() }).optional();

/** A ReplicaSet has its template in `spec`, a ControllerRevision in `data.spec`. */
export const revisionSchema: z.ZodType<Revision> = z
  .object({
    metadata: metadataSchema,
    revision: z.number().optional(),
    spec: withTemplate,
    data: z.object({ spec: withTemplate }).optional().catch(undefined),
  })
  .transform(({ metadata, revision, spec, data }) => {
    const { annotations } = metadata;
    const stated =
      annotations["deployment.kubernetes.io/revision"] ?? annotations["rollout.argoproj.io/revision"];
    return { metadata, template: (spec ?? data?.spec)?.template, number: revision ?? (Number(stated) || 0) };
  });

/** Where a kind keeps its revisions, if it has any that reroll knows. */
export function revisionsResource(kind: WorkloadKind): Resource | undefined {
  return kind === ARGO_ROLLOUT ? REPLICA_SETS : kind.revisions?.resource;
}

/** Latest first. */
export async function readRevisions(api: ApiClient, workload: Workload): Promise<Revision[]> {
  const { kind, metadata, namespace } = workload.via ?? workload;
  const resource = revisionsResource(kind);
  const query = { labelSelector: workload.selector, limit: 500 };
  const listed = resource ? await api.list({ resource, namespace }, revisionSchema, { query }) : [];
  return listed
    .filter((each) => controllerOf(each.metadata)?.uid === metadata.uid)
    .sort((a, b) => b.number - a.number);
}

/** Argo can add to a revision's template, so there its status is asked too. */
export function isCurrent({ template, progress, metadata }: Workload, revision: Revision): boolean {
  const hash = revision.metadata.labels[ARGO_TEMPLATE_HASH];
  const named =
    hash !== undefined && hash === progress.revision && progress.observedGeneration >= metadata.generation;
  return named || revision.template?.fingerprint === template.fingerprint;
}
