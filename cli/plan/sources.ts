import * as z from "zod";
import { metadataSchema, type StringMap, stringMap } from "../../shared/kube/metadata.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { digestOf } from "../../shared/sources/digest.ts";
import { describeKeys, type KeyChanges, keyChanges } from "../../shared/sources/key-changes.ts";
import { type Source, sourceEntries, sourceSettings } from "../../shared/sources/read.ts";
import { SOURCE_RESOURCES, type SourceEntry, type SourceRef, sourceId } from "../../shared/sources/source.ts";
import { applied } from "./applied.ts";
import type { SourceManifest } from "./source-manifest.ts";

export interface SourcePlan extends KeyChanges {
  namespace: string;
  source: string;
  change: "created" | "changed" | "unchanged" | "refused" | "deleted";
}

/** `content` is what the source would hold: `null` if it would be gone, and absent if it stays as it is. */
export interface PlannedSource {
  plan: SourcePlan;
  content?: Source | null | undefined;
}

const liveSchema = z.object({
  metadata: metadataSchema,
  data: stringMap,
  binaryData: stringMap,
  immutable: z.boolean().optional(),
});

export function planDeletion(ref: SourceRef & { namespace: string }): PlannedSource {
  return {
    plan: { namespace: ref.namespace, source: sourceId(ref), change: "deleted", ...keyChanges({}, {}) },
    content: null,
  };
}

/** `referenced` has the keys that some workload names, as `secret/db:password`. */
export async function planSource(
  context: Context,
  manifest: SourceManifest,
  referenced: Set<string>,
): Promise<PlannedSource> {
  const { kind, name, namespace, doubtful } = manifest;
  const live = await context.api.get({ resource: SOURCE_RESOURCES[kind], namespace, name }, liveSchema);
  const result = applied(manifest, live);
  const present = live ? sourceEntries(kind, live) : [];
  const isKnown = (key: string): boolean =>
    referenced.has(`${sourceId(manifest)}:${key}`) || present.some((entry) => entry.key === key);
  // What may be a line of a value gets another name here, so that no later step can print it.
  const entries = sourceEntries(kind, result).map((entry) => {
    const standIn = doubtful?.get(entry.key);
    return standIn && !isKnown(entry.key)
      ? { key: standIn, value: entry.value, binary: entry.binary }
      : entry;
  });

  const { bytes } = await context.keys.cached();
  const digests = (of: SourceEntry[]): StringMap =>
    Object.fromEntries(of.map((entry) => [entry.key, digestOf(bytes, manifest, [entry])]));
  const changes = keyChanges(digests(present), digests(entries));
  const change = !live
    ? "created"
    : describeKeys(changes) === ""
      ? "unchanged"
      : live.immutable
        ? "refused"
        : "changed";
  const content = {
    version: "planned",
    entries,
    size: 0,
    labels: live?.metadata.labels ?? {},
    annotations: sourceSettings(result.annotations),
    createdAt: 0,
    writers: [],
  };
  return {
    plan: { namespace, source: sourceId(manifest), change, ...changes },
    content: change === "refused" ? undefined : content,
  };
}
