import { CONFIG_MAPS, type Resource, SECRETS } from "../kube/resources.ts";

export const SOURCE_KINDS = ["ConfigMap", "Secret"] as const;
export type SourceKind = (typeof SOURCE_KINDS)[number];

export const SOURCE_RESOURCES: Record<SourceKind, Resource> = { ConfigMap: CONFIG_MAPS, Secret: SECRETS };

/** A ConfigMap or Secret in the namespace of the workload at hand. */
export interface SourceRef {
  kind: SourceKind;
  name: string;
}

export interface SourceEntry {
  key: string;
  value: Uint8Array;
  /** From a ConfigMap's `binaryData`, which reaches volumes but never the environment. */
  binary: boolean;
}

/** A source as people write it: `secret/db`. */
export function sourceId({ kind, name }: SourceRef): string {
  return `${kind.toLowerCase()}/${name}`;
}
