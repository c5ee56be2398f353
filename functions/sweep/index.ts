import { SWEEP } from "../../shared/reconcile/event.ts";
import { eventFunction, type FunctionApp } from "../../shared/events/event-function.ts";
import { CACHED, PENDING, ROLLING } from "../../shared/names.ts";
import { type Context, everywhere, inScope } from "../../shared/reconcile/context.ts";
import { Convergence } from "../../shared/reconcile/convergence.ts";

/** Finds what lost events would have said: in one namespace or all, in every workload or the unfinished ones. */
export function sweep(context: Context): FunctionApp {
  return eventFunction(context, SWEEP, async (event) => {
    const { namespace, pending } = event.data;
    if (namespace && !inScope(context, namespace)) return [];
    const { namespaces } = context.options;
    const scopes = namespace ? [namespace] : everywhere(context);
    // Replaces a lost key, and brings this instance onto a new one.
    if (!pending) await context.keys.read();
    const kinds = await context.kinds.served();
    const convergence = new Convergence(context, event);
    for (const scope of scopes) {
      for (const label of pending ? [PENDING, ROLLING, CACHED] : [undefined]) {
        await convergence.checkAll(kinds, scope, label);
      }
    }
    const failures = await convergence.finish();
    // One namespace of a whole cluster says nothing of the total.
    if (failures.length === 0 && (!namespace || namespaces.length > 0)) {
      for (const scope of scopes) context.metrics.pending(scope, convergence.pendingIn(scope));
    }
    return failures;
  });
}
