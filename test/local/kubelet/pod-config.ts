import type { V1Container, V1KeyToPath, V1PodSpec, V1Volume } from "@kubernetes/client-node";
import type { Source, SourceName } from "./source-cache.ts";

// What a kubelet hands to a pod. It shares no code with reroll's own reading of a pod spec, so
// that tests can hold one against the other.

/** Values by the name of a variable or the path of a file. */
export type Values = Record<string, string>;

export type ReadSource = (source: SourceName) => Promise<Source | undefined>;

/** A required source or key is not there. */
export class MissingError extends Error {}

interface Ref {
  name?: string | undefined;
  optional?: boolean | undefined;
  items?: V1KeyToPath[] | undefined;
}

type Use = Ref & SourceName;
type Entries = [string, string][];

function uses(configMap: Ref | undefined, secret: Ref | undefined): Use[] {
  const ref = secret ?? configMap;
  return ref?.name ? [{ ...ref, name: ref.name, secret: ref === secret }] : [];
}

function usesOfVolume({ configMap, secret, projected }: V1Volume): Use[] {
  return [
    ...uses(configMap, secret && { ...secret, name: secret.secretName }),
    ...(projected?.sources ?? []).flatMap((part) => uses(part.configMap, part.secret)),
  ];
}

function usesOfVariables({ envFrom = [], env = [] }: V1Container): (Use & { prefix?: string })[] {
  return [
    ...envFrom.flatMap(({ configMapRef, secretRef, prefix = "" }) =>
      uses(configMapRef, secretRef).map((use) => ({ ...use, prefix })),
    ),
    ...env.flatMap(({ name, valueFrom: { configMapKeyRef, secretKeyRef } = {} }) => {
      const items = [{ key: (secretKeyRef ?? configMapKeyRef)?.key ?? "", path: name }];
      return uses(configMapKeyRef, secretKeyRef).map((use) => ({ ...use, items }));
    }),
  ];
}

async function resolve(read: ReadSource, use: Use, withBinary: boolean): Promise<Entries> {
  const decode = (map: Values = {}): Entries =>
    Object.entries(map).map(([key, value]) => [key, Buffer.from(value, "base64").toString("latin1")]);
  const source = await read(use);
  if (!source && !use.optional)
    throw new MissingError(`${use.secret ? "secret" : "configmap"} "${use.name}" not found`);
  const entries = use.secret ? decode(source?.data) : Object.entries(source?.data ?? {});
  if (withBinary) entries.push(...decode(source?.binaryData));
  if (!use.items?.length) return entries;
  return use.items.flatMap(({ key, path }): Entries => {
    const entry = entries.find(([name]) => name === key);
    if (!entry && !use.optional) throw new MissingError(`${use.name} has no key ${key}`);
    return entry ? [[path, entry[1]]] : [];
  });
}

const containersOf = (spec: V1PodSpec): V1Container[] => [...(spec.initContainers ?? []), ...spec.containers];

/** Every source that the pod names, also in a volume that no container mounts. */
export function sourcesOf(spec: V1PodSpec): SourceName[] {
  return [...(spec.volumes ?? []).flatMap(usesOfVolume), ...containersOf(spec).flatMap(usesOfVariables)];
}

export function mountedVolumes(spec: V1PodSpec): V1Volume[] {
  const mounts = containersOf(spec).flatMap(({ volumeMounts = [] }) => volumeMounts);
  return (spec.volumes ?? []).filter((volume) => mounts.some(({ name }) => name === volume.name));
}

/** The files of a volume, by their path in it. */
export async function readVolume(read: ReadSource, volume: V1Volume): Promise<Values> {
  const entries: Entries = [];
  for (const use of usesOfVolume(volume)) entries.push(...(await resolve(read, use, true)));
  return Object.fromEntries(entries);
}

/** The variables that a container gets from sources. */
export async function readVariables(read: ReadSource, container: V1Container): Promise<Values> {
  const entries: Entries = [];
  for (const use of usesOfVariables(container)) {
    for (const [name, value] of await resolve(read, use, false))
      entries.push([(use.prefix ?? "") + name, value]);
  }
  return Object.fromEntries(entries);
}
