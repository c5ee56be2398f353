import { readNamespace } from "../../shared/decision/namespace-settings.ts";
import { metadataOnly } from "../../shared/kube/metadata.ts";
import { matchesLabels } from "../../shared/kube/selector.ts";
import { ENABLED } from "../../shared/names.ts";
import { SWEEP } from "../../shared/reconcile/event.ts";
import type { BridgeContext } from "./context.ts";
import type { Handlers } from "./list-watch.ts";

const NOTHING = JSON.stringify(readNamespace(null));

/** Sweeps a namespace when what it says to reroll changes. */
export function namespaceHandlers(
  { queue, options }: BridgeContext,
  scope: string | undefined,
): Handlers<{ name: string; settings: string }> {
  let known = new Map<string, string>();
  return {
    query: { fieldSelector: scope && `metadata.name=${scope}` },
    schema: metadataOnly.transform((metadata) => {
      const said = JSON.stringify(readNamespace(metadata));
      const selected = options.namespaceSelector && matchesLabels(options.namespaceSelector, metadata.labels);
      const settings = [metadata.labels[ENABLED], said !== NOTHING && said, selected && "selected"];
      return { name: metadata.name, settings: settings.filter(Boolean).join() };
    }),
    onList(namespaces) {
      known = new Map(namespaces.map(({ name, settings }) => [name, settings]));
    },
    onChange({ name, settings }, type) {
      if ((known.get(name) ?? "") !== settings) queue.add({ type: SWEEP, data: { namespace: name } });
      if (type === "DELETED") known.delete(name);
      else known.set(name, settings);
    },
  };
}
