import * as z from "zod";
import { metadataSchema, timestamp } from "../../shared/kube/metadata.ts";
import type { Unfresh } from "../../shared/metrics.ts";
import { STATE } from "../../shared/names.ts";
import type { Handlers } from "./list-watch.ts";

const schema = z
  .object({
    metadata: metadataSchema,
    status: z.object({ state: z.string(), reason: z.string(), since: timestamp }).optional().catch(undefined),
  })
  .transform(({ metadata: { uid, namespace, ownerReferences }, status }) => {
    const [owner] = ownerReferences;
    return { uid, workload: owner && status && { namespace, kind: owner.kind, name: owner.name, ...status } };
  });

/** Follows the records of the workloads that are not fresh, for the metrics. `unfresh` has them by the record's UID. */
export function stateHandlers(unfresh: Map<string, Unfresh>): Handlers<z.infer<typeof schema>> {
  return {
    schema,
    metadataOnly: false,
    query: { labelSelector: STATE },
    onList(records) {
      unfresh.clear();
      for (const { uid, workload } of records) if (workload) unfresh.set(uid, workload);
    },
    onChange({ uid, workload }, type) {
      if (workload && type !== "DELETED") unfresh.set(uid, workload);
      else unfresh.delete(uid);
    },
  };
}
