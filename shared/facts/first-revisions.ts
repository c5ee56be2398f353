import { unless } from "../kube/api-error.ts";
import type { ApiClient } from "../kube/client.ts";
import { CONTROLLER_REVISIONS, REPLICA_SETS } from "../kube/resources.ts";
import { sourceId } from "../sources/source.ts";
import { MINUTE } from "../time.ts";
import { referencesOf } from "../workloads/pod-spec.ts";
import { revisionSchema } from "../workloads/revisions.ts";
import type { FirstRevisions } from "./first-uses.ts";

// Pods hand a node's copy of a source on to those that follow them. Once the first have gone, only their revision is left.

/** An operator may make a source this long after the release that names it. */
export const SOURCE_LAG = MINUTE;

const namingSchema = revisionSchema.transform(({ metadata, template }) => ({
  madeAt: metadata.creationTimestamp,
  sources: template ? referencesOf(template.spec).map(sourceId) : [],
}));

export async function listFirstRevisions(api: ApiClient, namespace: string): Promise<FirstRevisions> {
  const found: FirstRevisions = { at: api.now(), bySource: new Map() };
  const lists = [REPLICA_SETS, CONTROLLER_REVISIONS].map((resource) =>
    unless([403], api.list({ resource, namespace }, namingSchema, { query: { limit: 500 } })),
  );
  for (const { madeAt, sources } of (await Promise.all(lists)).flatMap((list) => list ?? []))
    for (const source of sources)
      found.bySource.set(source, Math.min(madeAt, found.bySource.get(source) ?? madeAt));
  return found;
}
