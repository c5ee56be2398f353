import { SOURCE_CHANGED } from "../../shared/events/types.ts";
import { eventFunction, type FunctionApp } from "../../shared/http/event-function.ts";
import { indexLabel } from "../../shared/labels/baseline.ts";
import { type Context, inScope } from "../../shared/reconcile/context.ts";
import { Convergence } from "../../shared/reconcile/convergence.ts";
import { WORKLOAD_KINDS } from "../../shared/workloads/kinds.ts";

/** Finds a source's consumers through the label index, and checks each. */
export function sourceChanged(context: Context): FunctionApp {
  return eventFunction(context, SOURCE_CHANGED, async (event) => {
    if (!inScope(context, event.data.namespace)) return [];
    const convergence = new Convergence(context, event);
    await convergence.checkAll(WORKLOAD_KINDS, event.data.namespace, indexLabel(event.data));
    return convergence.finish();
  });
}
