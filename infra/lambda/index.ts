import { type APIGatewayProxyResult, handle, type LambdaEvent } from "hono/aws-lambda";
import * as z from "zod";
import { inPlace } from "../../functions/index.ts";
import { describeError, RerollError } from "../../shared/errors.ts";
import { Problem } from "../../shared/events/problem.ts";
import { makeEvent } from "../../shared/events/translate.ts";
import { NO_CLUSTER } from "../../shared/kube/transport.ts";
import { SWEEP } from "../../shared/reconcile/event.ts";
import { findConnection } from "../node/connection.ts";
import { nodeSinkOptions } from "../node/sink.ts";
import { nodeTransport } from "../node/transport.ts";
import { CLOUD, readVariables } from "../settings-table.ts";
import { consoleOutput, demandedToken, needsCluster, type Wiring, wire } from "../wiring.ts";

async function start(env: NodeJS.ProcessEnv): Promise<Wiring> {
  const settings = readVariables(env, CLOUD);
  return wire(settings, {
    ...consoleOutput(settings),
    source: "/reroll/lambda",
    http: nodeSinkOptions(env),
    transport: needsCluster(settings) ? await nodeTransport(await findConnection(settings, env)) : NO_CLUSTER,
  });
}

const httpEvent = z.object({ requestContext: z.object({}) });
const logsEvent = z.object({ awslogs: z.object({}) });
/** An EventBridge rule sends its own event, or else the constant input that it was given. */
const scheduleEvent = z.union([
  z.object({ "detail-type": z.literal("Scheduled Event") }).transform(() => ({})),
  z.strictObject({ namespace: z.string().optional(), pending: z.boolean().optional() }),
]);

/** Direct invocations are guarded by IAM, and need no token. */
async function invoke({ settings, context, sink, app }: Wiring, event: unknown): Promise<void> {
  if (logsEvent.safeParse(event).success) {
    const response = await app().request("/audit", { method: "POST", body: JSON.stringify(event) });
    if (!response.ok) throw new RerollError(await response.text());
    return;
  }
  const schedule = scheduleEvent.safeParse(event);
  if (!schedule.success) throw new RerollError("Not a function URL, CloudWatch Logs or schedule event.");
  const sweep = sink && !settings.functions.includes("sweep") ? sink : inPlace(context);
  if ((await sweep(makeEvent(SWEEP, schedule.data))).length > 0)
    throw new RerollError("The sweep failed. The log says why.");
}

let wiring: Wiring | undefined;

/** The Lambda handler. An asynchronous invocation is retried only if it throws, so failures do. */
export async function handler(event: unknown): Promise<APIGatewayProxyResult | undefined> {
  const http = httpEvent.safeParse(event).success;
  try {
    wiring ??= await start(process.env);
    if (http)
      return await handle(wiring.app({ token: demandedToken(wiring.settings) }))(event as LambdaEvent);
    await invoke(wiring, event);
    return undefined;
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
    await wiring?.flush();
  }
}
