import { text } from "node:stream/consumers";
import { z } from "zod";
import { errorCode, RerollError } from "../../shared/errors.ts";
import { encodeEvent } from "../../shared/events/encode.ts";
import { SWEEP, subjectOf } from "../../shared/events/types.ts";
import type { FunctionApp } from "../../shared/http/event-function.ts";
import type { Logger } from "../../shared/log.ts";
import { MINUTE } from "../../shared/time.ts";
import { httpRequest } from "../node/http-request.ts";
import type { Sink } from "./queue.ts";

const SOURCE = "/reroll/bridge";
/** Statuses that condemn the event itself. Anything else may pass, or be mended by whoever runs the sink. */
const FINAL = [400, 413, 415, 422];

function problemDetail(body: string): string | undefined {
  try {
    return z.object({ detail: z.string() }).parse(JSON.parse(body)).detail.slice(0, 400);
  } catch {
    return undefined;
  }
}

/** Posts one event a request. */
export function httpSink(url: URL, log: Logger): Sink {
  const sink = url.origin;
  return async (event) => {
    const { headers, body } = encodeEvent(event, SOURCE);
    const timeout = (event.type === SWEEP ? 15 : 2) * MINUTE;
    const response = await httpRequest(url, { method: "POST", headers, timeout }, body).catch(
      (error: unknown) => {
        throw new RerollError(
          `Cannot reach the sink at ${sink} (${errorCode(error)}). Check --sink, and that it is up.`,
        );
      },
    );
    const status = response.statusCode ?? 0;
    const answer = await text(response).catch(() => "");
    if (status < 300) return "done";
    const final = FINAL.includes(status);
    const message = final
      ? "The sink refused an event"
      : "The sink could not take an event, which will be retried";
    log.warn(message, { sink, status, detail: problemDetail(answer) });
    return final ? "done" : "retry";
  };
}

/** Hands the same CloudEvents to functions in this process, which log their own failures. */
export function localSink(app: FunctionApp): Sink {
  return async (event) => {
    const { headers, body } = encodeEvent(event, SOURCE);
    const length = { "content-length": String(Buffer.byteLength(body)) };
    const { status } = await app.request("/", { method: "POST", headers: { ...headers, ...length }, body });
    return status < 300 || FINAL.includes(status) ? "done" : "retry";
  };
}

export function dryRunSink(log: Logger): Sink {
  return async (event) => {
    log.info("Would send", { type: event.type, subject: subjectOf(event) });
    return "done";
  };
}
