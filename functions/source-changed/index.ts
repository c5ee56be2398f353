import { SOURCE_CHANGED, sourceChangedData } from "../../shared/events/types.ts";
import { eventFunction, type FunctionApp } from "../../shared/http/event-function.ts";
import { indexLabel } from "../../shared/labels/baseline.ts";
import { type Context, inScope } from "../../shared/reconcile/context.ts";
import { Convergence } from "../../shared/reconcile/convergence.ts";
import { WORKLOAD_KINDS } from "../../shared/workloads/kinds.ts";

/** Finds a source's consumers through the label index, and checks each. */
export function sourceChanged(context: Context): FunctionApp {
  return eventFunction(SOURCE_CHANGED, sourceChangedData, async (source) => {
    if (!inScope(context, source.namespace)) return [];
    const convergence = new Convergence(context);
    await convergence.checkAll(WORKLOAD_KINDS, source.namespace, indexLabel(source));
    return convergence.finish();
  });
}
