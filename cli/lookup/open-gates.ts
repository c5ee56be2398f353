import * as z from "zod";
import { RerollError } from "../../shared/errors.ts";
import { ApiError, unless } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { type PatchOperation, pointer } from "../../shared/kube/patch.ts";
import {
  APPROVED,
  APPROVER_PREFIX,
  COMMAND_FIELD_MANAGER,
  IN_FLIGHT,
  RESUMED,
  WAITING,
} from "../../shared/names.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { Halts } from "../../shared/reconcile/halts.ts";
import { type SourceRef, sourceId } from "../../shared/sources/source.ts";
import { isCause, packCauses } from "../../shared/state/causes.ts";
import { stateOf } from "../../shared/state/decode.ts";
import { indexLabel } from "../../shared/state/index-labels.ts";
import type { RecordedChange } from "../../shared/state/record.ts";
import { SHARED, type State } from "../../shared/state/state.ts";
import type { Consumer } from "../../shared/workloads/list.ts";
import { listConsumers } from "../../shared/workloads/list.ts";
import { targetOf, type WorkloadRef, workloadId } from "../../shared/workloads/workload.ts";
import { resolveReference } from "../../shared/workloads/workload-ref.ts";

// How a person opens a gate. Both only move labels, so they need no access to a Secret, and the roll
// itself is left to the installation, with its caps.

const pathOf = (label: string): string => pointer("metadata", "labels", label);

/** Makes a change provided that `label` is as it was read. Resolves to whether it was. */
async function patchIf(
  api: ApiClient,
  ref: Consumer,
  label: string,
  changes: PatchOperation[],
  fieldManager = COMMAND_FIELD_MANAGER,
): Promise<boolean> {
  const patch: PatchOperation[] = [
    { op: "test", path: pathOf(label), value: ref.metadata.labels[label] },
    ...changes,
  ];
  try {
    await api.patch(targetOf(ref), patch, z.unknown(), { query: { fieldManager } });
    return true;
  } catch (error) {
    if (error instanceof ApiError && error.lostRace) return false;
    throw error;
  }
}

const SELF_REVIEWS = { apiVersion: "authentication.k8s.io/v1", plural: "selfsubjectreviews" };
const LONGEST_MANAGER = 128;

/** The field manager to approve as. It has the user's name, where the cluster tells that. */
async function approverName(api: ApiClient): Promise<string> {
  const schema = z.object({ status: z.object({ userInfo: z.object({ username: z.string() }) }) });
  const review = await unless([403, 404], api.create({ resource: SELF_REVIEWS }, {}, schema));
  const user = review?.status.userInfo.username.replace(/[^ -~]/g, "?");
  return user ? (APPROVER_PREFIX + user).slice(0, LONGEST_MANAGER) : COMMAND_FIELD_MANAGER;
}

/** Approves the content that is waiting now. Resolves to the sources that it is from, and what changed in them. */
export async function approve(
  { api, workloads, records }: Context,
  named: WorkloadRef,
): Promise<{ sources: string[]; changes: RecordedChange[] }> {
  const id = workloadId(named);
  const found = await workloads.get(named);
  if (!found) throw new RerollError(`There is no ${id} in namespace ${named.namespace}.`);
  const ref = await resolveReference(workloads, found);
  const { labels } = ref.metadata;
  const { gate, pending } = stateOf(ref.metadata).change;
  if (!gate) throw new RerollError(`No roll of ${id} awaits approval. See reroll status ${id}.`);
  const approval: PatchOperation = { op: "add", path: pathOf(APPROVED), value: gate.content };
  if (!(await patchIf(api, ref, WAITING, [approval], await approverName(api))))
    throw new RerollError(`What is pending for ${id} has just changed. Look again, and approve that.`);
  const sources = Object.keys(labels)
    .filter((key) => key.includes(".reroll.dev/"))
    .map((key) => key.replace(".reroll.dev/", "/"))
    .filter((source) => isCause(pending.causes, source));
  // The record can be a step behind, and then tells of other content.
  const record = await records.of(ref);
  const recorded =
    record && stateOf(record.metadata).change.gate?.content === gate.content
      ? record.status?.dependencies
      : [];
  const changes = (recorded ?? []).flatMap(({ source, owed }) =>
    owed ? { source, keys: owed.keys, actor: owed.actor, manager: owed.manager } : [],
  );
  return { sources, changes };
}

export interface Resumed {
  /** The workloads that had failed, and those that were halted. */
  failed: string[];
  halted: string[];
  /** The halt was that of a shared source, and has ended in every namespace. */
  shared?: true;
}

/** Ends the halt of a source's rollout. The installation deletes its Lease, except for a shared source. */
export async function resume(context: Context, namespace: string, source: SourceRef): Promise<Resumed> {
  const { api, log, kinds, options } = context;
  const id = sourceId(source);
  const halts = new Halts(context);
  const shared = ((await halts.list()) ?? []).filter((halt) => halt.shared && halt.source === id);
  const served = await kinds.served();
  const consumers = await listConsumers(
    api,
    log,
    served,
    shared.length > 0 ? undefined : namespace,
    indexLabel(source),
  );
  // Elsewhere, a source of this name may be another installation's, with a halt of its own.
  const sharesHalt = ({ metadata }: Consumer): boolean =>
    stateOf(metadata).change.gate?.other === SHARED || shared.some(({ uid }) => uid === metadata.uid);
  const those = (applies: (state: State) => boolean): Consumer[] =>
    consumers.filter(
      (each) => (each.namespace === namespace || sharesHalt(each)) && applies(stateOf(each.metadata)),
    );
  const failed = those(({ slot }) => slot.phase === "Failed" && isCause(slot.causes, id));
  const halted = those(
    ({ change }) => change.gate?.reason === "Halted" && isCause(change.pending?.causes, id),
  );
  if (shared.length === 0 && halted.some(sharesHalt))
    throw new RerollError(
      `All namespaces share the halt of ${id}. Ending it takes access to the Leases in reroll's namespace (--key-namespace ${options.keyNamespace}).`,
    );
  for (const halt of shared) await halts.delete(halt);

  const open = async (label: string, among: Consumer[]): Promise<string[]> => {
    const request: PatchOperation = { op: "add", path: pathOf(RESUMED), value: packCauses([id]) };
    // A label that has moved meanwhile no longer tells of this halt.
    for (const each of among)
      await patchIf(api, each, label, [{ op: "remove", path: pathOf(label) }, request]);
    return among.map((each) => (each.namespace === namespace ? "" : `${each.namespace}/`) + workloadId(each));
  };
  return {
    failed: await open(IN_FLIGHT, failed),
    halted: await open(WAITING, halted),
    ...(shared.length > 0 && { shared: true }),
  };
}
