import { Hono } from "hono";
import pMap from "p-map";
import { EVENTARC_TYPES, readAuditBatch } from "../../shared/events/audit/batch.ts";
import { describeError, RerollError } from "../../shared/errors.ts";
import { isCloudEvent, jsonData } from "../../shared/events/decode.ts";
import type { Sink } from "../../shared/events/sink.ts";
import { distinct, type RerollEvent } from "../../shared/reconcile/event.ts";
import { parseJson, readBody } from "../../shared/events/body.ts";
import { type Observers, retryProblem } from "../../shared/events/delivery.ts";
import { claimEvents, type FunctionApp, type FunctionEnv } from "../../shared/events/event-function.ts";
import { Problem } from "../../shared/events/problem.ts";

const CONCURRENCY = 64;

/** Turns audit records into our events, and gives them to `sink`. */
export function audit(observers: Observers, sink: Sink): FunctionApp {
  const { log, metrics } = observers;
  const skip = (invalid: Problem[]): void => {
    metrics.auditRecords("invalid", invalid.length);
    if (invalid[0]) log.warn("Skipped audit records", { count: invalid.length, first: invalid[0].message });
  };
  const forward = async (delivery: unknown): Promise<unknown[]> => {
    const { events, ignored, invalid } = await readAuditBatch(delivery, observers.kinds);
    metrics.auditRecords("used", events.length);
    metrics.auditRecords("ignored", ignored);
    skip(invalid);
    const failures: unknown[] = [];
    const send = async (event: RerollEvent): Promise<void> => {
      try {
        if ((await sink(event)) === "retry")
          failures.push(new RerollError("An event could not be handled. The log says why."));
      } catch (error) {
        log.warn("Could not forward an event", { error: describeError(error) });
        failures.push(error);
      }
    };
    await pMap(distinct(events), send, { concurrency: CONCURRENCY });
    return failures;
  };

  const eventarc = claimEvents(observers, ({ received }) => {
    if (!EVENTARC_TYPES.includes(received.attributes.type)) return undefined;
    return async () => {
      try {
        return await forward(jsonData(received));
      } catch (error) {
        if (!(error instanceof Problem)) throw error;
        // Pub/Sub would redeliver a refusal for days.
        skip([error]);
        return [];
      }
    };
  });

  return new Hono<FunctionEnv>().post("/", eventarc).post(
    "/audit",
    async (c, next) => {
      if (isCloudEvent(c.req.raw.headers)) return next();
      // No content type is demanded: Pub/Sub sends none with an unwrapped message.
      const failures = await forward(parseJson(await readBody(c.req.raw), "The body"));
      return failures.length > 0 ? retryProblem(failures).toResponse() : c.body(null, 204);
    },
    eventarc,
  );
}
