import * as z from "zod";
import { RerollError } from "../../shared/errors.ts";
import { ApiError } from "../../shared/kube/api-error.ts";
import { type ApiClient, type PatchOperation, pointer } from "../../shared/kube/client.ts";
import { APPROVED, COMMAND_FIELD_MANAGER, IN_FLIGHT, WAITING } from "../../shared/names.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { type SourceRef, sourceId } from "../../shared/sources/source.ts";
import { isCause } from "../../shared/state/causes.ts";
import { stateOf } from "../../shared/state/decode.ts";
import { indexLabel } from "../../shared/state/index-labels.ts";
import type { RecordedChange } from "../../shared/state/record.ts";
import type { State } from "../../shared/state/state.ts";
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
  change: PatchOperation,
): Promise<boolean> {
  const patch: PatchOperation[] = [
    { op: "test", path: pathOf(label), value: ref.metadata.labels[label] },
    change,
  ];
  try {
    await api.patch(targetOf(ref), patch, z.unknown(), { query: { fieldManager: COMMAND_FIELD_MANAGER } });
    return true;
  } catch (error) {
    if (error instanceof ApiError && error.lostRace) return false;
    throw error;
  }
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
  if (!(await patchIf(api, ref, WAITING, approval)))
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

/** Ends the halt of a source's rollout. Resolves to the workloads that had failed, and those that were halted. */
export async function resume(
  { api, log, kinds }: Context,
  namespace: string,
  source: SourceRef,
): Promise<Record<"failed" | "halted", string[]>> {
  const served = await kinds.served();
  const remove = async (label: string, applies: (state: State) => boolean): Promise<string[]> => {
    const removed: string[] = [];
    for (const consumer of await listConsumers(api, log, served, namespace, indexLabel(source))) {
      if (!applies(stateOf(consumer.metadata))) continue;
      // A label that has moved meanwhile no longer tells of this halt.
      await patchIf(api, consumer, label, { op: "remove", path: pathOf(label) });
      removed.push(workloadId(consumer));
    }
    return removed;
  };
  const id = sourceId(source);
  const failed = await remove(IN_FLIGHT, ({ slot }) => slot.phase === "Failed" && isCause(slot.causes, id));
  const halted = await remove(
    WAITING,
    ({ change }) =>
      change.phase === "Gated" && change.gate.reason === "Halted" && isCause(change.pending.causes, id),
  );
  return { failed, halted };
}
