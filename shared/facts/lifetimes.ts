import * as z from "zod";
import { unless } from "../kube/api-error.ts";
import type { ApiClient } from "../kube/client.ts";
import { SOURCE_RESOURCES, type SourceRef } from "../sources/source.ts";
import { SECOND } from "../time.ts";

// Lists of earlier versions could pass over a source's short life, so a watch repeats the writes to its name. Unless
// a later write marks their end, that takes a second, which is the shortest that a watch can last.

/** A source was there from the version `made`, and until the version `deleted`. */
export interface Lifetime {
  made: number;
  deleted: number;
}

/** An error has a message, and no version. */
const changeSchema = z.object({
  type: z.string(),
  object: z.object({
    metadata: z.object({ resourceVersion: z.coerce.number().optional() }),
    message: z.string().optional(),
  }),
});

/**
 * With no `from`, it asks for the first version of all. The server's refusal names the oldest that it has. `until` is
 * the version of a write to the source.
 */
export async function readLifetimes(
  api: ApiClient,
  namespace: string,
  ref: SourceRef,
  { from, until = Infinity }: { from?: number | undefined; until?: number },
): Promise<Lifetime[] | undefined> {
  const target = { resource: SOURCE_RESOURCES[ref.kind], namespace: ref.from ?? namespace };
  const start = from ?? 1;
  const query = { fieldSelector: `metadata.name=${ref.name}`, resourceVersion: start, timeoutSeconds: 1 };
  const [over, askedAt] = [new AbortController(), Date.now()];
  const options = { query, metadataOnly: true, signal: over.signal };
  const changes = await unless([400, 403, 410, 500], api.watch(target, changeSchema, options));
  if (!changes) return undefined;
  const found: Lifetime[] = [];
  try {
    for await (const { type, object } of changes) {
      const version = object.metadata.resourceVersion;
      if (version === undefined) {
        const oldest = from === undefined && /\((\d+)\)$/.exec(object.message ?? "")?.[1];
        return oldest && Number(oldest) < until
          ? readLifetimes(api, namespace, ref, { from: Number(oldest), until })
          : undefined;
      }
      if (version >= until) return found;
      const life = (type !== "ADDED" && found.pop()) || { made: type === "ADDED" ? version : start };
      found.push({ ...life, deleted: type === "DELETED" ? version : Number.POSITIVE_INFINITY });
    }
  } finally {
    over.abort();
  }
  // A server that has ended the watch early may not have told all.
  return until === Infinity && Date.now() - askedAt >= SECOND ? found : undefined;
}
