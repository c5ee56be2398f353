import { setMaxListeners } from "node:events";
import { createFunctions, type FunctionName, needsCluster } from "../functions/index.ts";
import { findConnection } from "../infra/node/connection.ts";
import { fileOutlet } from "../infra/node/file-outlet.ts";
import { readText } from "../infra/node/files.ts";
import { isLoopback, listen } from "../infra/node/listen.ts";
import { prometheus } from "../infra/node/prometheus.ts";
import { nodeSinkOptions } from "../infra/node/sink.ts";
import { textFormat } from "../infra/node/text-log.ts";
import { nodeTransport } from "../infra/node/transport.ts";
import * as parse from "../infra/settings.ts";
import { httpOutlet, spooledJournal } from "../infra/spool.ts";
import { describeError, RerollError } from "../shared/errors.ts";
import type { Observers } from "../shared/events/receive.ts";
import { serverApp } from "../shared/events/server-app.ts";
import { dryRunSink, httpSink, type Sink } from "../shared/events/sink.ts";
import { NO_CLUSTER } from "../shared/kube/transport.ts";
import { createLogger, jsonFormat, type Logger } from "../shared/log.ts";
import { Notifier } from "../shared/notify/notifier.ts";
import { type Context, createContext } from "../shared/reconcile/context.ts";
import { SECOND, sleep } from "../shared/time.ts";
import type { CommonFlags } from "./flags.ts";

/** Something that makes events, beside the HTTP server. */
export interface Feed {
  start(): Promise<void>;
  notReady?(): string | undefined;
  stop(): Promise<void>;
}

export function allOf(...feeds: Feed[]): Feed {
  return {
    async start() {
      for (const feed of feeds) await feed.start();
    },
    notReady: () => feeds.map((feed) => feed.notReady?.()).find(Boolean),
    async stop() {
      await Promise.all(feeds.map((feed) => feed.stop()));
    },
  };
}

/** What a long-running command is made of. */
export interface Parts {
  functions: readonly FunctionName[];
  /** The feed needs the cluster, even if no function does. */
  watches: boolean;
  /** `sink` is that of `--sink`. */
  feed(context: Context, sink: Sink | undefined): Feed;
}

/** Inside the 30 s that Kubernetes allows by default. */
const SHUTDOWN_LIMIT = 25 * SECOND;

function loggerFor({ logLevel, logFormat }: CommonFlags): Logger {
  const { stderr, env } = process;
  const text = logFormat ? logFormat === "text" : stderr.isTTY;
  const format = text ? textFormat(stderr.isTTY && !env.NO_COLOR) : jsonFormat;
  return createLogger(logLevel, format, (line) => stderr.write(`${line}\n`));
}

/** Runs until SIGTERM or SIGINT, then finishes the work in hand. A failure to start is one line. */
export async function runService(flags: CommonFlags, parts: Parts): Promise<never> {
  const log = loggerFor(flags);
  const exit = (code: number): Promise<never> =>
    new Promise(() => process.stderr.write("", () => process.exit(code)));
  const fail = (error: unknown): Promise<never> => {
    log.error(describeError(error));
    return exit(1);
  };
  // Node's own report would print the error's message, which can quote a source.
  process.on("uncaughtException", fail);
  process.stderr.on("error", () => undefined);

  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const signalled = new Promise<void>((resolve) => stop.signal.addEventListener("abort", () => resolve()));
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => stop.abort());

  try {
    const shutDown = await Promise.race([start(flags, parts, log, stop.signal), signalled]);
    await signalled;
    log.info("Stopping");
    const finished = await Promise.race([shutDown?.().then(() => true) ?? true, sleep(SHUTDOWN_LIMIT)]);
    if (!finished) log.warn("Stopped with work in hand, which the next sweep picks up");
    return exit(0);
  } catch (error) {
    return fail(error);
  }
}

/** There is no flag for the token itself, since anybody on the machine can read a command line. */
async function authToken({ authTokenFile }: CommonFlags): Promise<string | undefined> {
  if (authTokenFile) return parse.token(await readText(authTokenFile, "the token file"));
  return parse.variable(process.env, "REROLL_AUTH_TOKEN", parse.token);
}

/** A chat's URL is a credential, so there is no flag for it either. */
async function notifierFor(
  flags: CommonFlags,
  { functions }: Parts,
  observers: Observers,
): Promise<Notifier | undefined> {
  const { env } = process;
  const file = flags.notifyUrlFile && (await readText(flags.notifyUrlFile, "the notification URL's file"));
  const url = flags.notifyUrlFile
    ? parse.variable({ "--notify-url-file": file || "-" }, "--notify-url-file", parse.httpUrl)
    : parse.variable(env, "REROLL_NOTIFY_URL", parse.httpUrl);
  if (url) return new Notifier(url, flags, nodeSinkOptions(env).post, observers);
  if (functions.join() !== "notify" && !flags.notifyFormat && !flags.notifyOn) return undefined;
  throw new RerollError("Notifications need a target. Set REROLL_NOTIFY_URL, or --notify-url-file.");
}

/** Resolves, once ready, to the function that shuts it all down. */
async function start(
  flags: CommonFlags,
  parts: Parts,
  log: Logger,
  stopping: AbortSignal,
): Promise<() => Promise<unknown>> {
  const { env } = process;
  const { functions } = parts;
  if (functions.join() === "apply" && !flags.bundles)
    throw new RerollError("The apply function is off without --bundles.");
  const token = await authToken(flags);
  const demanded = parse.serverToken(token, functions.length > 0 && !isLoopback(flags.host), !flags.auth);
  const source = parts.watches ? "/reroll/bridge" : "/reroll/audit";
  const remote = flags.sink && httpSink({ url: flags.sink, source, token, ...nodeSinkOptions(env) }, log);
  const sink = remote && flags.dryRun ? dryRunSink(log) : remote;

  const decides = needsCluster(functions, sink !== undefined);
  const transport =
    decides || parts.watches ? await nodeTransport(await findConnection(flags, env)) : NO_CLUSTER;
  const metrics = prometheus();
  const { journal: file, decisionSink } = flags;
  const outlets = [
    file ? fileOutlet(file) : undefined,
    decisionSink && httpOutlet(decisionSink, nodeSinkOptions(env).post, { log, metrics }),
  ];
  const notifier = await notifierFor(flags, parts, { log, metrics });
  const { journal, flush } = spooledJournal(outlets, { log, metrics }, notifier);
  const context = createContext(transport, flags, { log, metrics, journal, stopping });
  const feed = parts.feed(context, sink);
  let started = false;
  const notReady = (): string | undefined => {
    if (stopping.aborted) return "Stopping.";
    return started ? feed.notReady?.() : "Starting.";
  };
  const options = { log, metrics, kinds: context.kinds, token: demanded, notReady, scrape: metrics.scrape };
  const listener = await listen(
    serverApp(createFunctions(functions, context, sink, notifier), options),
    flags.host,
    flags.port,
  );

  if (decides) await context.keys.read();
  await feed.start();
  started = true;
  log.info("Ready", {
    url: listener.url,
    cluster: transport.server || undefined,
    namespaces: flags.namespaces.join(",") || undefined,
    dryRun: flags.dryRun || undefined,
  });
  return () => Promise.all([feed.stop(), listener.close()]).then(flush);
}
