import * as z from "zod";
import { utf8 } from "../bytes.ts";
import type { Resource } from "../kube/resources.ts";
import { CSI_API, type SourceEntry } from "./source.ts";

export const POD_STATUS_KIND = "SecretProviderClassPodStatus";
export const POD_STATUSES: Resource = { apiVersion: CSI_API, plural: "secretproviderclasspodstatuses" };

const text = z.string().default("");

/** What the driver has mounted into one pod. It has names and versions, and no values. */
export const mountSchema = z
  .object({
    metadata: z.object({ namespace: z.string(), generation: z.number().default(1) }),
    status: z
      .object({
        podName: text,
        secretProviderClassName: text,
        mounted: z.boolean().default(false),
        objects: z.array(z.object({ id: text, version: text })).nullish(),
      })
      .prefault({}),
  })
  .transform(({ metadata, status }) => ({
    namespace: metadata.namespace,
    pod: status.podName,
    providerClass: status.secretProviderClassName,
    mounted: status.mounted,
    versions: (status.objects ?? []).toSorted((a, b) => (a.id < b.id ? -1 : 1)),
    // It has no status subresource, so each rotation moves its generation.
    rotated: metadata.generation > 1,
  }));

export type Mount = z.infer<typeof mountSchema>;

export interface Agreement {
  entries: SourceEntry[];
  /** Every pod started with these versions, so they call for no roll however new they are. */
  delivered: boolean;
}

/** The versions that all of these pods have mounted, if they have the same. */
export function agreement(mounts: Mount[], providerClass: string, pods: string[]): Agreement | undefined {
  const own = mounts.filter(
    (mount) => mount.mounted && mount.providerClass === providerClass && pods.includes(mount.pod),
  );
  const [first] = own;
  if (!first || new Set(own.map(({ versions }) => JSON.stringify(versions))).size > 1) return undefined;
  return {
    entries: first.versions.map(({ id, version }) => ({ key: id, value: utf8(version), binary: false })),
    delivered: !own.some(({ rotated }) => rotated),
  };
}
