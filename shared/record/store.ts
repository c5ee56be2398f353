import * as z from "zod";
import { ApiError, hasStatus, isLostRace } from "../kube/api-error.ts";
import type { ApiClient, Page } from "../kube/client.ts";
import { metadataOnly, type StringMap } from "../kube/metadata.ts";
import type { PatchOperation } from "../kube/patch.ts";
import { RECORDS, type Target } from "../kube/resources.ts";
import { DUE, NODE_COPIES, POD_OWNER, RECORD_KIND, RECORD_OF, SLOT, STATE } from "../names.ts";
import { type Workload, workloadId } from "../workloads/workload.ts";
import { explained } from "./crds.ts";
import { isIndexLabel } from "./index-labels.ts";
import {
  type Memory,
  type RecordStatus,
  recordName,
  recordSchema,
  statusSchema,
  type WorkloadRecord,
} from "./record.ts";
import { requestsSchema } from "./requests.ts";
import { INSTALLATION } from "./source-record.ts";

/** The records with these labels, in a namespace or in all, from the start or from a page's token. */
export interface RecordList {
  namespace?: string | undefined;
  selector: string;
  token?: string | undefined;
}

/** A record as it is to be stored. `index` has its index labels. */
export interface Draft extends Memory {
  index: string[];
}

/** Where the WorkloadRecords are. */
export interface Records {
  of(workload: Workload): Promise<WorkloadRecord | undefined>;
  page(list: RecordList, limit: number): Promise<Page<WorkloadRecord>>;
  /** Rejects with a lost race if the record is no longer as it was `before`. */
  save(workload: Workload, before: WorkloadRecord | undefined, draft: Draft): Promise<void>;
  delete(record: WorkloadRecord): Promise<void>;
}

/** A reroll that knows only format 1 leaves a workload alone whose record has an index label that starts like this. */
const INDEXED = "v2-consumed";

/** When anything is next to be done for a record: a look at its workload, or a notification. */
export function dueAt({ due, outbox }: Pick<RecordStatus, "due" | "outbox">): number | undefined {
  const times = [due, outbox?.notBefore].filter((each) => each !== undefined);
  return times.length > 0 ? Math.min(...times) : undefined;
}

/** The labels of a record. They repeat what a list has to select by. Other people's labels stay. */
export function labelsOf(uid: string, { index, status }: Draft, before: StringMap = {}): StringMap {
  const others = Object.entries(before).filter(
    ([key]) => !isIndexLabel(key) && !key.startsWith("reroll.dev/"),
  );
  const due = dueAt(status);
  return {
    ...Object.fromEntries([...others, ...index.map((label) => [label, INDEXED])]),
    [RECORD_OF]: uid,
    ...(status.podCount !== undefined && { [POD_OWNER]: "true" }),
    ...(status.state !== "fresh" && { [STATE]: status.state.replace(" ", "-") }),
    ...(status.slot && { [SLOT]: "taken" }),
    ...(status.change?.gate?.turn?.queue === INSTALLATION && { [SLOT]: "awaited" }),
    ...((status.nodeCopies?.cached || status.nodeCopies?.unproven) && { [NODE_COPIES]: "true" }),
    ...(due !== undefined && { [DUE]: String(due) }),
  };
}

export function recordTarget({
  kind,
  namespace,
  name,
  metadata,
}: Workload): Required<Omit<Target, "subresource">> {
  return { resource: RECORDS, namespace, name: recordName(kind.kind, name, metadata.uid) };
}

/** Every record of a list. */
export async function listRecords(records: Records, list: RecordList): Promise<WorkloadRecord[]> {
  const { items, next } = await records.page(list, 500);
  return next ? [...items, ...(await listRecords(records, { ...list, token: next }))] : items;
}

/** A lost race for a record. Another pass has stored its decision, or somebody a request. */
export class Overtaken extends ApiError {
  constructor() {
    super("Lost a race", 409, { lostRace: true });
  }
}

/** The records in the cluster. */
export class RecordStore implements Records {
  readonly #api: ApiClient;

  constructor(api: ApiClient) {
    this.#api = api;
  }

  of(workload: Workload): Promise<WorkloadRecord | undefined> {
    return this.#api.get(recordTarget(workload), recordSchema, { needsKind: true }).catch(explained);
  }

  page({ namespace, selector, token }: RecordList, limit: number): Promise<Page<WorkloadRecord>> {
    const options = { query: { labelSelector: selector, limit, continue: token }, resumable: true };
    return this.#api.page({ resource: RECORDS, namespace }, recordSchema, options).catch(explained);
  }

  async save(workload: Workload, before: WorkloadRecord | undefined, draft: Draft): Promise<void> {
    const { kind, namespace, name, metadata } = workload;
    const target = recordTarget(workload);
    const labels = labelsOf(metadata.uid, draft, before?.metadata.labels);
    const ownerReferences = [{ apiVersion: kind.apiVersion, kind: kind.kind, name, uid: metadata.uid }];
    const spec = z.encode(requestsSchema, draft.spec);
    const status = z.encode(statusSchema, draft.status);
    // An earlier CRD would drop the fields that it lacks, in silence.
    const options = { metadataOnly: true, query: { fieldValidation: "Strict" } };
    const patch: PatchOperation[] = [
      { op: "test", path: "/metadata/resourceVersion", value: before?.metadata.resourceVersion },
      { op: "add", path: "/metadata/labels", value: labels },
      { op: "add", path: "/metadata/ownerReferences", value: ownerReferences },
      { op: "add", path: "/spec", value: spec },
      { op: "add", path: "/status", value: status },
    ];
    const record = {
      apiVersion: RECORDS.apiVersion,
      kind: RECORD_KIND,
      metadata: { name: target.name, labels, ownerReferences },
      workload: workloadId(workload),
      spec,
      status,
    };
    const write = before
      ? this.#api.patch(target, patch, metadataOnly, options)
      : this.#api.create({ resource: RECORDS, namespace }, record, metadataOnly, options);
    await write.catch(explained).catch((error: unknown) => {
      throw hasStatus(error, 404, 409) || isLostRace(error) ? new Overtaken() : error;
    });
  }

  delete({ metadata: { namespace, name } }: WorkloadRecord): Promise<void> {
    return this.#api.delete({ resource: RECORDS, namespace, name });
  }
}
