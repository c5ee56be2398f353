import * as z from "zod";
import { isObjectName } from "../../shared/kube/resources.ts";
import { KEY_SECRET } from "../../shared/names.ts";
import { SOURCE_CHANGED } from "../../shared/reconcile/event.ts";
import { type Mount, mountSchema } from "../../shared/sources/csi.ts";
import { isPinName } from "../../shared/sources/pin.ts";
import {
  PROVIDER_CLASS,
  SOURCE_RESOURCES,
  type SourceKind,
  type SourceRef,
} from "../../shared/sources/source.ts";
import type { BridgeContext } from "./context.ts";
import type { Handlers } from "./list-watch.ts";

/** With more consumers than this, the patches take long enough for the first rollouts to get in their way. */
const FAN_OUT = 32;

/** Annotations are dropped on arrival: those of a Secret can hold its values. */
const reference = z
  .object({ metadata: z.object({ name: z.string(), namespace: z.string().default("") }) })
  .transform(({ metadata }) => metadata);

/** A change that nobody consumes ends here. */
function forward(
  { queue, index, options }: BridgeContext,
  namespace: string,
  source: SourceRef,
  created: boolean,
): void {
  const concern = options.forwardAll ? {} : index.concerns(namespace, source, created);
  const { apiVersion } = SOURCE_RESOURCES[source.kind];
  if (!concern) return;
  const { consumers, count = 0 } = concern;
  const data = { apiVersion, kind: source.kind, namespace, name: source.name };
  queue.add(
    { type: SOURCE_CHANGED, data, ...(consumers && { consumers }) },
    0,
    count > FAN_OUT ? "fan-out" : undefined,
  );
}

export function sourceHandlers(
  context: BridgeContext,
  kind: SourceKind,
  onKeyChanged: () => void,
): Handlers<z.infer<typeof reference>> {
  return {
    schema: reference,
    onChange({ namespace, name }, type) {
      const isKey = kind === "Secret" && name === KEY_SECRET && namespace === context.options.keyNamespace;
      if (isKey && type !== "ADDED") onKeyChanged();
      if (kind === "Secret") context.reminders.seeSecret(namespace, name);
      if (!isPinName(name)) forward(context, namespace, { kind, name }, type === "ADDED");
    },
  };
}

/** Only a pod status's body tells which class it is about. It holds no values. */
export function mountHandlers(context: BridgeContext): Handlers<Mount> {
  return {
    schema: mountSchema,
    metadataOnly: false,
    onChange({ namespace, providerClass: name }) {
      if (isObjectName(name)) forward(context, namespace, { kind: PROVIDER_CLASS, name }, false);
    },
  };
}
