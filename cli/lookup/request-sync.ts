import * as z from "zod";
import { describeReason } from "../../shared/decision/reasons.ts";
import { SYNC_LIFETIME } from "../../shared/decision/situation.ts";
import { addEntries } from "../../shared/kube/patch.ts";
import { COMMAND_FIELD_MANAGER, ROLLED_AT, SYNC } from "../../shared/names.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { stateOf } from "../../shared/state/decode.ts";
import { encodeSync } from "../../shared/state/encode.ts";
import { MINUTE, SECOND, sleep } from "../../shared/time.ts";
import { targetOf, type Workload, workloadId } from "../../shared/workloads/workload.ts";

export type SyncResult = Record<"namespace" | "workload" | "action" | "reason" | "write" | "detail", string>;

export const PATIENCE = 20 * SECOND;

/** Every strategy's roll moves one of these. */
function lastRollOf({ template, metadata }: Workload): string {
  return `${template.metadata.annotations[ROLLED_AT]} ${stateOf(metadata).recentRolls[0]}`;
}

function outcomeOf(
  before: Workload,
  after: Workload,
  force: boolean,
): Pick<SyncResult, "action" | "reason" | "detail"> {
  const { change, sync } = stateOf(after.metadata);
  const lapse = force ? `. The request lapses after ${SYNC_LIFETIME / MINUTE} minutes` : "";
  if (lastRollOf(before) !== lastRollOf(after))
    return force
      ? { action: "roll", reason: "Forced", detail: describeReason({ reason: "Forced", sources: [] }) }
      : { action: "roll", reason: "Changed", detail: "the installation has rolled it" };
  if (sync)
    return { action: "wait", reason: "Requested", detail: `the installation has not answered${lapse}` };
  if (change.phase === "Held")
    return {
      action: "hold",
      reason: "Missing",
      detail: "a source or key is missing, so new pods could not start",
    };
  return change.phase === "None"
    ? { action: "skip", reason: "Unchanged", detail: "the installation found nothing to do" }
    : { action: "wait", reason: change.gate?.reason ?? "Settling", detail: "a roll is pending" };
}

/** Asks the installation to sync a workload, by a label. That takes no access to the key or to any source. */
export async function requestSync(
  { api, workloads, options }: Context,
  workload: Workload,
  force: boolean,
  deadline: number,
): Promise<SyncResult> {
  const names = { namespace: workload.namespace, workload: workloadId(workload) };
  if (options.dryRun)
    return {
      ...names,
      action: "wait",
      reason: "Requested",
      write: "dry-run",
      detail: "the installation would be asked",
    };
  const patch = addEntries(
    "labels",
    { [SYNC]: encodeSync({ force, at: api.now() }) },
    Object.keys(workload.metadata.labels).length === 0,
  );
  await api.patch(targetOf(workload), patch, z.unknown(), { query: { fieldManager: COMMAND_FIELD_MANAGER } });
  for (;;) {
    await sleep(SECOND / 4);
    const after = (await workloads.get(workload)) ?? workload;
    if (!stateOf(after.metadata).sync || Date.now() > deadline)
      return { ...names, write: "written", ...outcomeOf(workload, after, force) };
  }
}
