import { WORKLOAD_CHANGED } from "../../shared/events/types.ts";
import { eventFunction, type FunctionApp } from "../../shared/http/event-function.ts";
import { type Context, inScope } from "../../shared/reconcile/context.ts";
import { Convergence } from "../../shared/reconcile/convergence.ts";
import { findKind } from "../../shared/workloads/kinds.ts";

/** Indexes and checks one workload. */
export function workloadChanged(context: Context): FunctionApp {
  return eventFunction(context, WORKLOAD_CHANGED, async (event) => {
    const { apiVersion, namespace, name } = event.data;
    const kind = findKind(apiVersion, event.data.kind);
    if (!kind || !inScope(context, namespace)) return [];
    const convergence = new Convergence(context, event);
    await convergence.check([{ kind, namespace, name }]);
    return convergence.finish();
  });
}
