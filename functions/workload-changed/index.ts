import { WORKLOAD_CHANGED, workloadChangedData } from "../../shared/events/types.ts";
import { eventFunction, type FunctionApp } from "../../shared/http/event-function.ts";
import { Problem } from "../../shared/http/problem.ts";
import { type Context, inScope } from "../../shared/reconcile/context.ts";
import { Convergence } from "../../shared/reconcile/convergence.ts";
import { findKind, WORKLOAD_KINDS } from "../../shared/workloads/kinds.ts";

/** Indexes and checks one workload. */
export function workloadChanged(context: Context): FunctionApp {
  return eventFunction(
    WORKLOAD_CHANGED,
    workloadChangedData,
    async ({ apiVersion, kind, namespace, name }) => {
      const row = findKind(apiVersion, kind);
      if (!row) {
        const known = WORKLOAD_KINDS.map((each) => `${each.apiVersion} ${each.kind}`).join(", ");
        throw new Problem(400, `Invalid event data: apiVersion and kind must be one of ${known}`);
      }
      if (!inScope(context, namespace)) return [];
      const convergence = new Convergence(context);
      await convergence.checkOne({ kind: row, namespace, name });
      return convergence.finish();
    },
  );
}
