import { FUNCTION_NAMES, type FunctionName } from "../../functions/index.ts";
import { createLogger, jsonFormat, LEVELS, type Logger } from "../../shared/log.ts";
import type { Options } from "../../shared/reconcile/context.ts";
import * as parse from "../settings.ts";

/** What Workers and Lambda take from their variables, which are named as the command's are. */
export interface CloudSettings extends Options {
  functions: readonly FunctionName[];
  server: string | undefined;
  sink: URL | undefined;
  authToken: string | undefined;
  noAuth: boolean;
  log: Logger;
}

export function cloudSettings(env: object): CloudSettings {
  const get = <T>(name: string, read: (text: string) => T): T | undefined =>
    parse.variable(env, `REROLL_${name}`, read);
  const level = get("LOG_LEVEL", (text) => parse.oneOf(text, LEVELS)) ?? "info";
  return {
    functions:
      get("FUNCTIONS", (text) => parse.list(text).map((name) => parse.oneOf(name, FUNCTION_NAMES))) ??
      FUNCTION_NAMES,
    namespaces: get("NAMESPACES", (text) => parse.list(text).map(parse.namespace)) ?? [],
    all: get("ALL", parse.boolean) ?? false,
    settle: get("SETTLE", parse.duration) ?? parse.duration(parse.DEFAULT_SETTLE),
    keyNamespace: get("KEY_NAMESPACE", parse.namespace) ?? parse.DEFAULT_KEY_NAMESPACE,
    dryRun: get("DRY_RUN", parse.boolean) ?? false,
    server: get("SERVER", parse.serverUrl),
    sink: get("SINK", parse.httpUrl),
    authToken: get("AUTH_TOKEN", parse.token),
    noAuth: get("NO_AUTH", parse.boolean) ?? false,
    log: createLogger(level, jsonFormat, (line) => console.log(line)),
  };
}
