import { Hono, type MiddlewareHandler } from "hono";
import type { EventOf, EventType } from "../reconcile/event.ts";
import { Delivery, type Item, type Observers, type Work } from "./delivery.ts";

export type FunctionEnv = { Variables: { delivery?: Delivery } };
export type FunctionApp = Hono<FunctionEnv>;

/** Claims a request's events, lets the functions that are mounted after it claim theirs, and answers. */
export function claimEvents(
  observers: Observers,
  workFor: (item: Item) => Work | undefined,
): MiddlewareHandler<FunctionEnv> {
  return async (c, next) => {
    const delivery = c.get("delivery") ?? (await Delivery.read(c.req.raw, observers));
    c.set("delivery", delivery);
    delivery.claim(workFor);
    await next();
    const problem = await delivery.finish();
    // Drops the 404 of the chain's end, whose headers would otherwise be kept.
    c.res = undefined;
    c.res = problem?.toResponse() ?? new Response(null, { status: 204 });
  };
}

/** A Hono app that handles one event type at `POST /`. `handle` resolves to its failures. */
export function eventFunction<T extends EventType>(
  observers: Observers,
  type: T,
  handle: (event: EventOf<T>) => Promise<unknown[]>,
): FunctionApp {
  const workFor = ({ event }: Item): Work | undefined =>
    event?.type === type ? () => handle(event as EventOf<T>) : undefined;
  return new Hono<FunctionEnv>().post("/", claimEvents(observers, workFor));
}
