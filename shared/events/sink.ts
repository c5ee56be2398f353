import type { Hono } from "hono";
import * as z from "zod";
import { errorCode, RerollError } from "../errors.ts";
import { tryJson } from "../json.ts";
import type { Logger } from "../log.ts";
import { type RerollEvent, subjectOf } from "../reconcile/event.ts";
import { RetryAfter } from "../retry-after.ts";
import { MINUTE } from "../time.ts";
import type { Tokens } from "./auth.ts";
import { signed } from "./auth.ts";
import { parseOrRefuse } from "./body.ts";
import { type HttpMessage, inBinaryMode, toCloudEvent } from "./encode.ts";
import { Problem } from "./problem.ts";
import { RETRY_HEADER } from "./receive.ts";
import { eventSchema } from "./translate.ts";

/** Delivers one event. It resolves to what is to be tried again: nothing, the event, or the parts of it that failed. */
export type Sink = (event: RerollEvent) => Promise<RerollEvent[]>;

export interface RemoteSink {
  url: URL;
  /** The CloudEvents `source`. */
  source: string;
  tokens?: Tokens | undefined;
  /** Gives the headers that the platform before the sink demands. They take the place of the bearer token. */
  authorize?: ((url: URL, message: HttpMessage) => Promise<HttpMessage["headers"]>) | undefined;
  extensions?: Record<string, string> | undefined;
  /** The host's way to make an HTTP request. */
  post(
    url: URL,
    message: HttpMessage,
    timeout?: number,
  ): Promise<{ status: number; body: string; retryAfter?: string | undefined }>;
}

/** Statuses that condemn the event itself. Anything else may pass, or be mended by whoever runs the sink. */
export function isFinal(status: number): boolean {
  return [400, 413, 415, 422].includes(status);
}

const problemSchema = z.object({ detail: z.string(), retry: z.array(z.unknown()).optional() });

/** A function names the parts that failed. Any other receiver gets the whole event again. */
function toRetry(event: RerollEvent, status: number, body: string): RerollEvent[] {
  if (status < 300 || isFinal(status)) return [];
  const named = problemSchema.safeParse(tryJson(body)).data?.retry ?? [];
  const parts = Problem.caught(() => named.map((part) => parseOrRefuse(eventSchema, part, "event")));
  return parts instanceof Problem || parts.length === 0 ? [{ ...event, retried: true }] : parts;
}

/** Posts one event a request, as a Knative Broker demands. */
export function httpSink(
  { url, source, tokens, authorize, extensions, post }: RemoteSink,
  log: Logger,
): Sink {
  const sink = url.origin;
  const pause = new RetryAfter(MINUTE);
  return async (event) => {
    await pause.wait();
    const [token] = (await tokens?.()) ?? [];
    const message = inBinaryMode(signed({ ...toCloudEvent(event, source), ...extensions }, token));
    message.headers[RETRY_HEADER] = "parts";
    if (authorize) Object.assign(message.headers, await authorize(url, message));
    else if (token) message.headers.authorization = `Bearer ${token}`;
    const { status, body, retryAfter } = await post(url, message).catch((error: unknown) => {
      const code = errorCode(error) ?? "no answer";
      const fix = /CERT|SIGNATURE/.test(code)
        ? "Give its certificate authority in K_CA_CERTS."
        : "Check that URL, and that it is up.";
      throw new RerollError(`Cannot reach the sink at ${sink} (${code}). ${fix}`);
    });
    if (status < 300) return [];
    if (status === 429) pause.note(retryAfter);
    const final = isFinal(status);
    const detail = problemSchema.safeParse(tryJson(body)).data?.detail.slice(0, 400);
    log.warn(
      final ? "The sink refused an event" : "The sink could not take an event, which will be retried",
      { sink, status, detail },
    );
    return toRetry(event, status, body);
  };
}

/** Hands the same CloudEvents to functions in this process, which log their own failures. */
export function localSink(app: Hono): Sink {
  return async (event) => {
    const body = JSON.stringify(toCloudEvent(event, "/reroll"));
    const response = await app.request("/", {
      method: "POST",
      headers: { "content-type": "application/cloudevents+json", [RETRY_HEADER]: "parts" },
      body,
    });
    return toRetry(event, response.status, await response.text());
  };
}

export function dryRunSink(log: Logger): Sink {
  return async (event) => {
    log.info("Would send", { type: event.type, subject: subjectOf(event), actor: event.actor });
    return [];
  };
}
