import { Hono } from "hono";
import type { z } from "zod";
import { describeError } from "../errors.ts";
import { decodeEvent, parseOrRefuse, type ReceivedEvent } from "../events/decode.ts";
import { Problem } from "./problem.ts";

export type FunctionEnv = { Variables: { event?: ReceivedEvent } };
export type FunctionApp = Hono<FunctionEnv>;

/**
 * A Hono app that handles one event type at `POST /`, and passes other types on to whatever is
 * mounted after it. `handle` resolves to its failures, and any of them asks the sender to try again.
 */
export function eventFunction<T>(
  type: string,
  schema: z.ZodType<T>,
  handle: (data: T) => Promise<unknown[]>,
): FunctionApp {
  return new Hono<FunctionEnv>().post("/", async (c, next) => {
    const event = c.get("event") ?? decodeEvent(c.req.raw.headers, await c.req.text());
    c.set("event", event);
    if (event.type !== type) return next();
    const failures = await handle(parseOrRefuse(schema, event.data, "event data"));
    if (failures.length === 0) return c.body(null, 204);
    const more = failures.length > 1 ? ` (and ${failures.length - 1} more)` : "";
    throw new Problem(503, describeError(failures[0]) + more);
  });
}
