import * as z from "zod";
import { RerollError } from "../../shared/errors.ts";
import type { Cluster } from "../../shared/facts/cluster.ts";
import { readTracked } from "../../shared/facts/tracked.ts";
import { hasStatus, isLostRace, unless } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { metadataOnly } from "../../shared/kube/metadata.ts";
import { type PatchOperation, pointer } from "../../shared/kube/patch.ts";
import { RECORDS, SOURCE_RECORDS } from "../../shared/kube/resources.ts";
import { COMMAND_FIELD_MANAGER, DUE, RECORD_OF } from "../../shared/names.ts";
import { quote } from "../../shared/policy/annotations.ts";
import { LONGEST_REASON } from "../../shared/policy/freeze.ts";
import { openRequests, type WorkloadRecord } from "../../shared/record/record.ts";
import { type Requests, requestsSchema } from "../../shared/record/requests.ts";
import type { SourceChange, SourceSpec } from "../../shared/record/source-record.ts";
import { SHARED, sourceSpecSchema } from "../../shared/record/source-record.ts";
import type { QueueRef } from "../../shared/record/source-store.ts";
import { blankSourceRecord, readSourceRecord, sourceRecordTarget } from "../../shared/record/source-store.ts";
import { listRecords } from "../../shared/record/store.ts";
import { overlaps } from "../../shared/record/values.ts";
import type { SourceRef } from "../../shared/sources/source.ts";
import type { Workload } from "../../shared/workloads/workload.ts";
import { type WorkloadRef, workloadId } from "../../shared/workloads/workload.ts";
import { namedSource } from "./cluster.ts";
import { note } from "./output.ts";

// How a person asks for something: by writing to the spec of a record. That needs no access to a Secret or a workload, and
// the roll itself is left to the installation.

/** The due label of 0 has the next sweep of pending workloads find the request, where no watch does. */
export async function request(
  api: ApiClient,
  { metadata, status, workload }: WorkloadRecord,
  requests: Requests,
  tests: PatchOperation[] = [],
): Promise<void> {
  const { namespace, name } = metadata;
  if (!status)
    throw new RerollError(
      `The record of ${workload} is from another version of reroll. Use that version's command.`,
    );
  const patch: PatchOperation[] = [
    ...tests,
    ...Object.entries(z.encode(requestsSchema, requests)).map(
      ([field, value]): PatchOperation => ({ op: "add", path: pointer("spec", field), value }),
    ),
    { op: "add", path: pointer("metadata", "labels", DUE), value: "0" },
  ];
  await api.patch({ resource: RECORDS, namespace, name }, patch, z.unknown(), {
    query: { fieldManager: COMMAND_FIELD_MANAGER },
  });
}

/** Adds a source to a request that names sources, which reroll may not have handled yet. */
export function requestFor(
  api: ApiClient,
  record: WorkloadRecord,
  kind: "resume" | "vouch",
  source: string,
): Promise<void> {
  const { spec, status } = record;
  const earlier = openRequests(status && { spec, status })[kind]?.sources ?? [];
  return request(api, record, { [kind]: { sources: [...earlier, source], at: api.now() } });
}

const SELF_REVIEWS = { apiVersion: "authentication.k8s.io/v1", plural: "selfsubjectreviews" };

/** The user's name, where the cluster tells that. */
export async function whoAmI(api: ApiClient): Promise<string | undefined> {
  const schema = z.object({ status: z.object({ userInfo: z.object({ username: z.string() }) }) });
  return (await unless([403, 404], api.create({ resource: SELF_REVIEWS }, {}, schema)))?.status.userInfo
    .username;
}

/** The same for a SourceRecord, which is made if it is missing. */
export async function requestOfSource(api: ApiClient, ref: QueueRef, requests: SourceSpec): Promise<void> {
  const spec = z.encode(sourceSpecSchema, requests);
  const options = { query: { fieldManager: COMMAND_FIELD_MANAGER } };
  const record = await readSourceRecord(api, ref);
  if (!record) {
    const blank = { ...blankSourceRecord(ref.source, { [DUE]: "0" }), spec };
    const made = await unless(
      [409],
      api.create({ resource: SOURCE_RECORDS, namespace: ref.namespace }, blank, metadataOnly, options),
    );
    return made ? undefined : requestOfSource(api, ref, requests);
  }
  const patch: PatchOperation[] = [
    { op: "test", path: "/metadata/resourceVersion", value: record.metadata.resourceVersion },
    { op: "add", path: "/spec", value: { ...z.encode(sourceSpecSchema, record.spec), ...spec } },
    { op: "add", path: "/metadata/labels", value: { ...record.metadata.labels, [DUE]: "0" } },
  ];
  await api.patch(sourceRecordTarget(ref), patch, z.unknown(), options).catch((error: unknown) => {
    if (!isLostRace(error)) throw error;
    return requestOfSource(api, ref, requests);
  });
}

/** A workload's record and, unless the user may not read that, the workload. */
export async function recordNamed(
  cluster: Cluster,
  ref: WorkloadRef,
): Promise<{ record: WorkloadRecord | undefined; workload?: Workload }> {
  const id = workloadId(ref);
  const { namespace } = ref;
  const found = await readTracked(cluster, ref).catch(async (error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
    const all = await listRecords(cluster.records, { namespace, selector: RECORD_OF });
    return { record: all.find(({ workload, status }) => workload === id || `rollout/${status?.via}` === id) };
  });
  if (!found) throw new RerollError(`There is no ${id} in namespace ${namespace}.`);
  return found;
}

/** The one source that a command's words name. */
export function oneSource(words: string[]): SourceRef {
  const source = namedSource(words);
  if (!source || source.key) throw new RerollError("Name one source, such as secret/NAME or configmap/NAME.");
  return source;
}

/** What a user gives for `--reason`. */
export function reasonOf(text: string): string {
  if (text.trim().length <= LONGEST_REASON) return text.trim();
  throw new RerollError(`Keep it to ${LONGEST_REASON} characters.`);
}

export interface PresentChange {
  ref: QueueRef;
  change: SourceChange;
  spec: SourceSpec;
}

/** Resolves to whether the copies in all namespaces are halted too. */
export async function haltChanges(
  api: ApiClient,
  own: PresentChange,
  shared: PresentChange | undefined,
  reason: string,
): Promise<boolean> {
  // An earlier resume must not end this halt, whatever the clocks say.
  const at = Math.max(api.now(), ...[own, shared].map((each) => (each?.spec.resume?.at ?? 0) + 1));
  const order = { fail: { values: own.change.values, reason, by: await whoAmI(api), at } };
  await requestOfSource(api, own.ref, order);
  const everywhere =
    shared &&
    (await unless(
      [403],
      requestOfSource(api, shared.ref, order).then(() => true),
    ));
  if (shared && !everywhere)
    note(`Its copies in other namespaces go on, since you may not write to ${shared.ref.namespace}.`);
  return everywhere === true;
}

/** A source's present change, if it has the ID that the user named, and that of its copies in all namespaces. */
export async function presentChanges(
  { api, options }: Cluster,
  ref: QueueRef,
  id: string | undefined,
): Promise<PresentChange[]> {
  const own = await readSourceRecord(api, ref);
  const change = own?.status?.change;
  if (!change) return [];
  if ((id ?? change.id) !== change.id)
    throw new RerollError(
      `The present change of ${ref.source} is not ${quote(id ?? "")}, but ${change.id}. Nothing is done.`,
    );
  const sharedRef = { namespace: options.keyNamespace, source: SHARED + ref.source };
  const shared = await unless([403], readSourceRecord(api, sharedRef));
  const ofAll = shared?.status?.change;
  return [
    { ref, change, spec: own.spec },
    ...(ofAll && overlaps(ofAll.values, change.values)
      ? [{ ref: sharedRef, change: ofAll, spec: shared.spec }]
      : []),
  ];
}
