import type * as z from "zod";
import { hasStatus } from "../kube/api-error.ts";
import type { ApiClient, CallOptions, Page } from "../kube/client.ts";
import { type Metadata, metadataOnly } from "../kube/metadata.ts";
import type { Logger } from "../log.ts";
import { ROLLOUT } from "../names.ts";
import { CRON_JOB, WORKLOAD_KINDS, type WorkloadKind } from "./kinds.ts";
import type { WorkloadRef } from "./workload.ts";

/** The workloads of a kind in a namespace or in all, or those among them that carry `label`. */
export interface Selection {
  kind: WorkloadKind;
  namespace: string | undefined;
  label?: string | undefined;
}

export interface Consumer extends WorkloadRef {
  metadata: Metadata;
}

export function labelSelectorOf({ kind, label }: Omit<Selection, "namespace">): string | undefined {
  return label ?? (kind.onlyReferenced ? ROLLOUT : undefined);
}

/** An optional kind has no workloads if its CRD has just gone, or if reroll was not given access to it. */
export async function* pagesOf<T>(
  api: ApiClient,
  log: Logger,
  selection: Selection,
  schema: z.ZodType<T>,
  options: CallOptions = {},
): AsyncGenerator<Page<T>, void> {
  const { kind, namespace } = selection;
  // A fan-out is one page, mostly, so that its workloads share their reads of the source.
  const query = {
    ...(selection.label && { limit: 250 }),
    ...options.query,
    labelSelector: labelSelectorOf(selection),
  };
  try {
    yield* api.pages({ resource: kind, namespace }, schema, { ...options, query, resumable: true });
  } catch (error) {
    if (WORKLOAD_KINDS.includes(kind) || !hasStatus(error, 403, 404)) throw error;
    if (error.status === 403)
      // A CronJob needs nothing unless it asks, so most installations can do without them.
      log[kind === CRON_JOB ? "debug" : "warn"]("Leaving a kind out", {
        fix: `Allow it, or pass --ignored-workload-types ${kind.plural}`,
        kind: kind.kind,
      });
  }
}

/** The workloads that carry an index label, without their specs. */
export async function listConsumers(
  api: ApiClient,
  log: Logger,
  kinds: WorkloadKind[],
  namespace: string | undefined,
  label: string,
): Promise<Consumer[]> {
  const lists = kinds.map(async (kind) => {
    const consumers: Consumer[] = [];
    for await (const { items } of pagesOf(api, log, { kind, namespace, label }, metadataOnly, {
      query: { limit: 500 },
      metadataOnly: true,
    }))
      consumers.push(
        ...items.map((metadata) => ({ kind, namespace: metadata.namespace, name: metadata.name, metadata })),
      );
    return consumers;
  });
  return (await Promise.all(lists)).flat();
}
