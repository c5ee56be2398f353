import { Hono } from "hono";
import { jsonData } from "../../shared/events/decode.ts";
import type { Observers } from "../../shared/events/delivery.ts";
import { claimEvents, type FunctionApp, type FunctionEnv } from "../../shared/events/event-function.ts";
import { readRecord } from "../../shared/journal/read.ts";
import { DECISION } from "../../shared/journal/record.ts";
import type { Notifier } from "../../shared/notify/notifier.ts";

/** Takes decision events to a chat or a webhook. With no target, they are acknowledged and ignored. */
export function notify(observers: Observers, notifier: Notifier | undefined): FunctionApp {
  const tell = claimEvents(observers, ({ received }) => {
    if (!notifier || received.attributes.type !== DECISION) return undefined;
    const bodies = notifier.bodiesFor(readRecord(jsonData(received)));
    return async () => {
      for (const body of bodies) await notifier.send(JSON.stringify(body));
      return [];
    };
  });
  return new Hono<FunctionEnv>().post("/", tell);
}
