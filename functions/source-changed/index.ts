import { reads } from "../../shared/policy/peers.ts";
import { type Hint, parseHint } from "../../shared/events/hint.ts";
import { SOURCE_CHANGED } from "../../shared/reconcile/event.ts";
import { eventFunction, type FunctionApp } from "../../shared/events/event-function.ts";
import { indexLabel, patternLabel } from "../../shared/state/index-labels.ts";
import { type Context, everywhere, inScope } from "../../shared/reconcile/context.ts";
import { Convergence } from "../../shared/reconcile/convergence.ts";
import type { SourceRef } from "../../shared/sources/source.ts";

type Place = SourceRef & { namespace: string };

async function followHint(
  { kinds }: Context,
  convergence: Convergence,
  source: Place,
  hints: Hint[],
): Promise<void> {
  const { namespace } = source;
  const found = await Promise.all(
    hints.map(async (hint) => ({ kind: await kinds.named(hint), name: hint.name })),
  );
  await convergence.check(found.flatMap(({ kind, name }) => (kind && name ? { kind, namespace, name } : [])));
  await convergence.checkAll(
    found.flatMap(({ kind, name }) => (kind && !name ? kind : [])),
    namespace,
    indexLabel(source),
  );
}

async function search(context: Context, convergence: Convergence, source: Place): Promise<void> {
  const { namespace } = source;
  const kinds = await context.kinds.served();
  await convergence.checkAll(kinds, namespace, indexLabel(source));
  if (reads(context.options, "reloader")) {
    // Those that it matches already have just been checked.
    await convergence.checkAll(kinds, namespace, `${patternLabel(source.kind)},!${indexLabel(source)}`);
  }
  for (const scope of context.options.crossNamespace ? everywhere(context) : [])
    await convergence.checkAll(kinds, scope, indexLabel({ ...source, from: namespace }));
}

/** Finds a source's consumers through the label index, and checks each. */
export function sourceChanged(context: Context): FunctionApp {
  return eventFunction(context, SOURCE_CHANGED, async (event) => {
    if (!inScope(context, event.data.namespace)) return [];
    const convergence = new Convergence(context, event);
    const hints = parseHint(event.consumers);
    await (hints
      ? followHint(context, convergence, event.data, hints)
      : search(context, convergence, event.data));
    return convergence.finish();
  });
}
