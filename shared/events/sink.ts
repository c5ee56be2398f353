import * as z from "zod";
import { errorCode, RerollError } from "../errors.ts";
import type { FunctionApp } from "./event-function.ts";
import { pauseFor } from "../retry-after.ts";
import { tryJson } from "../json.ts";
import type { Logger } from "../log.ts";
import { MINUTE, sleep } from "../time.ts";
import { encodeEvent, type HttpMessage, toCloudEvent } from "./encode.ts";
import { HINT_ATTRIBUTE } from "./hint.ts";
import { type RerollEvent, subjectOf } from "../reconcile/event.ts";

/** Delivers one event. It resolves to whether to try again, and a rejection means that too. */
export type Sink = (event: RerollEvent) => Promise<"done" | "retry">;

export interface RemoteSink {
  url: URL;
  /** The CloudEvents `source`. */
  source: string;
  token?: string | undefined;
  extensions?: Record<string, string> | undefined;
  /** The host's way to make an HTTP request. */
  post(
    url: URL,
    message: HttpMessage,
  ): Promise<{ status: number; body: string; retryAfter?: string | undefined }>;
}

/** Statuses that condemn the event itself. Anything else may pass, or be mended by whoever runs the sink. */
export function isFinal(status: number): boolean {
  return [400, 413, 415, 422].includes(status);
}

const problemSchema = z.object({ detail: z.string() });

/** Posts one event a request, as a Knative Broker demands. */
export function httpSink({ url, source, token, extensions, post }: RemoteSink, log: Logger): Sink {
  const sink = url.origin;
  let quietUntil = 0;
  return async (event) => {
    const message = await encodeEvent(event, source, extensions);
    if (token) message.headers.authorization = `Bearer ${token}`;
    while (Date.now() < quietUntil) await sleep(quietUntil - Date.now());
    const { status, body, retryAfter } = await post(url, message).catch((error: unknown) => {
      const code = errorCode(error) ?? "no answer";
      const fix = /CERT|SIGNATURE/.test(code)
        ? "Give its certificate authority in K_CA_CERTS."
        : "Check --sink, and that it is up.";
      throw new RerollError(`Cannot reach the sink at ${sink} (${code}). ${fix}`);
    });
    if (status < 300) return "done";
    if (status === 429) quietUntil = Date.now() + pauseFor(retryAfter, MINUTE);
    const final = isFinal(status);
    const detail = problemSchema.safeParse(tryJson(body)).data?.detail.slice(0, 400);
    log.warn(
      final ? "The sink refused an event" : "The sink could not take an event, which will be retried",
      { sink, status, detail },
    );
    return final ? "done" : "retry";
  };
}

/** Hands the same CloudEvents to functions in this process, which log their own failures. */
export function localSink(app: FunctionApp): Sink {
  return async (event) => {
    const body = JSON.stringify({ ...toCloudEvent(event, "/reroll"), [HINT_ATTRIBUTE]: event.consumers });
    const { status } = await app.request("/", {
      method: "POST",
      headers: { "content-type": "application/cloudevents+json" },
      body,
    });
    return status < 300 || isFinal(status) ? "done" : "retry";
  };
}

export function dryRunSink(log: Logger): Sink {
  return async (event) => {
    log.info("Would send", { type: event.type, subject: subjectOf(event), actor: event.actor });
    return "done";
  };
}
