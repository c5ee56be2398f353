import type { V1ConfigMap, V1KeyToPath, V1PodSpec } from "@kubernetes/client-node";
import * as z from "zod";
import type { ApiClient } from "../../shared/kube/client.ts";
import { CONFIG_MAPS, SECRETS } from "../../shared/kube/resources.ts";

// What a kubelet hands to a pod. It shares no code with reroll's own reading of a pod spec, so
// that tests can hold one against the other.

/** Variables by name, or files by `VOLUME/PATH`. */
export type PodConfig = Record<string, string>;

interface Ref {
  name?: string | undefined;
  optional?: boolean | undefined;
  items?: V1KeyToPath[] | undefined;
}

type Resolve = (secret: boolean, ref: Ref | undefined) => Promise<[string, string][]>;

function resolver(api: ApiClient, namespace: string, withBinary: boolean): Resolve {
  const decode = (map: PodConfig = {}): [string, string][] =>
    Object.entries(map).map(([key, value]) => [key, Buffer.from(value, "base64").toString("latin1")]);
  return async (secret, ref) => {
    if (!ref?.name) return [];
    const target = { resource: secret ? SECRETS : CONFIG_MAPS, namespace, name: ref.name };
    const source = await api.get(target, z.custom<V1ConfigMap>());
    if (!source && !ref.optional) throw new Error(`${ref.name} is missing`);
    const entries = secret ? decode(source?.data) : Object.entries(source?.data ?? {});
    if (withBinary) entries.push(...decode(source?.binaryData));
    if (!ref.items?.length) return entries;
    return ref.items.flatMap(({ key, path }): [string, string][] => {
      const entry = entries.find(([name]) => name === key);
      if (!entry && !ref.optional) throw new Error(`${ref.name} has no key ${key}`);
      return entry ? [[path, entry[1]]] : [];
    });
  };
}

export async function readFiles(api: ApiClient, namespace: string, spec: V1PodSpec): Promise<PodConfig> {
  const resolve = resolver(api, namespace, true);
  const files: PodConfig = {};
  for (const { name, configMap, secret, projected } of spec.volumes ?? []) {
    const parts = [
      { configMap, secret: secret && { ...secret, name: secret.secretName } },
      ...(projected?.sources ?? []),
    ];
    for (const part of parts) {
      const entries = [...(await resolve(false, part.configMap)), ...(await resolve(true, part.secret))];
      for (const [path, value] of entries) files[`${name}/${path}`] = value;
    }
  }
  return files;
}

export async function readVariables(api: ApiClient, namespace: string, spec: V1PodSpec): Promise<PodConfig> {
  const resolve = resolver(api, namespace, false);
  const entries: [string, string][] = [];
  for (const container of [...(spec.initContainers ?? []), ...spec.containers]) {
    for (const { configMapRef, secretRef } of container.envFrom ?? []) {
      entries.push(...(await resolve(Boolean(secretRef), secretRef ?? configMapRef)));
    }
    for (const { name, valueFrom } of container.env ?? []) {
      const ref = valueFrom?.secretKeyRef ?? valueFrom?.configMapKeyRef;
      if (ref)
        entries.push(
          ...(await resolve(Boolean(valueFrom?.secretKeyRef), {
            ...ref,
            items: [{ key: ref.key, path: name }],
          })),
        );
    }
  }
  return Object.fromEntries(entries);
}
