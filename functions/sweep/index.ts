import { on } from "../../shared/events/receive.ts";
import type { EventFunction } from "../../shared/events/server-app.ts";
import { CACHED, PENDING, ROLLING } from "../../shared/names.ts";
import { runBatch } from "../../shared/reconcile/batch.ts";
import { type Context, everywhere, inScope } from "../../shared/reconcile/context.ts";
import { SWEEP } from "../../shared/reconcile/event.ts";
import { checkOf, type Task } from "../../shared/reconcile/tasks.ts";

/** Finds what lost events would have said: in one namespace or all, in every workload or the unfinished ones. */
export function sweep(context: Context): EventFunction {
  const handlers = on(SWEEP, async (event) => {
    const { namespace, pending, cursor } = event.data;
    if (namespace && !inScope(context, namespace)) return [];
    const scopes = namespace ? [namespace] : everywhere(context);
    // One namespace of a whole cluster says nothing of the total.
    const whole = !cursor && (!namespace || context.options.namespaces.length > 0);
    if (whole && !pending) context.metrics.sweep("begun");
    // Replaces a lost key, and brings this instance onto a new one.
    if (!pending && !cursor) await context.keys.read();
    const kinds = cursor ? [await context.kinds.named(cursor)] : await context.kinds.served();
    const labels = pending ? [PENDING, ROLLING, CACHED] : [cursor?.label];
    const lists = scopes.flatMap((scope) =>
      labels.flatMap((label) =>
        kinds.flatMap((kind): Task[] =>
          kind ? [{ job: "list", kind, namespace: scope, label, cursor: cursor?.token }] : [],
        ),
      ),
    );
    const unlabelled = await Promise.all(
      (pending ? scopes : []).map((scope) => context.records.unlabelled(context.kinds, scope)),
    );
    const unfinished = unlabelled
      .flat()
      .filter(({ metadata }) => labels.some((label) => label && label in metadata.labels));
    const result = await runBatch(context, event, [...lists, ...unfinished.map(checkOf)]);
    // One workload's trouble does not spoil a sweep.
    if (whole && !pending && !result.unfinished.some(({ task }) => task.job === "list"))
      context.metrics.sweep("done");
    for (const scope of whole && !result.unfinished.some(({ error }) => error) ? scopes : [])
      context.metrics.pending(
        scope,
        [...result.pending].filter((id) => !scope || id.startsWith(`${scope}/`)).length,
      );
    return result.unfinished;
  });
  return { handlers };
}
