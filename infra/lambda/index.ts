import { type APIGatewayProxyResult, handle, type LambdaEvent } from "hono/aws-lambda";
import * as z from "zod";
import { describeError, RerollError } from "../../shared/errors.ts";
import { Problem } from "../../shared/events/problem.ts";
import { makeEvent } from "../../shared/events/translate.ts";
import { tryJson } from "../../shared/json.ts";
import { NO_CLUSTER } from "../../shared/kube/transport.ts";
import { SWEEP } from "../../shared/reconcile/event.ts";
import { eachCluster } from "../clusters.ts";
import { pushedCounters } from "../counters.ts";
import { listedClusters, reacher } from "../node/clusters.ts";
import { findConnection } from "../node/connection.ts";
import { prometheusAccess } from "../node/prometheus-access.ts";
import { nodeSinkOptions } from "../node/sink.ts";
import { nodeTransport } from "../node/transport.ts";
import { atOnce } from "../queue/at-once.ts";
import { handleMessage } from "../queue/message.ts";
import { LAMBDA } from "../settings-table.ts";
import { spansFor } from "../tracing/index.ts";
import { readVariables } from "../variables.ts";
import { appOf, clusterOfMessage, consoleOutput, needsCluster, type Wiring, wire } from "../wiring.ts";
import { writeEmbeddedMetric } from "./embedded-metrics.ts";
import { withSecret } from "./secret.ts";
import { sqsQueue } from "./sqs.ts";

async function start(env: NodeJS.ProcessEnv): Promise<Wiring[]> {
  const common = readVariables(env, LAMBDA);
  const output = consoleOutput(common);
  const [spans, access] = [await spansFor(env, output.log), await prometheusAccess(common, env)];
  const clusters = eachCluster(common, await listedClusters(common.clusters));
  const wireOne = async (settings: (typeof clusters)[number]): Promise<Wiring> =>
    wire(settings, {
      ...output,
      metrics: pushedCounters(writeEmbeddedMetric, settings),
      spans,
      source: "/reroll/lambda",
      http: nodeSinkOptions(env),
      prometheusAccess: access,
      transport: needsCluster(settings)
        ? await nodeTransport(await findConnection(settings, env))
        : NO_CLUSTER,
      reach: reacher(clusters, env),
      queue: (deliver, { api }) =>
        settings.queue ? sqsQueue(settings.queue, env, () => api.now()) : atOnce(deliver, () => api.now()),
    });
  return Promise.all(clusters.map(wireOne));
}

const httpEvent = z.object({ requestContext: z.object({}) });
const logsEvent = z.object({ awslogs: z.object({}) });
const sqsEvent = z.object({
  Records: z.array(
    z.object({
      messageId: z.string(),
      body: z.string(),
      attributes: z.object({ ApproximateReceiveCount: z.coerce.number() }).partial().optional(),
    }),
  ),
});
/** An EventBridge rule or schedule sends its own event, or else the constant input that it was given. */
const scheduleEvent = z.union([
  z.object({ "detail-type": z.string(), source: z.string() }).transform(() => ({})),
  z.strictObject({ namespace: z.string().optional(), pending: z.boolean().optional() }),
]);
const ownMessage = z.object({ event: z.object({}) });
/** An on-failure destination gets a failed invocation in this wrapper. A dead-letter queue gets it bare. */
const failedInvocation = z.object({ requestPayload: z.looseObject({}) });

/** The messages that SQS is to deliver again. The event source mapping needs `ReportBatchItemFailures`. */
interface BatchResult {
  batchItemFailures: { itemIdentifier: string }[];
}

/** Resolves to whether the message is done with. It is one of our own, or the payload of an invocation that failed. */
async function consumeOne(wired: Wiring[], body: unknown, attempt: number | undefined): Promise<boolean> {
  if (ownMessage.safeParse(body).success) {
    const { sink, inPlace, enqueue } = clusterOfMessage(wired, body);
    return handleMessage(body, sink ?? inPlace, enqueue, Date.now(), attempt);
  }
  const result = await invoke(wired, failedInvocation.safeParse(body).data?.requestPayload ?? body);
  return !result?.batchItemFailures.length;
}

/** A message that cannot be read fails too, so that it ends in the dead-letter queue and is not lost. */
async function consume(wired: Wiring[], { Records }: z.infer<typeof sqsEvent>): Promise<BatchResult> {
  const failures = await Promise.all(
    Records.map(async ({ messageId, body, attributes }) => {
      const done = await consumeOne(wired, tryJson(body), attributes?.ApproximateReceiveCount).catch(
        (error: unknown) => {
          wired[0]?.context.log.error("Could not handle a message", {
            messageId,
            error: describeError(error),
          });
          return false;
        },
      );
      return done ? [] : [{ itemIdentifier: messageId }];
    }),
  );
  return { batchItemFailures: failures.flat() };
}

/** Direct invocations are guarded by IAM, and need no token. */
async function invoke(wired: Wiring[], event: unknown): Promise<BatchResult | undefined> {
  const batch = sqsEvent.safeParse(event).data;
  if (batch) return consume(wired, batch);
  if (logsEvent.safeParse(event).success) {
    const response = await appOf(wired, "never").request("/audit", {
      method: "POST",
      body: JSON.stringify(event),
    });
    if (!response.ok) throw new RerollError(await response.text());
    return undefined;
  }
  const schedule = scheduleEvent.safeParse(event);
  if (!schedule.success) throw new RerollError("Not a function URL, CloudWatch Logs, SQS or schedule event.");
  const request = makeEvent(SWEEP, schedule.data);
  const failed = await Promise.all(
    wired.map(async ({ settings, inPlace, sink, enqueue }) => {
      // Each cluster's sweep is then tried again by itself.
      if (settings.among) return void (await enqueue(request, 0));
      return (sink && !settings.functions.includes("sweep") ? sink : inPlace)(request);
    }),
  );
  if (failed.some((each) => each?.length)) throw new RerollError("The sweep failed. The log says why.");
  return undefined;
}

const currentWiring = withSecret(process.env, start, ([first], error) =>
  first?.context.log.warn("Could not renew the secret's variables, so the last ones stay", {
    error: describeError(error),
  }),
);

/** The Lambda handler. An asynchronous invocation is retried only if it throws, so failures do. */
export async function handler(event: unknown): Promise<APIGatewayProxyResult | BatchResult | undefined> {
  const http = httpEvent.safeParse(event).success;
  let wiring: Wiring[] = [];
  try {
    wiring = await currentWiring();
    if (http) return await handle(appOf(wiring, "always"))(event as LambdaEvent);
    return await invoke(wiring, event);
  } catch (error) {
    if (!http) throw new Error(describeError(error));
    const response = Problem.from(error).toResponse();
    return {
      statusCode: response.status,
      headers: Object.fromEntries(response.headers),
      body: await response.text(),
      isBase64Encoded: false,
    };
  } finally {
    await Promise.all(wiring.map((each) => each.flush()));
  }
}
