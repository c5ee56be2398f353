import pMap from "p-map";
import { describeError } from "../errors.ts";
import type { Logger } from "../log.ts";
import type { Metrics } from "../metrics.ts";
import { distinct, type EventOf, type EventType, type RerollEvent, subjectOf } from "../reconcile/event.ts";
import type { Task, Unfinished } from "../reconcile/tasks.ts";
import type { KindTable } from "../workloads/kinds.ts";
import { withBody } from "./body.ts";
import { decodeEvents, type ReceivedEvent } from "./decode.ts";
import { Problem } from "./problem.ts";
import { eventForTask, translate } from "./translate.ts";

export interface Observers {
  log: Logger;
  metrics: Metrics;
  /** The kinds that events may be about. The built-in ones, unless set. */
  kinds?: KindTable;
  /** Takes the tasks that the host had no room for. */
  handOn?: ((event: RerollEvent, tasks: Task[]) => void) | undefined;
}

/** What a handler leaves undone. A failure with no task stands for the whole event. */
export type Left = Partial<Unfinished>;

/** By CloudEvents type, where Knative's sources count as ours. `event` is what it means to us, if anything. */
export type Handlers = Record<
  string,
  (received: ReceivedEvent, event: RerollEvent | undefined) => Promise<Left[]>
>;

/** A table with the handler of one of our types. */
export function on<T extends EventType>(type: T, handle: (event: EventOf<T>) => Promise<Left[]>): Handlers {
  return { [type]: (_received, event) => handle(event as EventOf<T>) };
}

/** A sender that sets this header gets, with a 503, the events to send in place of its own. */
export const RETRY_HEADER = "reroll-retry";

const CONCURRENCY = 64;

/** A failure that may pass. Any of them asks the sender to try again. */
export function retryProblem(errors: unknown[]): Problem {
  return new Problem(
    503,
    describeError(errors[0]) + (errors.length > 1 ? ` (and ${errors.length - 1} more)` : ""),
  );
}

/** Answers a request with CloudEvents. */
export function receive(request: Request, tables: Handlers[], observers: Observers): Promise<Response> {
  const answer = (decoded: (ReceivedEvent | Problem)[]): Promise<Response> =>
    handleAll(decoded, request.headers, tables, observers);
  return withBody(request, (body) => answer(decodeEvents(request.headers, body))).catch((error: unknown) => {
    const problem = Problem.from(error);
    return problem.status === 503 ? problem.toResponse() : answer([problem]);
  });
}

/**
 * Each event goes to its type's handler in every table. Events about one subject are
 * handled once, and the good events of a batch are handled even when it is refused for a bad one.
 */
async function handleAll(
  decoded: (ReceivedEvent | Problem)[],
  headers: Headers,
  tables: Handlers[],
  observers: Observers,
): Promise<Response> {
  const { log, metrics, kinds, handOn } = observers;
  const refusals: Problem[] = [];
  const refuse = (problem: Problem): void => {
    if (refusals.push(problem) === 1) log.warn("Refused an event", { detail: problem.message });
    metrics.event("other", "invalid");
  };
  const items = new Map<unknown, [ReceivedEvent, RerollEvent | undefined]>();
  for (const received of decoded) {
    const event = received instanceof Problem ? received : Problem.caught(() => translate(received, kinds));
    if (event instanceof Problem) refuse(event);
    else if (!(received instanceof Problem))
      items.set(event ? `${subjectOf(event)} ${event.consumers}` : received, [received, event]);
  }

  const failures: { error: unknown; retry: RerollEvent | undefined }[] = [];
  const handle = async ([received, event]: [ReceivedEvent, RerollEvent | undefined]): Promise<void> => {
    const type = event?.type ?? received.attributes.type;
    const handlers = tables.flatMap((table) => (Object.hasOwn(table, type) && table[type]) || []);
    if (handlers.length === 0) {
      metrics.event(event?.type ?? "other", "ignored");
      return log.debug("No function here takes this event", { type: received.attributes.type.slice(0, 100) });
    }
    const startedAt = Date.now();
    const results = await Promise.allSettled(handlers.map((handler) => handler(received, event)));
    const left: Left[] = [];
    for (const result of results) {
      if (result.status === "fulfilled") left.push(...result.value);
      else if (result.reason instanceof Problem && result.reason.status !== 503) return refuse(result.reason);
      else {
        log.error("Could not handle an event", { error: describeError(result.reason) });
        left.push({ error: result.reason });
      }
    }
    // What is due later is in the workload's state, where the feeds find it.
    if (event)
      handOn?.(
        event,
        left.flatMap(({ task, error, dueAt }) => (task && !error && !dueAt ? task : [])),
      );
    const failed = left.filter(({ error }) => error);
    for (const { task, error } of failed)
      failures.push({ error, retry: task ? eventForTask(task, event?.actor) : event });
    metrics.event(type, failed.length > 0 ? "failed" : "handled", Date.now() - startedAt);
  };
  await pMap(items.values(), handle, { concurrency: CONCURRENCY });

  if (failures.length === 0) return refusals[0]?.toResponse() ?? new Response(null, { status: 204 });
  const retry = headers.has(RETRY_HEADER) && distinct(failures.flatMap((each) => each.retry ?? []));
  return retryProblem(failures.map(({ error }) => error)).toResponse(retry ? { retry } : {});
}
