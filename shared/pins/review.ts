import * as z from "zod";
import { toBase64, utf8 } from "../bytes.ts";
import { metadataSchema } from "../kube/metadata.ts";
import type { PatchOperation } from "../kube/patch.ts";
import { isNamespaceName } from "../kube/resources.ts";
import { podSpecSchema } from "../workloads/pod-spec.ts";

// AdmissionReview v1, as far as pins need it.

const TYPE = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview" } as const;

export const reviewSchema = z.object({
  apiVersion: z.literal(TYPE.apiVersion),
  kind: z.literal(TYPE.kind),
  request: z.object({
    uid: z.string().max(128),
    kind: z.object({ kind: z.string() }),
    operation: z.string(),
    namespace: z.string().refine(isNamespaceName, "not a valid namespace name").optional(),
    dryRun: z.boolean().default(false),
    object: z.unknown().optional(),
  }),
});

/** A pod that is being created has no name or UID yet. */
export const newPodSchema = z.object({
  metadata: metadataSchema.pick({ labels: true, ownerReferences: true }),
  spec: podSpecSchema,
});
export type NewPod = z.infer<typeof newPodSchema>;

/** `problems` say why sources are left unpinned. With `required`, any of them refuses the pod. */
export function answerTo(
  uid: string,
  patch: PatchOperation[],
  problems: string[],
  required: boolean,
): object {
  const warnings = problems.map((problem) => `reroll: ${problem}`);
  if (required && warnings.length > 0)
    return { ...TYPE, response: { uid, allowed: false, status: { code: 403, message: warnings.join(" ") } } };
  const patched = patch.length > 0 && {
    patchType: "JSONPatch",
    patch: toBase64(utf8(JSON.stringify(patch))),
  };
  return { ...TYPE, response: { uid, allowed: true, ...patched, ...(warnings.length > 0 && { warnings }) } };
}
