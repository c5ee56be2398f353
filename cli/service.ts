import { eachCluster } from "../infra/clusters.ts";
import { listedClusters, reacher } from "../infra/node/clusters.ts";
import { fileOutlet } from "../infra/node/file-outlet.ts";
import { readText } from "../infra/node/files.ts";
import { isLoopback, listen } from "../infra/node/listen.ts";
import { scraper } from "../infra/node/prometheus.ts";
import { prometheusAccess } from "../infra/node/prometheus-access.ts";
import { nodeSinkOptions } from "../infra/node/sink.ts";
import { sinkLogin } from "../infra/node/sink-login.ts";
import { textFormat } from "../infra/node/text-log.ts";
import { tokensInFile } from "../infra/node/tokens.ts";
import * as parse from "../infra/parse.ts";
import { SECRETS, type Values } from "../infra/settings-table.ts";
import { spansFor } from "../infra/tracing/index.ts";
import { readVariables } from "../infra/variables.ts";
import { appOf, NO_TOKEN } from "../infra/wiring.ts";
import { backoff } from "../shared/backoff.ts";
import { describeError, RerollError } from "../shared/errors.ts";
import { createLogger, jsonFormat, type Logger } from "../shared/log.ts";
import { SECOND, sleep } from "../shared/time.ts";
import { VERSION } from "./package-version.ts";
import { type Flags, type Parts, type Served, serveCluster } from "./service/cluster.ts";

const LONGEST_RETRY = 15 * SECOND;
/** Inside the 30 s that Kubernetes allows by default. */
const SHUTDOWN_LIMIT = 25 * SECOND;

function loggerFor({ logLevel, logFormat }: Flags): Logger {
  const { stderr, env } = process;
  const text = logFormat ? logFormat === "text" : stderr.isTTY;
  const format = text ? textFormat(stderr.isTTY && !env.NO_COLOR) : jsonFormat;
  return createLogger(logLevel, format, (line) => stderr.write(`${line}\n`));
}

/** Runs until SIGTERM or SIGINT, then finishes the work in hand. A failure to start is one line. */
export async function runService(flags: Flags, parts: Parts): Promise<never> {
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

/** A file that a flag names comes before the variable. */
async function secretsFor({ notifyUrlFile }: Flags): Promise<Values<typeof SECRETS>> {
  const notifyUrl = notifyUrlFile
    ? parse.named(
        "--notify-url-file",
        await readText(notifyUrlFile, "the notification URL's file"),
        parse.httpUrl,
      )
    : readVariables(process.env, { notifyUrl: SECRETS.notifyUrl }).notifyUrl;
  return {
    notifyUrl,
    ...readVariables(process.env, {
      authToken: SECRETS.authToken,
      prometheusToken: SECRETS.prometheusToken,
      fleetKey: SECRETS.fleetKey,
    }),
  };
}

/** A cluster that cannot be served is tried again, and keeps no other from starting. */
async function keepTrying(cluster: Served, stopping: AbortSignal): Promise<void> {
  for (let failures = 0; !stopping.aborted; failures++) {
    try {
      await cluster.start();
      return cluster.wiring.context.log.info("Serving a cluster");
    } catch (error) {
      cluster.wiring.context.log.error("Cannot serve a cluster, and will retry", {
        error: describeError(error),
      });
      await sleep(backoff(failures, LONGEST_RETRY), stopping);
    }
  }
}

/** Resolves, once ready, to the function that shuts it all down. */
async function start(
  flags: Flags,
  parts: Parts,
  log: Logger,
  stopping: AbortSignal,
): Promise<() => Promise<unknown>> {
  const { env } = process;
  const { functions } = parts;
  if (functions.join() === "apply" && !flags.bundles)
    throw new RerollError("The apply function is off without --bundles.");
  const settings = { ...flags, ...(await secretsFor(flags)), functions };
  if (!settings.notifyUrl && (functions.join() === "notify" || flags.notifyFormat || flags.notifyOn))
    throw new RerollError("Notifications need a target. Set REROLL_NOTIFY_URL, or --notify-url-file.");
  if (Boolean(flags.queue) !== Boolean(flags.queueTarget))
    throw new RerollError("--queue and --queue-target go together.");
  const isExposed = functions.length > 0 && !isLoopback(flags.host);
  if (isExposed && flags.auth && !(settings.authToken || flags.authTokenFile || flags.authSecret))
    throw NO_TOKEN;
  const each = eachCluster(settings, await listedClusters(flags.clusters));
  if (each.length > 1 && functions.includes("pin"))
    throw new RerollError("The pin function serves one cluster. Run one in each.");

  const shared = {
    source: parts.watches ? "/reroll/bridge" : "/reroll/audit",
    journalOutlet: flags.journal ? fileOutlet(flags.journal) : undefined,
    http: { ...nodeSinkOptions(env), authorize: await sinkLogin(flags, env) },
    prometheusAccess: await prometheusAccess(settings, env),
    log,
    spans: await spansFor(env, log),
    tokens: flags.authTokenFile ? tokensInFile(flags.authTokenFile) : undefined,
    reach: reacher(each, env),
  };
  const clusters = await Promise.all(each.map((one) => serveCluster(one, parts, shared)));
  const wirings = clusters.map(({ wiring }) => wiring);
  const flush = (): Promise<unknown> => Promise.all(wirings.map((one) => one.flush()));
  const app = appOf(wirings, "if set", {
    log,
    notReady() {
      const reasons = clusters.map((one) => one.notReady());
      return stopping.aborted ? "Stopping." : reasons.every(Boolean) ? reasons[0] : undefined;
    },
    scrape: scraper(
      VERSION,
      clusters.map(({ metrics }) => metrics),
    ),
    beforeAnswer: flags.flush ? flush : undefined,
  });
  if (shared.tokens || settings.authToken) await Promise.all(wirings.map((one) => one.tokens?.()));
  const [only] = clusters.length === 1 ? clusters : [];
  const listener = await listen(
    app,
    flags.host,
    flags.port,
    log,
    only && parts.certificates?.(only.wiring.context),
  );

  await (only?.start() ?? Promise.race(clusters.map((one) => keepTrying(one, stopping))));
  log.info("Ready", {
    url: listener.url,
    cluster: only?.server || undefined,
    namespaces: flags.namespaces.join(",") || undefined,
    dryRun: flags.dryRun || undefined,
  });
  return async () => {
    await Promise.all([...clusters.map((one) => one.stopFeed()), listener.close()]);
    await Promise.all(clusters.map((one) => one.drain()));
    await flush();
  };
}
