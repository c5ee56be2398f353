import { Hono } from "hono";
import { toCloudEvent } from "../../shared/events/encode.ts";
import { type Handlers, type Observers, receive } from "../../shared/events/receive.ts";
import type { EventFunction } from "../../shared/events/server-app.ts";
import { EVENT_DATA, subjectOf } from "../../shared/reconcile/event.ts";

/** Logs the events that a Knative Broker gave up on, for `reroll resend`. Of their data, only the names are kept. */
export function deadLetter({ log, metrics, kinds, onlyCluster }: Observers): EventFunction {
  const logIt: Handlers[string] = async ({ attributes }, event) => {
    const status = Number(attributes.knativeerrorcode) || undefined;
    // No log level leaves out an error, and this line is the only copy.
    log.error("An event was given up on", {
      type: event?.type,
      subject: event && subjectOf(event),
      status,
      event: event && JSON.stringify(toCloudEvent(event, "/reroll/dead-letter")),
    });
    return [];
  };
  const handlers = Object.fromEntries(Object.keys(EVENT_DATA).map((type) => [type, logIt]));
  return {
    routes: new Hono().post("/dead-letter", (c) =>
      receive(c.req.raw, [handlers], { log, metrics, kinds, onlyCluster }),
    ),
  };
}
