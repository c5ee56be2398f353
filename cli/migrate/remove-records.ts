import pMap from "p-map";
import * as z from "zod";
import { describeError } from "../../shared/errors.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { Discovery } from "../../shared/kube/discovery.ts";
import { metadataSchema } from "../../shared/kube/metadata.ts";
import { RECORDS } from "../../shared/kube/resources.ts";
import { CONCURRENCY } from "../lookup/lookup.ts";
import { type Removal, whatIsLost } from "./uninstall.ts";

const recordSchema = z.object({ metadata: metadataSchema, workload: z.string().default("") });

/**
 * Deletes the WorkloadRecords of a namespace, or of all, and yields what became of each. It goes by the records,
 * since a workload may have no labels, or be of a kind that this command was not told of.
 */
export async function* removeRecords(
  api: ApiClient,
  scope: string | undefined,
  dryRun: boolean,
): AsyncGenerator<Removal> {
  // A list cannot tell: a user with no permission is refused, whether or not there is a CRD.
  if (!(await new Discovery(api).find(RECORDS.apiVersion, "WorkloadRecord"))) return;

  const remove = async ({ metadata, workload }: z.infer<typeof recordSchema>): Promise<Removal> => {
    const { namespace, name, labels } = metadata;
    const outcome = (result: Removal["result"], detail: string): Removal => ({
      namespace,
      workload,
      labels: [],
      result,
      detail,
      record: { name, result },
    });
    try {
      if (!dryRun) await api.delete({ resource: RECORDS, namespace, name });
      return outcome(dryRun ? "would remove" : "removed", whatIsLost(labels));
    } catch (error) {
      return outcome("kept", describeError(error));
    }
  };
  const pages = api.pages({ resource: RECORDS, namespace: scope }, recordSchema, { resumable: true });
  for await (const { items } of pages) yield* await pMap(items, remove, { concurrency: CONCURRENCY });
}
