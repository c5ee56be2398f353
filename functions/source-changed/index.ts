import { parseHint } from "../../shared/events/hint.ts";
import { on } from "../../shared/events/receive.ts";
import type { EventFunction } from "../../shared/events/server-app.ts";
import { reads } from "../../shared/policy/peers.ts";
import { runBatch } from "../../shared/reconcile/batch.ts";
import { type Context, everywhere, inScope } from "../../shared/reconcile/context.ts";
import { type EventOf, SOURCE_CHANGED } from "../../shared/reconcile/event.ts";
import { checkOf, type Task } from "../../shared/reconcile/tasks.ts";
import { indexLabel, patternLabel } from "../../shared/state/index-labels.ts";

/** Where the consumers are: as the bridge hints, or else wherever the index labels say. */
async function consumersOf(
  context: Context,
  { data: source, consumers }: EventOf<typeof SOURCE_CHANGED>,
): Promise<Task[]> {
  const { kinds, options } = context;
  const { namespace } = source;
  const label = indexLabel(source);
  const hinted = parseHint(consumers)?.map(async ({ name, ...hint }): Promise<Task[]> => {
    const kind = await kinds.named(hint);
    if (!kind) return [];
    return [name ? { job: "check", kind, namespace, name } : { job: "list", kind, namespace, label }];
  });
  if (hinted) return (await Promise.all(hinted)).flat();

  const places: { namespace: string | undefined; label: string }[] = [{ namespace, label }];
  if (reads(options, "reloader")) places.push({ namespace, label: `${patternLabel(source.kind)},!${label}` });
  for (const scope of options.crossNamespace ? everywhere(context) : [])
    places.push({ namespace: scope, label: indexLabel({ ...source, from: namespace }) });
  const served = await kinds.served();
  const unlabelled = await Promise.all(
    places.map((place) => context.records.unlabelled(kinds, place.namespace, place.label)),
  );
  return [
    ...places.flatMap((place) => served.map((kind): Task => ({ job: "list", kind, ...place }))),
    ...unlabelled.flat().map(checkOf),
  ];
}

/** Finds a source's consumers, and reconciles each. */
export function sourceChanged(context: Context): EventFunction {
  const handlers = on(SOURCE_CHANGED, async (event) => {
    if (!inScope(context, event.data.namespace)) return [];
    return (await runBatch(context, event, await consumersOf(context, event))).unfinished;
  });
  return { handlers };
}
