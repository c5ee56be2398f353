import { z } from "zod";
import { type PodSpec, podSpecSchema } from "../dependencies/pod-spec.ts";
import { fingerprint } from "../digest/fingerprint.ts";
import { type Metadata, metadataSchema, type StringMap, stringMap } from "../kube/metadata.ts";
import type { Target } from "../kube/resources.ts";
import { type Progress, TEMPLATE_HASH, type WorkloadKind } from "./kinds.ts";

export interface WorkloadRef {
  kind: WorkloadKind;
  namespace: string;
  name: string;
}

export interface Template {
  metadata: { labels: StringMap; annotations: StringMap };
  spec: PodSpec;
  /** Equal for a workload's template and for the revision that was made from it. */
  fingerprint: string;
}

export interface Workload extends WorkloadRef {
  metadata: Metadata;
  /** The label selector of its pods. */
  selector: string;
  template: Template;
  progress: Progress;
}

/** A pod template, from a workload or a revision. */
export const templateSchema: z.ZodType<Template> = z
  .object({
    metadata: z.object({ labels: stringMap, annotations: stringMap }).prefault({}),
    spec: z.unknown(),
  })
  .transform(({ metadata, spec }) => {
    const { [TEMPLATE_HASH]: _addedByController, ...labels } = metadata.labels;
    return { metadata, spec, fingerprint: fingerprint([labels, metadata.annotations, spec], 10) };
  })
  .pipe(
    z.object({ metadata: z.custom<Template["metadata"]>(), spec: podSpecSchema, fingerprint: z.string() }),
  );

const selectorSchema = z
  .object({
    matchLabels: stringMap,
    matchExpressions: z
      .array(z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).default([]) }))
      .default([]),
  })
  .transform(({ matchLabels, matchExpressions }) =>
    [
      ...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`),
      ...matchExpressions.map(({ key, operator, values }) => {
        if (operator === "Exists") return key;
        return operator === "DoesNotExist"
          ? `!${key}`
          : `${key} ${operator.toLowerCase()} (${values.join(",")})`;
      }),
    ].join(","),
  );

const commonSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ selector: selectorSchema, template: templateSchema }),
});

const schemas = new Map<WorkloadKind, z.ZodType<Workload>>();

export function workloadSchema(kind: WorkloadKind): z.ZodType<Workload> {
  const schema =
    schemas.get(kind) ??
    z.intersection(commonSchema, kind.progress).transform(({ metadata, spec, ...progress }) => ({
      kind,
      namespace: metadata.namespace,
      name: metadata.name,
      metadata,
      ...spec,
      progress,
    }));
  schemas.set(kind, schema);
  return schema;
}

export function targetOf({ kind, namespace, name }: WorkloadRef): Target {
  return { resource: kind, namespace, name };
}

/** A workload as people write it: `deployment/api`. */
export function workloadId({ kind, name }: { kind: WorkloadKind | string; name: string }): string {
  return `${(typeof kind === "string" ? kind : kind.kind).toLowerCase()}/${name}`;
}
