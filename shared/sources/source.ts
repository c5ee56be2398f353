import { CONFIG_MAPS, type Resource, SECRETS } from "../kube/resources.ts";

export const SOURCE_KINDS = ["ConfigMap", "Secret"] as const;
/** A source of the Secrets Store CSI driver. Its content is the versions that the pods have mounted. */
export const PROVIDER_CLASS = "SecretProviderClass";
export type SourceKind = (typeof SOURCE_KINDS)[number] | typeof PROVIDER_CLASS;

export const CSI_API = "secrets-store.csi.x-k8s.io/v1";

export const SOURCE_RESOURCES: Record<SourceKind, Resource> = {
  ConfigMap: CONFIG_MAPS,
  Secret: SECRETS,
  [PROVIDER_CLASS]: { apiVersion: CSI_API, plural: "secretproviderclasses" },
};

export interface SourceRef {
  kind: SourceKind;
  name: string;
  /** Its namespace, if that is not the one of the workload at hand. */
  from?: string | undefined;
}

export interface SourceEntry {
  key: string;
  value: Uint8Array;
  /** From a ConfigMap's `binaryData`, which reaches volumes but never the environment. */
  binary: boolean;
}

/** A source as people write it: `secret/db`, or from another namespace `secret/infra/db`. */
export function sourceId({ kind, name, from }: SourceRef): string {
  return `${kind.toLowerCase()}/${from ? `${from}/` : ""}${name}`;
}
