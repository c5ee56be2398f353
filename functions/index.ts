import { type EventFunction, serverApp } from "../shared/events/server-app.ts";
import { localSink, type Sink } from "../shared/events/sink.ts";
import type { Notifier } from "../shared/notify/notifier.ts";
import type { Context } from "../shared/reconcile/context.ts";
import { apply } from "./apply/index.ts";
import { audit } from "./audit/index.ts";
import { deadLetter } from "./dead-letter/index.ts";
import { notify } from "./notify/index.ts";
import { sourceChanged } from "./source-changed/index.ts";
import { sweep } from "./sweep/index.ts";
import { workloadChanged } from "./workload-changed/index.ts";

export const FUNCTION_NAMES = [
  "source-changed",
  "workload-changed",
  "sweep",
  "audit",
  "dead-letter",
  "notify",
  "apply",
] as const;
export type FunctionName = (typeof FUNCTION_NAMES)[number];

/** Handles any of our events in this process. */
export function inPlace(context: Context): Sink {
  return localSink(
    serverApp([sourceChanged(context), workloadChanged(context), sweep(context), apply(context)], context),
  );
}

/** The named functions. Without a `sink`, `audit` handles its events in place. */
export function createFunctions(
  names: readonly FunctionName[],
  context: Context,
  sink?: Sink,
  notifier?: Notifier,
): EventFunction[] {
  const factories: Record<FunctionName, (context: Context) => EventFunction> = {
    "source-changed": sourceChanged,
    "workload-changed": workloadChanged,
    sweep,
    audit: () => audit(context, sink ?? inPlace(context)),
    "dead-letter": deadLetter,
    apply,
    notify: () => notify(notifier),
  };
  return names.map((name) => factories[name](context));
}

/** Whether any of them talks to the API server. The others can run with no credentials at all. */
export function needsCluster(names: readonly FunctionName[], hasSink: boolean): boolean {
  return names.some((name) => name !== "dead-letter" && name !== "notify" && !(name === "audit" && hasSink));
}
