import { Hono } from "hono";
import { subjectOf } from "../../shared/reconcile/event.ts";
import type { Observers } from "../../shared/events/delivery.ts";
import { claimEvents, type FunctionApp, type FunctionEnv } from "../../shared/events/event-function.ts";

/** Logs the events that a Knative Broker gave up on: their subject, never their data. A sweep makes up for them. */
export function deadLetter(observers: Observers): FunctionApp {
  const logEach = claimEvents(observers, ({ received: { attributes }, event }) => {
    if (!event) return undefined;
    return async () => {
      const status = Number(attributes.knativeerrorcode) || undefined;
      observers.log.warn("An event was given up on", { type: event.type, subject: subjectOf(event), status });
      return [];
    };
  });
  return new Hono<FunctionEnv>().post("/dead-letter", logEach);
}
