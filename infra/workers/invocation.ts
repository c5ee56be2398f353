import { createFunctions, inPlace, needsCluster } from "../../functions/index.ts";
import { RerollError } from "../../shared/errors.ts";
import type { Observers } from "../../shared/events/receive.ts";
import { serverApp } from "../../shared/events/server-app.ts";
import { dryRunSink, httpSink, type RemoteSink, type Sink } from "../../shared/events/sink.ts";
import { NO_CLUSTER, type Transport } from "../../shared/kube/transport.ts";
import type { Notifier } from "../../shared/notify/notifier.ts";
import { runBatch } from "../../shared/reconcile/batch.ts";
import { type Context, createContext } from "../../shared/reconcile/context.ts";
import type { RerollEvent } from "../../shared/reconcile/event.ts";
import { type CloudSettings, cloudJournal, cloudSettings } from "../cloud/settings.ts";
import { integer, serverToken, token, variable } from "../settings.ts";
import { type Message, Share, tasksIn } from "./share.ts";
import { type FetchTarget, fetchTransport } from "./transport.ts";

/** The bindings. Variables and secrets are read by name. */
export interface Env {
  TASKS?: { sendBatch(messages: { body: Message }[]): Promise<unknown> };
  /** A Workers VPC service, to reach the API server through. */
  CLUSTER?: Pick<FetchTarget, "fetch">;
}

const FREE_PLAN_SUBREQUESTS = 50;
/** A roll's patch and two Events, for each workload. */
const WRITES_PER_WORKLOAD = 3;
const RECORDS_PER_WORKLOAD = 4;
/** A queue takes 100 messages or 256 KB at once. */
const BATCH = { messages: 100, bytes: 200_000 };

const post: RemoteSink["post"] = async (url, message) => {
  const response = await fetch(url, { method: "POST", redirect: "manual", ...message });
  return {
    status: response.status,
    body: await response.text(),
    retryAfter: response.headers.get("retry-after") ?? undefined,
  };
};

/** One invocation of the Worker, with its own allowance of subrequests. Each method ends by queueing the rest. */
export class Invocation {
  readonly #env: Env;
  readonly #settings: CloudSettings;
  readonly #share: Share;
  readonly #context: Context & Observers;
  readonly #flush: () => Promise<unknown>;
  readonly #sink: Sink | undefined;
  readonly #notifier: Notifier | undefined;

  constructor(env: Env) {
    const settings = cloudSettings(env);
    const { log, sink: url } = settings;
    const subrequests =
      variable(env, "REROLL_SUBREQUESTS", (text) => integer(text, 25, 10_000_000)) ?? FREE_PLAN_SUBREQUESTS;
    this.#env = env;
    this.#settings = settings;
    this.#share = new Share(subrequests);
    const connected = needsCluster(settings.functions, Boolean(url));
    const writes =
      WRITES_PER_WORKLOAD + (settings.decisionSink ? RECORDS_PER_WORKLOAD : 0) + (settings.notifyUrl ? 1 : 0);
    const transport = connected ? this.#transport(subrequests - this.#share.size * writes) : NO_CLUSTER;
    const { journal, flush, notifier } = cloudJournal(settings, post);
    this.#notifier = notifier;
    this.#flush = flush;
    const { admits, handOn } = this.#share;
    this.#context = { ...createContext(transport, settings, { log, journal, admits }), handOn };
    const remote = url && httpSink({ url, source: "/reroll/worker", token: settings.authToken, post }, log);
    this.#sink = remote && (settings.dryRun ? dryRunSink(log) : this.#share.limitSink(remote));
  }

  async serve(request: Request): Promise<Response> {
    const { functions, authToken, noAuth } = this.#settings;
    const options = { ...this.#context, token: serverToken(authToken, true, noAuth) };
    const response = await serverApp(
      createFunctions(functions, this.#context, this.#sink, this.#notifier),
      options,
    ).fetch(request);
    await this.#finish();
    return response;
  }

  /** Resolves to whether it went well. A Worker with neither the sweep function nor a sink has nothing to do. */
  async sweep(event: RerollEvent): Promise<boolean> {
    const sink = this.#settings.functions.includes("sweep") ? inPlace(this.#context) : this.#sink;
    const outcome = await sink?.(event);
    await this.#finish();
    return !outcome?.length;
  }

  /** Resolves to whether the message is done with. Where only some of its tasks fail, each gets a message of its own. */
  async work(message: Message): Promise<boolean> {
    if (message.job === "forward") return !(await this.#sink?.(message.event))?.length;
    const tasks = await tasksIn(message, this.#context.kinds);
    const { unfinished } = await runBatch(this.#context, message.event, tasks);
    const failed = unfinished.filter(({ error }) => error).map(({ task }) => task);
    // The queue counts a message's attempts, so one that is down to its failure must go back as it is.
    const [only] = tasks.length === 1 ? tasks : [];
    const stuck = failed.filter((task) => task === only || (task.job === only?.job && task.job !== "list"));
    for (const task of failed) if (!stuck.includes(task)) this.#share.handOn(message.event, [task]);
    this.#share.handOn(
      message.event,
      unfinished.flatMap(({ task, error, dueAt }) => (error || dueAt ? [] : task)),
    );
    await this.#finish();
    return stuck.length === 0;
  }

  #transport(maxReads: number): Transport {
    const { server } = this.#settings;
    const secret = (name: string): string | undefined => variable(this.#env, `REROLL_${name}`, token);
    const [bearer, id, key] = [
      secret("SERVER_TOKEN"),
      secret("ACCESS_CLIENT_ID"),
      secret("ACCESS_CLIENT_SECRET"),
    ];
    if (!server || !bearer)
      throw new RerollError("Set the variable REROLL_SERVER and the secret REROLL_SERVER_TOKEN.");
    const headers = {
      authorization: `Bearer ${bearer}`,
      ...(id && key && { "cf-access-client-id": id, "cf-access-client-secret": key }),
    };
    const via = this.#env.CLUSTER ?? globalThis;
    return fetchTransport({ server, headers, fetch: (url, init) => via.fetch(url, init) }, maxReads);
  }

  async #finish(): Promise<void> {
    await this.#flush();
    const { messages: tasks } = this.#share;
    while (tasks.length > 0) {
      if (!this.#env.TASKS)
        throw new RerollError("There is more work than one invocation may do. Bind a queue as TASKS.");
      let bytes = 0;
      const full = tasks.findIndex((task, index) => {
        bytes += JSON.stringify(task).length;
        return index === BATCH.messages || bytes > BATCH.bytes;
      });
      await this.#env.TASKS.sendBatch(
        tasks.splice(0, full < 0 ? tasks.length : full).map((body) => ({ body })),
      );
    }
  }
}
