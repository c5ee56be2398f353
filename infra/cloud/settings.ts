import { FUNCTION_NAMES, type FunctionName } from "../../functions/index.ts";
import type { RemoteSink } from "../../shared/events/sink.ts";
import { createLogger, jsonFormat, LEVELS, type Logger } from "../../shared/log.ts";
import { NO_METRICS } from "../../shared/metrics.ts";
import { NOTIFY_FORMATS, Notifier, type NotifySettings } from "../../shared/notify/notifier.ts";
import type { Options } from "../../shared/reconcile/context.ts";
import { flagName, POLICY_SETTINGS } from "../policy-settings.ts";
import * as parse from "../settings.ts";
import { httpOutlet, spooledJournal } from "../spool.ts";

/** What Workers and Lambda take from their variables, which are named as the command's are. */
export interface CloudSettings extends Options, NotifySettings {
  functions: readonly FunctionName[];
  server: string | undefined;
  sink: URL | undefined;
  authToken: string | undefined;
  noAuth: boolean;
  /** Write the journal to the log. */
  journal: boolean;
  decisionSink: URL | undefined;
  notifyUrl: URL | undefined;
  log: Logger;
}

export function cloudSettings(env: object): CloudSettings {
  const get = <T>(name: string, read: (text: string) => T): T | undefined =>
    parse.variable(env, `REROLL_${name}`, read);
  const level = get("LOG_LEVEL", (text) => parse.oneOf(text, LEVELS)) ?? "info";
  const policy = POLICY_SETTINGS.map((setting) => [
    setting.option,
    get(flagName(setting).toUpperCase().replaceAll("-", "_"), setting.read),
  ]);
  return {
    ...Object.fromEntries(policy),
    qps: get("QPS", parse.rate),
    bundles: get("BUNDLES", parse.boolean),
    crossNamespace: get("CROSS_NAMESPACE", parse.boolean),
    functions:
      get("FUNCTIONS", (text) => parse.list(text).map((name) => parse.oneOf(name, FUNCTION_NAMES))) ??
      FUNCTION_NAMES,
    namespaces: get("NAMESPACES", (text) => parse.list(text).map(parse.namespace)) ?? [],
    all: get("ALL", parse.boolean) ?? false,
    settle: get("SETTLE", parse.duration) ?? parse.duration(parse.DEFAULT_SETTLE),
    keyNamespace: get("KEY_NAMESPACE", parse.namespace) ?? parse.DEFAULT_KEY_NAMESPACE,
    dryRun: get("DRY_RUN", parse.boolean) ?? false,
    maxInFlight: get("MAX_IN_FLIGHT", parse.cap),
    maxInFlightPerNamespace: get("MAX_IN_FLIGHT_PER_NAMESPACE", parse.cap),
    circuitBreaker: !get("NO_CIRCUIT_BREAKER", parse.boolean),
    notifyUrl: get("NOTIFY_URL", parse.httpUrl),
    notifyFormat: get("NOTIFY_FORMAT", (text) => parse.oneOf(text, NOTIFY_FORMATS)),
    notifyOn: get("NOTIFY_ON", parse.milestones),
    server: get("SERVER", parse.serverUrl),
    sink: get("SINK", parse.httpUrl),
    authToken: get("AUTH_TOKEN", parse.token),
    noAuth: get("NO_AUTH", parse.boolean) ?? false,
    journal: get("JOURNAL", (text) => parse.oneOf(text, ["-"])) !== undefined,
    decisionSink: get("DECISION_SINK", parse.httpUrl),
    log: createLogger(level, jsonFormat, (line) => console.log(line)),
  };
}

/** Flush it before an invocation ends, since nothing runs afterwards. */
export function cloudJournal(
  settings: CloudSettings,
  post: RemoteSink["post"],
): ReturnType<typeof spooledJournal> & { notifier: Notifier | undefined } {
  const { journal, decisionSink, notifyUrl, log } = settings;
  const observers = { log, metrics: NO_METRICS };
  const toLog = async (json: string): Promise<void> => console.log(json);
  const notifier = notifyUrl && new Notifier(notifyUrl, settings, post, observers);
  const outlets = [journal ? toLog : undefined, decisionSink && httpOutlet(decisionSink, post, observers)];
  return { ...spooledJournal(outlets, observers, notifier), notifier };
}
