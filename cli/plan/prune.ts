import { unless } from "../../shared/kube/api-error.ts";
import { controllerOf, type Metadata, metadataOnly } from "../../shared/kube/metadata.ts";
import { matchesLabels, type Requirement } from "../../shared/kube/selector.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { SOURCE_KINDS, SOURCE_RESOURCES, type SourceRef, sourceId } from "../../shared/sources/source.ts";
import type { Manifests, Skipped } from "./manifests.ts";

/** Which objects a release deletes once its manifests no longer have them. */
export type Prune = { release: string; namespace: string } | { selector: Requirement[] };

export function isPrunable(prune: Prune | undefined, metadata: Metadata): boolean {
  const { labels, annotations } = metadata;
  // An operator's objects often inherit the labels of the resource that they are made from.
  if (!prune || controllerOf(metadata)) return false;
  if ("selector" in prune) return matchesLabels(prune.selector, labels);
  return (
    annotations["meta.helm.sh/release-name"] === prune.release &&
    annotations["meta.helm.sh/release-namespace"] === prune.namespace &&
    annotations["helm.sh/resource-policy"] !== "keep"
  );
}

/** The sources of a namespace that the release would delete, and the kinds that the user may not list. */
export async function prunedSources(
  { api }: Context,
  prune: Prune,
  manifests: Manifests,
  namespace: string,
): Promise<{ deleted: (SourceRef & { namespace: string })[]; skipped: Skipped[] }> {
  const kept = new Set([
    ...manifests.sources.filter((each) => each.namespace === namespace).map(sourceId),
    ...manifests.skipped.filter((each) => each.namespace === namespace).map(({ source }) => source),
  ]);
  const names = metadataOnly.transform((metadata) => (isPrunable(prune, metadata) ? [metadata.name] : []));
  const result: Awaited<ReturnType<typeof prunedSources>> = { deleted: [], skipped: [] };
  for (const kind of SOURCE_KINDS) {
    const target = { resource: SOURCE_RESOURCES[kind], namespace };
    const found = await unless([403], api.list(target, names, { metadataOnly: true, query: { limit: 500 } }));
    if (!found)
      result.skipped.push({
        namespace,
        source: sourceId({ kind, name: "*" }),
        detail: "you may not list these, so none counts as deleted",
      });
    const refs = (found ?? []).flat().map((name) => ({ kind, name, namespace }));
    result.deleted.push(...refs.filter((ref) => !kept.has(sourceId(ref))));
  }
  return result;
}
