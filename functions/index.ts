import { type EventFunction, serverApp } from "../shared/events/server-app.ts";
import { localSink, type Sink } from "../shared/events/sink.ts";
import type { Notifier } from "../shared/notify/notifier.ts";
import type { Context } from "../shared/reconcile/context.ts";
import { apply } from "./apply/index.ts";
import { audit } from "./audit/index.ts";
import { deadLetter } from "./dead-letter/index.ts";
import { notify } from "./notify/index.ts";
import { pin } from "./pin/index.ts";
import { sourceChanged } from "./source-changed/index.ts";
import { sweep } from "./sweep/index.ts";
import { workloadChanged } from "./workload-changed/index.ts";

/** Makes a function. `sink` and `notifier` are there if the installation has them. */
type Factory = (context: Context, sink?: Sink, notifier?: Notifier) => EventFunction;

export const FUNCTIONS = {
  "source-changed": sourceChanged,
  "workload-changed": workloadChanged,
  sweep,
  audit: (context, sink) => audit(context, sink ?? inPlace(context)),
  "dead-letter": deadLetter,
  notify: (_context, _sink, notifier) => notify(notifier),
  apply,
  pin,
} satisfies Record<string, Factory>;
export type FunctionName = keyof typeof FUNCTIONS;
export const ALL_FUNCTIONS = Object.keys(FUNCTIONS) as FunctionName[];
/** Those that run unless some are named. `pin` makes copies, so it has to be asked for. */
export const FUNCTION_NAMES = ALL_FUNCTIONS.filter((name) => name !== "pin");

/** Handles any of our events in this process. */
export function inPlace(context: Context): Sink {
  return localSink(
    serverApp([sourceChanged(context), workloadChanged(context), sweep(context), apply(context)], context),
  );
}
