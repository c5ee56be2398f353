import { type PatchOperation, pointer } from "../kube/patch.ts";
import { type SourceKind, sourceId } from "../sources/source.ts";
import type { PodSpec } from "../workloads/pod-spec.ts";

/** One field of a pod spec that names a source. */
interface Site {
  source: string;
  /** Equal for the same reference in a template and in its pod, wherever other webhooks have moved it. */
  id: string;
  path: (string | number)[];
}

type Named = { name: string; key?: string; items?: unknown } | undefined;

function site(kind: SourceKind, named: Named, where: string, ...path: Site["path"]): Site[] {
  if (!named) return [];
  const source = sourceId({ kind, name: named.name });
  return [{ source, id: JSON.stringify([where, source, named.key, named.items]), path }];
}

function sitesOf(spec: PodSpec): Site[] {
  const inContainers = (["initContainers", "containers"] as const).flatMap((list) =>
    spec[list].flatMap(({ name, env, envFrom }, c) => [
      ...env.flatMap(({ name: variable, valueFrom }, i) => {
        const [where, path] = [`${name} env ${variable}`, [list, c, "env", i, "valueFrom"]];
        return [
          ...site("ConfigMap", valueFrom?.configMapKeyRef, where, ...path, "configMapKeyRef", "name"),
          ...site("Secret", valueFrom?.secretKeyRef, where, ...path, "secretKeyRef", "name"),
        ];
      }),
      ...envFrom.flatMap(({ configMapRef, secretRef }, i) => [
        ...site("ConfigMap", configMapRef, `${name} envFrom`, list, c, "envFrom", i, "configMapRef", "name"),
        ...site("Secret", secretRef, `${name} envFrom`, list, c, "envFrom", i, "secretRef", "name"),
      ]),
    ]),
  );
  const inVolumes = spec.volumes.flatMap(({ name, configMap, secret, projected }, v) => [
    ...site("ConfigMap", configMap, name, "volumes", v, "configMap", "name"),
    ...site("Secret", secret, name, "volumes", v, "secret", "secretName"),
    ...(projected?.sources ?? []).flatMap((part, i) => [
      ...site(
        "ConfigMap",
        part.configMap,
        name,
        "volumes",
        v,
        "projected",
        "sources",
        i,
        "configMap",
        "name",
      ),
      ...site("Secret", part.secret, name, "volumes", v, "projected", "sources", i, "secret", "name"),
    ]),
  ]);
  return [...inContainers, ...inVolumes];
}

/**
 * Points a pod at `pins`, which has their names by source. A reference that its template does not make is left, since
 * the pin may lack that key.
 */
export function pointAtPins(pod: PodSpec, template: PodSpec, pins: Map<string, string>): PatchOperation[] {
  const stated = new Set(sitesOf(template).map(({ id }) => id));
  return sitesOf(pod)
    .filter(({ id, source }) => stated.has(id) && pins.has(source))
    .map(({ source, path }) => ({ op: "add", path: pointer("spec", ...path), value: pins.get(source) }));
}
