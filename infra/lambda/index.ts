import type { Hono } from "hono";
import { type APIGatewayProxyResult, handle, type LambdaEvent } from "hono/aws-lambda";
import * as z from "zod";
import { createFunctions, inPlace, needsCluster } from "../../functions/index.ts";
import { describeError, RerollError } from "../../shared/errors.ts";
import { Problem } from "../../shared/events/problem.ts";
import { serverApp } from "../../shared/events/server-app.ts";
import { dryRunSink, httpSink, type Sink } from "../../shared/events/sink.ts";
import { makeEvent } from "../../shared/events/translate.ts";
import { NO_CLUSTER } from "../../shared/kube/transport.ts";
import { createContext } from "../../shared/reconcile/context.ts";
import { SWEEP } from "../../shared/reconcile/event.ts";
import { cloudJournal, cloudSettings } from "../cloud/settings.ts";
import { findConnection } from "../node/connection.ts";
import { nodeSinkOptions } from "../node/sink.ts";
import { nodeTransport } from "../node/transport.ts";
import { serverToken } from "../settings.ts";

interface Host {
  /** For the function URL. Direct invocations are guarded by IAM, and need no token. */
  guarded(): Hono;
  direct: Hono;
  sweep: Sink;
  flush(): Promise<unknown>;
}

async function createHost(env: NodeJS.ProcessEnv): Promise<Host> {
  const settings = cloudSettings(env);
  const { functions: names, log, server, sink: url, authToken } = settings;
  const choice = {
    server,
    certificateAuthority: env.REROLL_CERTIFICATE_AUTHORITY,
    eksCluster: env.REROLL_EKS_CLUSTER,
  };
  const transport = needsCluster(names, Boolean(url))
    ? await nodeTransport(await findConnection(choice, env))
    : NO_CLUSTER;
  const sinkOptions = nodeSinkOptions(env);
  const { journal, flush, notifier } = cloudJournal(settings, sinkOptions.post);
  const context = createContext(transport, settings, { log, journal });
  const remote = url && httpSink({ url, source: "/reroll/lambda", token: authToken, ...sinkOptions }, log);
  const sink = remote && settings.dryRun ? dryRunSink(log) : remote;
  const functions = createFunctions(names, context, sink, notifier);
  return {
    guarded: () => serverApp(functions, { ...context, token: serverToken(authToken, true, settings.noAuth) }),
    flush,
    direct: serverApp(functions, context),
    sweep: sink && !names.includes("sweep") ? sink : inPlace(context),
  };
}

const httpEvent = z.object({ requestContext: z.object({}) });
const logsEvent = z.object({ awslogs: z.object({}) });
/** An EventBridge rule sends its own event, or else the constant input that it was given. */
const scheduleEvent = z.union([
  z.object({ "detail-type": z.literal("Scheduled Event") }).transform(() => ({})),
  z.strictObject({ namespace: z.string().optional(), pending: z.boolean().optional() }),
]);

async function invoke({ direct, sweep }: Host, event: unknown): Promise<void> {
  if (logsEvent.safeParse(event).success) {
    const response = await direct.request("/audit", { method: "POST", body: JSON.stringify(event) });
    if (!response.ok) throw new RerollError(await response.text());
    return;
  }
  const schedule = scheduleEvent.safeParse(event);
  if (!schedule.success) throw new RerollError("Not a function URL, CloudWatch Logs or schedule event.");
  if ((await sweep(makeEvent(SWEEP, schedule.data))).length > 0)
    throw new RerollError("The sweep failed. The log says why.");
}

let host: Host | undefined;

/** The Lambda handler. An asynchronous invocation is retried only if it throws, so failures do. */
export async function handler(event: unknown): Promise<APIGatewayProxyResult | undefined> {
  const http = httpEvent.safeParse(event).success;
  try {
    host ??= await createHost(process.env);
    if (http) return await handle(host.guarded())(event as LambdaEvent);
    await invoke(host, event);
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
    await host?.flush();
  }
}
