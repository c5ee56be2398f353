import { setMaxListeners } from "node:events";
import { findConnection } from "../infra/node/connection.ts";
import { listen } from "../infra/node/listen.ts";
import { createLogger } from "../infra/node/logger.ts";
import { nodeTransport } from "../infra/node/transport.ts";
import { describeError } from "../shared/errors.ts";
import type { FunctionApp } from "../shared/http/event-function.ts";
import { serverApp } from "../shared/http/server-app.ts";
import { ApiClient } from "../shared/kube/client.ts";
import type { Logger } from "../shared/log.ts";
import { type Context, createContext } from "../shared/reconcile/context.ts";
import { SECOND, sleep } from "../shared/time.ts";
import type { CommonFlags } from "./flags.ts";

/** Something with a life of its own beside the HTTP server. */
export interface Feed {
  start(): Promise<void>;
  notReady(): string | undefined;
  stop(): Promise<void>;
}

/** What a long-running command is made of. */
export interface Parts {
  functions?: (context: Context) => FunctionApp[];
  feed?: (context: Context, app: FunctionApp) => Feed;
}

/** Inside the 30 s that Kubernetes allows by default. */
const SHUTDOWN_LIMIT = 25 * SECOND;

function loggerFor({ logLevel, logFormat }: CommonFlags): Logger {
  const { stderr, env } = process;
  return createLogger({
    level: logLevel,
    format: logFormat ?? (stderr.isTTY ? "text" : "json"),
    color: stderr.isTTY && !env.NO_COLOR,
    write: (line) => stderr.write(`${line}\n`),
  });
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

/** Resolves, once ready, to the function that shuts it all down. */
async function start(
  flags: CommonFlags,
  parts: Parts,
  log: Logger,
  stopping: AbortSignal,
): Promise<() => Promise<unknown>> {
  const transport = await nodeTransport(await findConnection(flags, process.env));
  const context = createContext(new ApiClient(transport), log, flags, stopping);
  let started = false;
  const notReady = (): string | undefined => {
    if (stopping.aborted) return "Stopping.";
    return started ? feed?.notReady() : "Starting.";
  };
  const app = serverApp(parts.functions?.(context) ?? [], log, notReady);
  const feed: Feed | undefined = parts.feed?.(context, app);

  const listener = await listen(app, flags.host, flags.port);
  if (parts.functions) await context.keys.read();
  await feed?.start();
  started = true;
  log.info("Ready", {
    url: listener.url,
    cluster: transport.server,
    namespaces: flags.namespaces.join(",") || undefined,
    dryRun: flags.dryRun || undefined,
  });
  return () => Promise.all([feed?.stop(), listener.close()]);
}
