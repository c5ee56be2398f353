import { describeError } from "../../shared/errors.ts";
import { ApiError } from "../../shared/kube/api-error.ts";
import type { StringMap } from "../../shared/kube/metadata.ts";
import { PENDING } from "../../shared/names.ts";
import { wouldAlterTemplate, write } from "../../shared/reconcile/apply.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { decodeState } from "../../shared/state/decode.ts";
import { storedLabels } from "../../shared/state/ownership.ts";
import { type Workload, workloadId } from "../../shared/workloads/workload.ts";

export interface Removal {
  namespace: string;
  workload: string;
  labels: string[];
  /** What became of the labels, or of the record if there were none. */
  result: "removed" | "would remove" | "kept";
  detail: string;
  record?: { name: string; result: Removal["result"] };
}

/** The warnings about what goes with these labels, or "". */
export function whatIsLost(labels: StringMap): string {
  const { change, slot } = decodeState({ labels, foreign: {} });
  const warnings = [
    PENDING in labels && "A roll was pending, so its pods are stale.",
    change.gate?.reason === "Halted" &&
      "It was halted, and the halt goes: a restart gives it a value that another workload failed on.",
    slot.phase === "Failed" && "It has failed on a value, and the halt of the other consumers goes.",
  ];
  return warnings.filter(Boolean).join(" ");
}

/** One entry for each workload, from what became of the `labelled` ones' labels and of the `records`. */
export function joinRemovals(labelled: Removal[], records: Removal[]): Removal[] {
  const idOf = ({ namespace, workload }: Removal): string => `${namespace}/${workload}`;
  const byWorkload = new Map(labelled.map((each) => [idOf(each), { ...each }]));
  const alone: Removal[] = [];
  for (const each of records) {
    const entry = byWorkload.get(idOf(each));
    if (!entry || entry.record) alone.push(each);
    else {
      entry.record = each.record;
      if (each.result === "kept") entry.detail = `${entry.detail} ${each.detail}`.trim();
    }
  }
  return [...byWorkload.values(), ...alone];
}

const ATTEMPTS = 5;

/** Removes reroll's labels from one workload, unless admission would turn that write into a restart. */
export async function removeLabels(
  { api, workloads }: Context,
  listed: Workload,
  dryRun: boolean,
): Promise<Removal | undefined> {
  const labels = Object.keys(storedLabels(listed.metadata).labels);
  if (labels.length === 0) return undefined;
  const outcome = (result: Removal["result"], detail: string): Removal => ({
    namespace: listed.namespace,
    workload: workloadId(listed),
    labels,
    result,
    detail,
  });
  let workload: Workload | undefined = listed;
  for (let attempt = 1; workload; attempt++) {
    try {
      if (await wouldAlterTemplate(api, workload, {}))
        return outcome("kept", "An admission policy would change its pod template, which restarts it.");
      if (!dryRun) await write(api, workload, {});
      break;
    } catch (error) {
      if (dryRun && error instanceof ApiError && error.lacksPermission) break;
      if (!(error instanceof ApiError && (error.lostRace || error.status === 404)) || attempt === ATTEMPTS)
        return outcome("kept", describeError(error));
      workload = await workloads.get(listed);
    }
  }
  return outcome(dryRun ? "would remove" : "removed", whatIsLost(listed.metadata.labels));
}
