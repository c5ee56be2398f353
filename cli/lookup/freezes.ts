import { RerollError } from "../../shared/errors.ts";
import { declarationOf } from "../../shared/facts/subject.ts";
import { unless } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import type { Metadata } from "../../shared/kube/metadata.ts";
import { metadataOnly } from "../../shared/kube/metadata.ts";
import type { Target } from "../../shared/kube/resources.ts";
import { NAMESPACES } from "../../shared/kube/resources.ts";
import type { Written } from "../../shared/policy/annotation-reader.ts";
import { AnnotationReader, NOTHING_WRITTEN } from "../../shared/policy/annotation-reader.ts";
import type { FreezeKeys } from "../../shared/policy/freeze.ts";
import {
  CLUSTER_FREEZE,
  freezeOf,
  longer,
  OWN_FREEZE,
  readFreeze,
  thawsAt,
} from "../../shared/policy/freeze.ts";
import { policyOf } from "../../shared/policy/policy.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { indexLabel } from "../../shared/record/index-labels.ts";
import type { FreezeOrder } from "../../shared/record/requests.ts";
import { INSTALLATION, NAMESPACE } from "../../shared/record/source-record.ts";
import { readSourceRecord } from "../../shared/record/source-store.ts";
import type { SourceRef } from "../../shared/sources/source.ts";
import { SOURCE_RESOURCES, sourceId } from "../../shared/sources/source.ts";
import { isoSecond } from "../../shared/time.ts";
import type { WorkloadRef } from "../../shared/workloads/workload.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import { requireNamespace } from "./cluster.ts";
import { recordNamed, request, requestOfSource } from "./requests.ts";

/** A workload, a source, a namespace or the whole cluster. */
export interface Freezable {
  name: string;
  /** Stores the order in its record. */
  write(order: FreezeOrder): Promise<void>;
  /** The labels and annotations by which it can be frozen too, as far as the user may read them. */
  written: Written | undefined;
  keys?: FreezeKeys;
}

export interface Frozen {
  target: string;
  frozen: boolean;
  until?: string;
  reason?: string;
  notes: string[];
}

function metadataAt(api: ApiClient, target: Target): Promise<Metadata | undefined> {
  return unless([403], api.get(target, metadataOnly, { metadataOnly: true }));
}

export async function freezableWorkload(context: Context, ref: WorkloadRef): Promise<Freezable> {
  const name = workloadId(ref);
  const { record, workload } = await recordNamed(context, ref);
  if (!record)
    throw new RerollError(
      `reroll does not track ${name}, so it has no record to hold a freeze. See reroll explain ${name}.`,
    );
  return {
    name,
    write: (freeze) => request(context.api, record, { freeze }),
    written: workload && policyOf(declarationOf(workload), context.options).written,
  };
}

export async function freezableSource(
  { api, records }: Context,
  namespace: string,
  ref: SourceRef,
): Promise<Freezable> {
  const source = sourceId(ref);
  const [written, record, { items }] = await Promise.all([
    metadataAt(api, { resource: SOURCE_RESOURCES[ref.kind], namespace, name: ref.name }),
    readSourceRecord(api, { namespace, source }),
    records.page({ namespace, selector: indexLabel(ref) }, 1),
  ]);
  if (!written && !record && items.length === 0)
    throw new RerollError(
      `No tracked workload in namespace ${namespace} consumes ${source}, and you can see no such source.`,
    );
  return {
    name: source,
    write: (freeze) => requestOfSource(api, { namespace, source }, { freeze }),
    written,
  };
}

/** With `whole`, the namespace is reroll's own, and stands for the cluster. */
export async function freezableNamespace(
  { api }: Context,
  namespace: string,
  whole = false,
): Promise<Freezable> {
  await requireNamespace(api, namespace);
  return {
    name: whole ? "the cluster" : `namespace/${namespace}`,
    write: (freeze) =>
      requestOfSource(api, { namespace, source: whole ? INSTALLATION : NAMESPACE }, { freeze }),
    written: await metadataAt(api, { resource: NAMESPACES, name: namespace }),
    keys: whole ? CLUSTER_FREEZE : OWN_FREEZE,
  };
}

/** Stores an order, and resolves to how the object then stands. A freeze that is written on the object itself is its owner's to end. */
export async function setFreeze(
  { name, write, written = NOTHING_WRITTEN, keys }: Freezable,
  order: FreezeOrder,
): Promise<Frozen> {
  await write(order);
  const { frozenReason: _, ...own } = readFreeze(
    new AnnotationReader(written, { level: keys ? "namespace" : "workload" }),
    keys,
  );
  const isOwn = thawsAt(own) > order.at;
  const { frozen, frozenUntil, frozenReason } = longer(freezeOf(order), isOwn ? own : { frozen: false });
  const key = (keys ?? OWN_FREEZE)[own.frozen ? "frozen" : "until"];
  return {
    target: name,
    frozen: frozen || frozenUntil !== undefined,
    ...(frozenUntil && { until: isoSecond(frozenUntil) }),
    ...(frozenReason && { reason: frozenReason }),
    notes: isOwn
      ? [
          `A label or an annotation such as ${key} freezes ${name}${order.frozen ? " too" : ""}. To end that, remove it there.`,
        ]
      : [],
  };
}
