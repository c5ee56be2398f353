import { WORKLOAD_CHANGED } from "../../shared/reconcile/event.ts";
import { eventFunction, type FunctionApp } from "../../shared/events/event-function.ts";
import { type Context, inScope } from "../../shared/reconcile/context.ts";
import { Convergence } from "../../shared/reconcile/convergence.ts";

/** Indexes and checks one workload. */
export function workloadChanged(context: Context): FunctionApp {
  return eventFunction(context, WORKLOAD_CHANGED, async (event) => {
    const { namespace, name } = event.data;
    const kind = await context.kinds.named(event.data);
    if (!kind || !inScope(context, namespace)) return [];
    const convergence = new Convergence(context, event);
    await convergence.check([{ kind, namespace, name }]);
    return convergence.finish();
  });
}
