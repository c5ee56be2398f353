import { inPlace } from "../../functions/index.ts";
import { RerollError } from "../../shared/errors.ts";
import type { RemoteSink } from "../../shared/events/sink.ts";
import { NO_CLUSTER, type Transport } from "../../shared/kube/transport.ts";
import { runBatch } from "../../shared/reconcile/batch.ts";
import type { RerollEvent } from "../../shared/reconcile/event.ts";
import { readVariables, type Values, WORKER } from "../settings-table.ts";
import { consoleOutput, demandedToken, needsCluster, type Wiring, wire } from "../wiring.ts";
import { type Message, Share, tasksIn } from "./share.ts";
import { type FetchTarget, fetchTransport } from "./transport.ts";

/** The bindings. Variables and secrets are read by name. */
export interface Env {
  TASKS?: { sendBatch(messages: { body: Message }[]): Promise<unknown> };
  /** A Workers VPC service, to reach the API server through. */
  CLUSTER?: Pick<FetchTarget, "fetch">;
}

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
  readonly #share: Share;
  readonly #wiring: Wiring;

  constructor(env: Env) {
    const settings = readVariables(env, WORKER);
    this.#env = env;
    this.#share = new Share(settings.subrequests);
    this.#wiring = wire(settings, {
      ...consoleOutput(settings),
      source: "/reroll/worker",
      http: { post },
      transport: needsCluster(settings) ? this.#transport(settings) : NO_CLUSTER,
      admits: this.#share.admits,
      handOn: this.#share.handOn,
      limitSink: (sink) => this.#share.limitSink(sink),
    });
  }

  async serve(request: Request): Promise<Response> {
    const { app, settings } = this.#wiring;
    const response = await app({ token: demandedToken(settings) }).fetch(request);
    await this.#finish();
    return response;
  }

  /** Resolves to whether it went well. A Worker with neither the sweep function nor a sink has nothing to do. */
  async sweep(event: RerollEvent): Promise<boolean> {
    const { settings, context, sink } = this.#wiring;
    const sweep = settings.functions.includes("sweep") ? inPlace(context) : sink;
    const outcome = await sweep?.(event);
    await this.#finish();
    return !outcome?.length;
  }

  /** Resolves to whether the message is done with. Where only some of its tasks fail, each gets a message of its own. */
  async work(message: Message): Promise<boolean> {
    const { context, sink } = this.#wiring;
    if (message.job === "forward") return !(await sink?.(message.event))?.length;
    const tasks = await tasksIn(message, context.kinds);
    const { unfinished } = await runBatch(context, message.event, tasks);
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

  #transport(settings: Values<typeof WORKER>): Transport {
    const { server, serverToken: bearer, accessClientId: id, accessClientSecret: key } = settings;
    if (!server || !bearer)
      throw new RerollError("Set the variable REROLL_SERVER and the secret REROLL_SERVER_TOKEN.");
    const headers = {
      authorization: `Bearer ${bearer}`,
      ...(id && key && { "cf-access-client-id": id, "cf-access-client-secret": key }),
    };
    const writes =
      WRITES_PER_WORKLOAD + (settings.decisionSink ? RECORDS_PER_WORKLOAD : 0) + (settings.notifyUrl ? 1 : 0);
    const maxReads = settings.subrequests - this.#share.size * writes;
    const via = this.#env.CLUSTER ?? globalThis;
    return fetchTransport({ server, headers, fetch: (url, init) => via.fetch(url, init) }, maxReads);
  }

  async #finish(): Promise<void> {
    await this.#wiring.flush();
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
