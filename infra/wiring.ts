import type { Hono } from "hono";
import { FUNCTIONS, type FunctionName, inPlace } from "../functions/index.ts";
import { RerollError } from "../shared/errors.ts";
import type { Tokens } from "../shared/events/auth.ts";
import { clustersApp } from "../shared/events/clusters-app.ts";
import type { Observers } from "../shared/events/receive.ts";
import { type ServerOptions, serverApp } from "../shared/events/server-app.ts";
import { dryRunSink, httpSink, type RemoteSink, type Sink } from "../shared/events/sink.ts";
import type { Fleet } from "../shared/facts/cluster.ts";
import type { Prometheus, PrometheusAccess } from "../shared/facts/prometheus.ts";
import { prometheusAt } from "../shared/facts/prometheus.ts";
import { decisionEvent } from "../shared/journal/record.ts";
import { ApiClient } from "../shared/kube/client.ts";
import type { Transport } from "../shared/kube/transport.ts";
import { createLogger, jsonFormat, withFields } from "../shared/log.ts";
import { Notifier } from "../shared/notify/notifier.ts";
import { type Context, createContext } from "../shared/reconcile/context.ts";
import type { Enqueue, RerollEvent } from "../shared/reconcile/event.ts";
import { MILESTONES } from "../shared/record/record.ts";
import { NO_SPANS } from "../shared/trace.ts";
import { tokensOf } from "./clusters.ts";
import type { COMMON, SECRETS, Values } from "./settings-table.ts";
import { httpOutlet, type Outlet, Spool } from "./spool.ts";

export interface Settings extends Values<typeof COMMON & typeof SECRETS> {
  functions: readonly FunctionName[];
  sink?: URL | undefined;
  /** The names of all clusters, where several are served. */
  among?: string[];
}

/** What is particular to Node, Lambda or Workers. */
export interface Host extends Observers, Partial<Pick<Context, "admits">> {
  /** The CloudEvents `source` of what it sends to the sink. */
  source: string;
  transport: Transport;
  http: Pick<RemoteSink, "post" | "extensions" | "authorize">;
  /** Where the tokens are, if not in the settings: in a file for all clusters, or in each cluster for itself. */
  tokens?: Tokens | undefined;
  tokensIn?: ((api: ApiClient) => Tokens) | undefined;
  reach(cluster: string): Promise<Transport>;
  prometheusAccess: PrometheusAccess;
  journalOutlet: Outlet | undefined;
  /** Makes the host's queue. `deliver` takes an event to the sink, or else handles it here. */
  queue(deliver: Sink, context: Context, tokens: Tokens | undefined): Enqueue;
}

export interface Wiring {
  settings: Settings;
  context: Context;
  /** That of `--sink`. */
  sink: Sink | undefined;
  /** Handles an event in this process. */
  inPlace: Sink;
  enqueue: Enqueue;
  tokens: Tokens | undefined;
  /** The chosen functions behind their routes. */
  app(options?: Partial<ServerOptions>): Hono;
  /** Sends the journal entries, spans and counts that are waiting. Call it before the process or invocation ends. */
  flush(): Promise<unknown>;
}

const MOST_CHECKS = 10;

function prometheusFor(
  { prometheusUrl, prometheusTenant, check = [] }: Settings,
  host: Host,
): Prometheus | undefined {
  if (check.length > 0 && !prometheusUrl) throw new RerollError("--check needs --prometheus-url.");
  if (check.length > MOST_CHECKS) throw new RerollError(`There can be ${MOST_CHECKS} checks at most.`);
  const twice = check.find(({ name }, i) => check.findIndex((each) => each.name === name) < i);
  if (twice) throw new RerollError(`Two checks are named ${twice.name}.`);
  return prometheusUrl && prometheusAt(prometheusUrl, prometheusTenant, host.prometheusAccess);
}

function fleetOf(key: Uint8Array, { reach }: Host): Fleet {
  const clients = new Map<string, ApiClient>();
  return {
    key,
    async reach(cluster) {
      const client = clients.get(cluster) ?? new ApiClient(await reach(cluster));
      clients.set(cluster, client);
      return client;
    },
  };
}

/** Each span names the cluster. So does each line of the log, where there are several. */
function withClusterName(
  { log, spans = NO_SPANS }: Host,
  cluster: string | undefined,
  isOneOfMany: boolean,
): Pick<Host, "log" | "spans"> {
  const own: Record<string, string> = cluster ? { "k8s.cluster.name": cluster } : {};
  return {
    log: isOneOfMany ? withFields(log, { cluster }) : log,
    spans: {
      start: (name, parent, attributes) => spans.start(name, parent, { ...own, ...attributes }),
      root: (name, trace, attributes) => spans.root(name, trace, { ...own, ...attributes }),
      flush: spans.flush,
    },
  };
}

/** One set of routes for all clusters. `demands` says whether a sender needs its cluster's token. */
export function appOf(
  all: Wiring[],
  demands: "always" | "if set" | "never",
  options: Partial<ServerOptions> = {},
): Hono {
  const apps = all.map((each): [string, Hono] => [
    each.settings.clusterName ?? "",
    each.app({
      ...options,
      tokens: demands === "never" ? undefined : demandedTokens(each, demands === "always"),
    }),
  ]);
  const [first] = all;
  if (!first || !apps[0]) throw new RerollError("There is no cluster to serve.");
  return all.length === 1 ? apps[0][1] : clustersApp(new Map(apps), { ...first.context, ...options });
}

/** Joins the journal, the notifier, the sink and the functions, in the same way for every host. */
export function wire(settings: Settings, given: Host): Wiring {
  const { authToken, notifyUrl, fleetKey, prometheusToken: _, ...options } = settings;
  const { clusterName: cluster, among } = settings;
  const onlyCluster = among && cluster;
  const host = { ...given, ...withClusterName(given, cluster, onlyCluster !== undefined) };
  const { log, source, http } = host;
  const named = (event: RerollEvent): RerollEvent => (cluster ? { ...event, cluster } : event);

  const spools: Spool[] = [];
  const journal: Context["journal"] = (entry) => {
    if (spools.length === 0 || (settings.journalChangesOnly && entry.write.result === "none")) return;
    const event = decisionEvent(entry, entry.snapshot.now);
    for (const spool of spools) spool.add(event);
  };
  const context = createContext(host.transport, options, {
    ...host,
    journal,
    notifyOn: notifyUrl && (settings.notifyOn ?? MILESTONES),
    prometheus: prometheusFor(settings, host),
    fleet: fleetKey && fleetOf(fleetKey, host),
  });
  const shared = host.tokens ?? (authToken && (async () => authToken));
  const tokens =
    shared && among && cluster ? tokensOf(cluster, among, shared) : (shared ?? host.tokensIn?.(context.api));

  const decisionOutlet = settings.decisionSink && httpOutlet(settings.decisionSink, http.post, host, tokens);
  for (const outlet of [host.journalOutlet, decisionOutlet]) if (outlet) spools.push(new Spool(outlet, host));
  const notifier = notifyUrl && new Notifier(notifyUrl, { ...options, tokens }, http.post, host);
  const remote = settings.sink && httpSink({ url: settings.sink, source, tokens, ...http }, log);
  const sink: Sink | undefined =
    remote && (settings.dryRun ? dryRunSink(log) : (event) => remote(named(event)));

  const queue = host.queue((event) => (sink ?? here)(event), context, tokens);
  const enqueue: Enqueue = (event, ...when) => queue(named(event), ...when);
  const here: Sink = inPlace(context, enqueue, notifier);
  const forward: Sink = async (event) => {
    if (!sink) return here(event);
    if (context.admits(1)) return sink(event);
    await enqueue(event, 0);
    return [];
  };
  const functions = settings.functions.map((name) =>
    FUNCTIONS[name]({ ...context, onlyCluster }, { forward, notifier }),
  );
  return {
    settings,
    context,
    sink,
    inPlace: here,
    enqueue,
    tokens,
    app: (serverOptions) => serverApp(functions, { ...context, onlyCluster, enqueue, ...serverOptions }),
    flush: () => Promise.all([...spools, context.spans, context.metrics].map((each) => each.flush())),
  };
}

/** Lambda and Workers log to the console. */
export function consoleOutput({ logLevel, journal }: Settings): Pick<Host, "log" | "journalOutlet"> {
  return {
    log: createLogger(logLevel, jsonFormat, (line) => console.log(line)),
    journalOutlet: journal ? async (json) => console.log(json) : undefined,
  };
}

/** Whether any of the functions talks to the API server. The others can run with no credentials at all. */
export function needsCluster({ functions, sink }: Settings): boolean {
  return functions.some((name) => name !== "dead-letter" && name !== "notify" && !(name === "audit" && sink));
}

export const NO_TOKEN = new RerollError(
  "Beyond loopback, reroll demands a bearer token. Set REROLL_AUTH_TOKEN, or --no-auth (REROLL_NO_AUTH=true) if the platform guards it.",
);

/** The tokens that a server demands. Where it is `exposed`, doing without must be asked for. */
export function demandedTokens({ settings, tokens, context }: Wiring, exposed: boolean): Tokens | undefined {
  if (!settings.auth && tokens)
    context.log.warn("A token is set, but with --no-auth no request has to show it");
  if (settings.auth && exposed && !tokens) throw NO_TOKEN;
  return settings.auth ? tokens : undefined;
}

/** The cluster that a queue's message is about. */
export function clusterOfMessage<T extends Pick<Wiring, "settings">>(all: T[], message: unknown): T {
  const found = all.find(
    ({ settings }) => !settings.among || settings.clusterName === Object(message).event?.cluster,
  );
  if (found) return found;
  throw new RerollError("A message names no cluster that is served here.");
}
