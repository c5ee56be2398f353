import { configMap, secret, workload } from "../support/manifests.ts";

export const SOURCE_CAP = { source: "secret/s0", limit: 2 };

const isSecret = (source) => source.startsWith("secret/");
export const nameOf = (id) => id.split("/")[1];
export const variable = (source, key) => `${nameOf(source)}_${key}`;

export function sourceManifest(source, values) {
  const annotations =
    source === SOURCE_CAP.source ? { "reroll.dev/max-in-flight": String(SOURCE_CAP.limit) } : {};
  return isSecret(source)
    ? secret(nameOf(source), values, { annotations })
    : configMap(nameOf(source), values);
}

/** A read is of one `key`, or of the whole source, as variables or as a `volume`. Only the key `extra` is optional. */
export function workloadManifest({ id, kind, reads, pinned }, image) {
  const type = ({ source }) => (isSecret(source) ? "secret" : "configMap");
  const env = reads
    .filter(({ key }) => key)
    .map((read) => {
      const name = variable(read.source, read.key);
      return {
        name,
        valueFrom: {
          [`${type(read)}KeyRef`]: { name: nameOf(read.source), key: name, optional: read.key === "extra" },
        },
      };
    });
  const envFrom = reads
    .filter(({ key, volume }) => !key && !volume)
    .map((read) => ({ [`${type(read)}Ref`]: { name: nameOf(read.source) } }));
  const volumes = reads
    .filter(({ volume }) => volume)
    .map((read) => ({
      name: nameOf(read.source),
      [type(read)]: { [isSecret(read.source) ? "secretName" : "name"]: nameOf(read.source) },
    }));
  return workload(nameOf(id), {
    kind,
    env,
    envFrom,
    volumes,
    image,
    pin: pinned ? "all" : undefined,
    spec: { revisionHistoryLimit: 2 },
  });
}
