import { describeError } from "../../shared/errors.ts";
import { ApiError } from "../../shared/kube/api-error.ts";
import { PENDING } from "../../shared/names.ts";
import { wouldAlterTemplate, write } from "../../shared/reconcile/apply.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { storedLabels } from "../../shared/state/ownership.ts";
import { type Workload, workloadId } from "../../shared/workloads/workload.ts";

export interface Removal {
  namespace: string;
  workload: string;
  labels: string[];
  result: "removed" | "would remove" | "kept";
  detail: string;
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
  return outcome(
    dryRun ? "would remove" : "removed",
    labels.includes(PENDING) ? "A roll was pending, so its pods are stale." : "",
  );
}
