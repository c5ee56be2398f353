import { createHash } from "node:crypto";
import type { ApiClient } from "../kube/client.ts";
import type { Source } from "../sources/read.ts";
import { type SourceRef, sourceId } from "../sources/source.ts";
import { isLive, runningContainers } from "../workloads/mounts.ts";
import type { PodSpec } from "../workloads/pod-spec.ts";

// Whether a pod has its new files. The hashes are not keyed, so they stay in this file: they go into no command or output.

type Volume = PodSpec["volumes"][number];
type Part = SourceRef & { items: { key: string; path: string }[] };
export type ReadSource = (source: SourceRef) => Promise<Source | undefined>;

/** A part that is no ConfigMap or Secret, such as a token, is `undefined`. */
function partsOf(volume: Volume): (Part | undefined)[] {
  return (volume.projected?.sources ?? [volume]).map(
    ({ configMap, secret }) =>
      (configMap && { kind: "ConfigMap", ...configMap }) ?? (secret && { kind: "Secret", ...secret }),
  );
}

/** By path, the hash that a file should have, or `undefined` if it should not be there. */
async function expectedFiles(parts: Part[], read: ReadSource): Promise<Map<string, string | undefined>> {
  const files = new Map<string, string | undefined>();
  for (const { kind, name, items } of parts) {
    const entries = (await read({ kind, name }))?.entries ?? [];
    const hashes = new Map(
      entries.map(({ key, value }) => [key, createHash("sha256").update(value).digest("hex")]),
    );
    for (const { key, path } of items.length > 0 ? items : entries.map(({ key }) => ({ key, path: key }))) {
      const file = path
        .split("/")
        .filter((segment) => segment && segment !== ".")
        .join("/");
      files.set(file, hashes.get(key) ?? files.get(file));
    }
  }
  return files;
}

/**
 * Compares the volumes that hold `sources` with what the sources have now. It resolves to `undefined` where that cannot be
 * told: the image has no `find` or `sha256sum`, or a leftover file could be another part's.
 */
export async function hasFiles(
  api: ApiClient,
  { namespace, name: pod, spec }: { namespace: string; name: string; spec: PodSpec },
  sources: string[],
  read: ReadSource,
): Promise<boolean | undefined> {
  const mounts = runningContainers(spec).flatMap(({ name: container, volumeMounts }) =>
    volumeMounts.filter(isLive).map((mount) => ({ container, ...mount })),
  );
  for (const volume of spec.volumes) {
    const all = partsOf(volume);
    const parts = all.filter((part) => part !== undefined);
    const changed = parts.filter((part) => sources.includes(sourceId(part)));
    const mount = mounts.find(({ name }) => name === volume.name);
    if (changed.length === 0 || !mount) continue;
    const known = parts.length === all.length;
    if (!known && changed.some(({ items }) => items.length === 0)) return undefined;

    // The kubelet swaps this link, and with it all of a volume's files at once.
    const folder = `/${mount.mountPath}/..data/`.replace(/\/+/g, "/");
    const command = ["find", folder, "-type", "f", "-exec", "sha256sum", "{}", "+"];
    const result = await api.exec({ namespace, pod, container: mount.container, command });
    if (!result?.ok) return undefined;
    const found = new Map(
      [...result.stdout.matchAll(/^(\w{64}) [ *](.*)$/gm)].map(([, hash, path = ""]) => [
        path.slice(folder.length).replace(/^\//, ""),
        hash,
      ]),
    );
    const expected = await expectedFiles(parts, read);
    const paths = [...expected.keys(), ...(known ? found.keys() : [])];
    if (paths.some((path) => found.get(path) !== expected.get(path))) return false;
  }
  return true;
}
