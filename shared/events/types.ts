import { z } from "zod";
import { isNamespaceName, isObjectName } from "../kube/resources.ts";
import { SOURCE_KINDS } from "../sources/source.ts";

export const SOURCE_CHANGED = "dev.reroll.source.changed";
export const WORKLOAD_CHANGED = "dev.reroll.workload.changed";
export const SWEEP = "dev.reroll.sweep";

const namespace = z.string().refine(isNamespaceName, "not a valid namespace name");
const name = z.string().refine(isObjectName, "not a valid object name");

export const sourceChangedData = z.object({
  apiVersion: z.literal("v1"),
  kind: z.enum(SOURCE_KINDS),
  namespace,
  name,
});

export const workloadChangedData = z.object({ apiVersion: z.string(), kind: z.string(), namespace, name });

export const sweepData = z
  .object({
    namespace: namespace.optional(),
    /** Check only the workloads that are marked as pending or rolling. */
    pending: z.boolean().optional(),
  })
  .nullish()
  .transform((data) => data ?? {});

/** An event says where to look, and no more. */
export type RerollEvent =
  | { type: typeof SOURCE_CHANGED; data: z.infer<typeof sourceChangedData> }
  | { type: typeof WORKLOAD_CHANGED; data: z.infer<typeof workloadChangedData> }
  | { type: typeof SWEEP; data: z.infer<typeof sweepData> };

/** What an event is about, such as `shop/secret/db`. Events with the same subject are interchangeable. */
export function subjectOf({ type, data }: RerollEvent): string {
  if (type === SWEEP) return `${data.namespace ?? "*"}/${data.pending ? "pending" : "*"}`;
  return `${data.namespace}/${data.kind.toLowerCase()}/${data.name}`;
}
