import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import type { Tags } from "yaml";
import * as z from "zod";
import { decodeText, readText } from "../../infra/node/files.ts";
import { parseYaml } from "../../infra/node/yaml.ts";
import { RerollError } from "../../shared/errors.ts";
import { parseOrRefuse } from "../../shared/events/body.ts";
import { isNamespaceName, isObjectName } from "../../shared/kube/resources.ts";
import { dependenciesOf } from "../../shared/policy/policy.ts";
import { SOURCE_KINDS, sourceId } from "../../shared/sources/source.ts";
import { BUILT_IN_KINDS } from "../../shared/workloads/kinds.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import type { Edits } from "./applied.ts";
import type { Manifests } from "./plan.ts";

const MAX_CHARACTERS = 64 * 1024 * 1024;

const headSchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  items: z.array(z.unknown()).nullish(),
});
const metadataSchema = z.object({
  metadata: z.object({
    name: z.string("missing, or not a string").refine(isObjectName, "not a valid name"),
    namespace: z
      .string()
      .refine((name) => name === "" || isNamespaceName(name), "not a valid namespace name")
      .nullish(),
    annotations: z.unknown().optional(),
  }),
});

/** kubectl reads YAML 1.1, where `yes` is a boolean, but leaves dates and times as text. */
function withoutTimes(tags: Tags): Tags {
  return tags.filter(
    (tag) => typeof tag === "string" || !(tag.tag.endsWith(":timestamp") || tag.format === "TIME"),
  );
}

/** Checks a map as the API server would. An error names the key, and never the value. */
function editsOf(value: unknown, where: string, base64 = false): Edits {
  if (value === undefined || value === null) return value;
  if (typeof value !== "object" || Array.isArray(value))
    throw new RerollError(`${where} must be a map of keys to values.`);
  for (const [key, text] of Object.entries(value)) {
    if (!/^[-._/\w]{1,317}$/.test(key))
      throw new RerollError(`${where} has a key that is not valid. Is a space missing after a colon?`);
    if (text === null) continue;
    if (typeof text !== "string")
      throw new RerollError(`${where}.${key} must be a string. Put the value in quotes.`);
    if (base64 && !z.base64().safeParse(text.replace(/[\r\n]/g, "")).success) {
      throw new RerollError(
        `${where}.${key} is not base64. Plain text belongs in a Secret's stringData, or a ConfigMap's data.`,
      );
    }
  }
  return value as Edits;
}

function filesOf(path: string, recursive: boolean): string[] {
  if (path === "-" || !statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [path];
  const names = readdirSync(path, { recursive, encoding: "utf8" }).filter((name) =>
    /\.(ya?ml|json)$/i.test(name),
  );
  return names.sort().map((name) => join(path, name));
}

/** Reads the ConfigMaps, Secrets and workloads in files, folders or standard input. Of two with one name, the later counts. */
export async function readManifests(
  paths: string[],
  recursive: boolean,
  fallback: string,
): Promise<Manifests> {
  const sources = new Map<string, Manifests["sources"][number]>();
  const workloads: Manifests["workloads"] = new Map();

  const take = (object: unknown, file: string): void => {
    if (Array.isArray(object)) {
      for (const item of object) take(item, file);
      return;
    }
    const loose = Object(object);
    // kubectl would refuse these, so a plan must not pass over them. Another group's Secret is no mistake.
    const letters = String(loose.kind).normalize("NFKC").replace(/\W/g, "").toLowerCase();
    const meant = SOURCE_KINDS.find((each) => each.toLowerCase() === letters);
    if (
      meant &&
      !String(loose.apiVersion).includes("/") &&
      (loose.kind !== meant || loose.apiVersion !== "v1")
    ) {
      throw new RerollError(`${file}: a ${meant} needs exactly "apiVersion: v1" and "kind: ${meant}".`);
    }
    // Other documents are passed over, such as Helm's notes or a kustomization.
    const { apiVersion = "", kind = "", items } = headSchema.safeParse(object).data ?? {};
    // The items of a typed list, such as a SecretList, may leave their kind out.
    if (kind.endsWith("List"))
      take(
        items?.map((item) => ({ apiVersion, kind: kind.slice(0, -4), ...Object(item) })),
        file,
      );
    const row = BUILT_IN_KINDS.find(apiVersion, kind);
    if (!row && !(apiVersion === "v1" && (kind === "ConfigMap" || kind === "Secret"))) return;

    const { metadata } = parseOrRefuse(metadataSchema, object, `${kind} in ${file}`);
    const [name, namespace] = [metadata.name, metadata.namespace || fallback];
    if (row) {
      try {
        workloads.set(`${namespace}/${workloadId({ kind: row, name })}`, dependenciesOf(object));
      } catch {
        // A partial manifest, such as a patch. The live workload stands in for it.
      }
      return;
    }
    const ref = { kind: kind === "Secret" ? ("Secret" as const) : ("ConfigMap" as const), name };
    const at = `${file}: ${sourceId(ref)}: `;
    sources.set(`${namespace}/${sourceId(ref)}`, {
      ...ref,
      namespace,
      annotations: editsOf(metadata.annotations, `${at}metadata.annotations`),
      data: editsOf(loose.data, `${at}data`, kind === "Secret"),
      binaryData: kind === "Secret" ? undefined : editsOf(loose.binaryData, `${at}binaryData`, true),
      stringData: kind === "Secret" ? editsOf(loose.stringData, `${at}stringData`) : undefined,
    });
  };

  for (const path of paths.flatMap((each) => filesOf(each, recursive))) {
    const file = path === "-" ? "Standard input" : path;
    const text =
      path === "-" ? decodeText(await buffer(process.stdin)) : await readText(path, "the manifest");
    if (text.length > MAX_CHARACTERS) throw new RerollError(`${file} is over the limit of 64 MiB.`);
    // JSON objects that follow one another, as jq prints them, are documents too.
    const documents = /^\s*\{/.test(text) ? text.replace(/\}[ \t]*\n(?=\{)/g, "}\n--- ") : text;
    take(parseYaml(documents, file, { version: "1.1", customTags: withoutTimes }), file);
  }
  if (sources.size === 0) throw new RerollError(`There is no ConfigMap or Secret in ${paths.join(", ")}.`);
  return { sources: [...sources.values()], workloads };
}
