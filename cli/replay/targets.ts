import { inPlace } from "../../functions/index.ts";
import { findConnection } from "../../infra/node/connection.ts";
import { nodeSinkOptions } from "../../infra/node/sink.ts";
import { sinkLogin } from "../../infra/node/sink-login.ts";
import { tokensInFile, tokensInSecret } from "../../infra/node/tokens.ts";
import { nodeTransport } from "../../infra/node/transport.ts";
import { atOnce } from "../../infra/queue/at-once.ts";
import { BRIDGE, SECRETS, SINK_LOGIN } from "../../infra/settings-table.ts";
import { readVariables } from "../../infra/variables.ts";
import { backoff } from "../../shared/backoff.ts";
import { RerollError } from "../../shared/errors.ts";
import type { Tokens } from "../../shared/events/auth.ts";
import { httpSink, type RemoteSink, type Sink } from "../../shared/events/sink.ts";
import { ApiClient } from "../../shared/kube/client.ts";
import { type Context, createContext } from "../../shared/reconcile/context.ts";
import { type RerollEvent, subjectOf } from "../../shared/reconcile/event.ts";
import { SECOND, sleep } from "../../shared/time.ts";
import { openLookup } from "../lookup/cluster.ts";
import type { LookupFlags } from "../lookup/flags.ts";
import { note, warningsOnly } from "../lookup/output.ts";

/** Where replayed events go. It resolves to whether the event was taken. */
export type Target = (event: RerollEvent) => Promise<boolean>;

const ATTEMPTS = 4;

/** The target will take no event from us. */
export class NotLetIn extends RerollError {}

/** Evaluates events against the cluster as it is now, and writes nothing. */
export async function liveTarget(flags: LookupFlags, journal: Context["journal"]): Promise<Target> {
  const { lookup, transport } = await openLookup(flags, { everywhere: true, alone: true });
  if (lookup.noKey) note(`No baseline can be compared, since ${lookup.noKey}.`);
  const context = createContext(
    transport,
    { ...lookup.context.options, settle: 0 },
    { log: warningsOnly(), journal },
  );
  const enqueue = atOnce(
    (event) => sink(event),
    () => context.api.now(),
  );
  const sink: Sink = inPlace({ ...context, keys: lookup.context.keys }, enqueue);
  return async (event) => (await sink(event)).length === 0;
}

/** By the variables that a bridge takes, so that the command also works inside its pod. */
async function senderTokens(env: NodeJS.ProcessEnv): Promise<Tokens | undefined> {
  const { authToken, authTokenFile, authSecret, keyNamespace } = readVariables(env, {
    ...BRIDGE,
    ...SECRETS,
  });
  if (authTokenFile) return tokensInFile(authTokenFile);
  if (authToken || !authSecret) return authToken && (async () => authToken);
  const api = new ApiClient(await nodeTransport(await findConnection({}, env)));
  return tokensInSecret(api, keyNamespace, authSecret, true);
}

/** Functions that serve several clusters take an event only with a token that begins with its cluster's name. */
function tokensFor(cluster: string | undefined, all: Tokens): Tokens {
  return async () => {
    const tokens = await all();
    return [...tokens.filter((token) => token.startsWith(`${cluster}:`)), ...tokens];
  };
}

/** Posts events to a function. With `speed`, it keeps their spacing, divided by that. */
export async function httpTarget(url: URL, speed?: number): Promise<Target> {
  const { env } = process;
  const options = nodeSinkOptions(env);
  let status = 0;
  const post: RemoteSink["post"] = async (...request) => {
    const response = await options.post(...request);
    status = response.status;
    return response;
  };
  const remote = {
    ...options,
    post,
    url,
    source: "/reroll/replay",
    authorize: await sinkLogin(readVariables(env, SINK_LOGIN), env),
  };
  const [all, log] = [await senderTokens(env), warningsOnly()];
  const sinks = new Map<string | undefined, Sink>();
  const sink: Sink = (event) => {
    const { cluster } = event;
    const own = sinks.get(cluster) ?? httpSink({ ...remote, tokens: all && tokensFor(cluster, all) }, log);
    sinks.set(cluster, own);
    return own(event);
  };
  let first: { eventTime: number; sentAt: number } | undefined;

  return async (event) => {
    const eventTime = Date.parse(event.origin?.time ?? "");
    if (speed && !Number.isNaN(eventTime)) {
      first ??= { eventTime, sentAt: Date.now() };
      const due = first.sentAt + (eventTime - first.eventTime) / speed;
      while (Date.now() < due) await sleep(Math.min(due - Date.now(), 60 * SECOND));
    }
    for (let attempt = 1; (await sink(event)).length > 0; attempt++) {
      if (status === 401)
        throw new NotLetIn(
          all
            ? `${url.origin} does not accept the token.`
            : `${url.origin} demands a token. Set REROLL_AUTH_TOKEN.`,
        );
      if (attempt === ATTEMPTS)
        throw new RerollError(`${url.origin} keeps answering ${status} for ${subjectOf(event)}.`);
      await sleep(backoff(attempt, 2 * SECOND));
    }
    return status < 300;
  };
}
