import * as z from "zod";

export type StringMap = Record<string, string>;

/** Not `z.record`, which drops `__proto__`: a valid key in a ConfigMap or Secret. */
export const stringMap = z
  .custom<StringMap>(
    (value) =>
      typeof value === "object" && value !== null && Object.values(value).every((v) => typeof v === "string"),
  )
  .nullish()
  .transform((value): StringMap => value ?? {});

/** An RFC 3339 time, as milliseconds. */
export const timestamp = z.string().transform(Date.parse);

const managedFieldsEntry = z.object({
  manager: z.string().default("unknown"),
  operation: z.string().optional(),
  subresource: z.string().optional(),
  time: timestamp.optional(),
  fieldsV1: z.unknown().optional(),
});

export const metadataSchema = z.object({
  name: z.string(),
  namespace: z.string().default(""),
  uid: z.string(),
  resourceVersion: z.string(),
  generation: z.number().default(0),
  creationTimestamp: timestamp,
  deletionTimestamp: timestamp.optional(),
  deletionGracePeriodSeconds: z.number().optional(),
  labels: stringMap,
  annotations: stringMap,
  ownerReferences: z
    .array(
      z.object({
        apiVersion: z.string().default(""),
        kind: z.string(),
        name: z.string(),
        uid: z.string(),
        controller: z.boolean().optional(),
        blockOwnerDeletion: z.boolean().optional(),
      }),
    )
    .default([]),
  finalizers: z.array(z.string()).default([]),
  managedFields: z.array(managedFieldsEntry).default([]),
});

export type Metadata = z.infer<typeof metadataSchema>;
export type ManagedFieldsEntry = Metadata["managedFields"][number];

/** Any object, reduced to its metadata. A Secret's annotations can hold its values: never output it. */
export const metadataOnly = z.object({ metadata: metadataSchema }).transform(({ metadata }) => metadata);

export function controllerOf(
  metadata: Pick<Metadata, "ownerReferences">,
): Metadata["ownerReferences"][number] | undefined {
  return metadata.ownerReferences.find((owner) => owner.controller);
}

/** The second of the last edit, as far as `managedFields` tells. A status update is none. */
export function lastEdit({ managedFields, creationTimestamp }: Metadata): number {
  const edits = managedFields.filter(({ subresource }) => !subresource);
  return Math.max(creationTimestamp, ...edits.map(({ time }) => time ?? 0));
}

/** Whether a field manager owns the field at `path`. */
export function owns(entry: ManagedFieldsEntry, ...path: string[]): boolean {
  let node = entry.fieldsV1;
  for (const field of path) {
    if (typeof node !== "object" || node === null) return false;
    node = Reflect.get(node, `f:${field}`);
  }
  return node !== undefined;
}
