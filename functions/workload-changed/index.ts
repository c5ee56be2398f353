import { on } from "../../shared/events/receive.ts";
import type { EventFunction } from "../../shared/events/server-app.ts";
import { runBatch } from "../../shared/reconcile/batch.ts";
import { type Context, inScope } from "../../shared/reconcile/context.ts";
import { WORKLOAD_CHANGED } from "../../shared/reconcile/event.ts";

/** Indexes and reconciles one workload. */
export function workloadChanged(context: Context): EventFunction {
  const handlers = on(WORKLOAD_CHANGED, async (event) => {
    const { namespace, name } = event.data;
    const kind = await context.kinds.named(event.data);
    if (!kind || !inScope(context, namespace)) return [];
    return (await runBatch(context, event, [{ job: "check", kind, namespace, name }])).unfinished;
  });
  return { handlers };
}
