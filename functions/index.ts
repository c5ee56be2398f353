import type { FunctionApp } from "../shared/http/event-function.ts";
import type { Context } from "../shared/reconcile/context.ts";
import { sourceChanged } from "./source-changed/index.ts";
import { sweep } from "./sweep/index.ts";
import { workloadChanged } from "./workload-changed/index.ts";

/** Every function's factory, by the name that `reroll serve` takes. */
export const FUNCTIONS = {
  "source-changed": sourceChanged,
  "workload-changed": workloadChanged,
  sweep,
} satisfies Record<string, (context: Context) => FunctionApp>;

export type FunctionName = keyof typeof FUNCTIONS;

export const FUNCTION_NAMES = Object.keys(FUNCTIONS) as FunctionName[];
