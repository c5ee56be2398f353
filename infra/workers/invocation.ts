import { RerollError } from "../../shared/errors.ts";
import type { RemoteSink } from "../../shared/events/sink.ts";
import { NO_CLUSTER, type Transport } from "../../shared/kube/transport.ts";
import type { RerollEvent } from "../../shared/reconcile/event.ts";
import type { Spans } from "../../shared/trace.ts";
import { NO_SPANS } from "../../shared/trace.ts";
import { eachCluster, readClusters } from "../clusters.ts";
import type { Count } from "../counters.ts";
import { pushedCounters } from "../counters.ts";
import * as parse from "../parse.ts";
import { delaySeconds, handleMessage, type Message } from "../queue/message.ts";
import { type Values, WORKER } from "../settings-table.ts";
import { spansFor } from "../tracing/index.ts";
import { readVariables } from "../variables.ts";
import { appOf, clusterOfMessage, consoleOutput, needsCluster, type Wiring, wire } from "../wiring.ts";
import { type FetchTarget, fetchTransport } from "./transport.ts";

/** The bindings. Variables and secrets are read by name. */
export interface Env {
  TASKS?: { sendBatch(messages: { body: Message; delaySeconds: number }[]): Promise<unknown> };
  /** An Analytics Engine dataset, for the counters. */
  METRICS?: { writeDataPoint(point: { indexes: string[]; blobs: string[]; doubles: number[] }): void };
  /** A Workers VPC service, to reach the API server through. */
  CLUSTER?: Pick<FetchTarget, "fetch">;
}

/** The part of an invocation's subrequests that no read may use, so that a write which has begun has room for its Event and its record. */
const KEPT_FOR_WRITES = 0.2;
/** A queue takes 100 messages or 256 KB at once. */
const BATCH = { messages: 100, bytes: 200_000 };
const LONGEST_DELAY_SECONDS = 12 * 60 * 60;

const post: RemoteSink["post"] = async (url, message, timeout) => {
  const signal = timeout ? AbortSignal.timeout(timeout) : undefined;
  const response = await fetch(url, { method: "POST", redirect: "manual", signal, ...message });
  return {
    status: response.status,
    body: await response.text(),
    retryAfter: response.headers.get("retry-after") ?? undefined,
  };
};

function transportFor(env: Env, settings: Values<typeof WORKER>): Transport {
  const { server, serverToken: bearer, accessClientId: id, accessClientSecret: key, subrequests } = settings;
  if (!server || !bearer)
    throw new RerollError("Set the variable REROLL_SERVER and the secret REROLL_SERVER_TOKEN.");
  const headers = {
    authorization: `Bearer ${bearer}`,
    ...(id && key && { "cf-access-client-id": id, "cf-access-client-secret": key }),
  };
  const via = env.CLUSTER ?? globalThis;
  return fetchTransport(
    { server, headers, fetch: (url, init) => via.fetch(url, init) },
    subrequests * (1 - KEPT_FOR_WRITES),
  );
}

/** One invocation of the Worker, with its own allowance of subrequests. Each method ends by queueing what is left or due later. */
export class Invocation {
  readonly #env: Env;
  readonly #clusters: Wiring[];
  readonly #messages: Message[] = [];

  static async begin(env: Env): Promise<Invocation> {
    const settings = readVariables(env, WORKER);
    return new Invocation(env, settings, await spansFor(env, consoleOutput(settings).log));
  }

  private constructor(env: Env, settings: Values<typeof WORKER>, spans: Spans) {
    if (settings.prometheusCa || settings.prometheusTokenFile)
      throw new RerollError(
        "A Worker has no files, and trusts only public authorities. Use REROLL_PROMETHEUS_TOKEN, and a Tunnel.",
      );
    const clusters = eachCluster(
      settings,
      settings.clusters ? parse.named("REROLL_CLUSTERS", settings.clusters, readClusters) : [],
    );
    const reach = async (cluster: string): Promise<Transport> => {
      const found = clusters.find(({ clusterName }) => clusterName === cluster);
      if (found) return transportFor(env, found);
      throw new RerollError(`REROLL_CLUSTERS has no cluster ${cluster}.`);
    };
    // The last go to the queue and to a collector.
    let room = settings.subrequests - 1 - Number(spans !== NO_SPANS);
    const count = ({ name, labels, value }: Count): void =>
      env.METRICS?.writeDataPoint({ indexes: [name], blobs: Object.values(labels), doubles: [value] });
    this.#env = env;
    this.#clusters = clusters.map((each) =>
      wire(each, {
        ...consoleOutput(settings),
        metrics: pushedCounters(count, each),
        reach,
        spans,
        source: "/reroll/worker",
        http: { post },
        prometheusAccess: { post, token: async () => settings.prometheusToken },
        transport: needsCluster(settings) ? transportFor(env, each) : NO_CLUSTER,
        admits(calls) {
          if (calls > room) return false;
          room -= calls;
          return true;
        },
        queue: () => (event, at, repeated) => void (repeated || this.#messages.push({ event, at })),
      }),
    );
  }

  async serve(request: Request): Promise<Response> {
    const response = await appOf(this.#clusters, "always").fetch(request);
    await this.#finish();
    return response;
  }

  /** Resolves to whether it went well. A Worker with neither the sweep function nor a sink has nothing to do. */
  async sweep(event: RerollEvent): Promise<boolean> {
    const failed = await Promise.all(
      this.#clusters.map(async ({ settings, inPlace, sink, enqueue }) => {
        // Each cluster's sweep then has an invocation of its own.
        if (settings.among) return void (await enqueue(event, 0));
        return (settings.functions.includes("sweep") ? inPlace : sink)?.(event);
      }),
    );
    await this.#finish();
    return !failed.some((each) => each?.length);
  }

  /** Resolves to whether the message is done with. */
  async work(message: unknown, attempt: number): Promise<boolean> {
    const { sink, inPlace, enqueue } = clusterOfMessage(this.#clusters, message);
    const done = await handleMessage(message, sink ?? inPlace, enqueue, Date.now(), attempt);
    await this.#finish();
    return done;
  }

  async #finish(): Promise<void> {
    await Promise.all(this.#clusters.map((each) => each.flush()));
    const messages = this.#messages;
    while (messages.length > 0) {
      if (!this.#env.TASKS)
        throw new RerollError("The Worker has work for later, and no queue. Bind one as TASKS.");
      let bytes = 0;
      const full = messages.findIndex((message, index) => {
        bytes += JSON.stringify(message).length;
        return index === BATCH.messages || bytes > BATCH.bytes;
      });
      const batch = messages.splice(0, full < 0 ? messages.length : full);
      await this.#env.TASKS.sendBatch(
        batch.map((body) => ({
          body,
          delaySeconds: delaySeconds(
            body.at,
            clusterOfMessage(this.#clusters, body).context.api.now(),
            LONGEST_DELAY_SECONDS,
          ),
        })),
      );
    }
  }
}
