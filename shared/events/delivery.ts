import pMap from "p-map";
import { describeError } from "../errors.ts";
import { decodeEvents, type ReceivedEvent } from "./decode.ts";
import { translate } from "./translate.ts";
import { type RerollEvent, subjectOf } from "../reconcile/event.ts";
import type { Logger } from "../log.ts";
import type { Metrics } from "../metrics.ts";
import type { KindTable } from "../workloads/kinds.ts";
import { readBody } from "./body.ts";
import { Problem } from "./problem.ts";

export interface Observers {
  log: Logger;
  metrics: Metrics;
  /** The kinds that events may be about. The built-in ones, unless set. */
  kinds?: KindTable;
}

/** Does what an event asks, and resolves to its failures. */
export type Work = () => Promise<unknown[]>;

export interface Item {
  received: ReceivedEvent;
  /** What it means to us, if it is ours or one of Knative's sources'. */
  event: RerollEvent | undefined;
}

const CONCURRENCY = 64;

/** A failure that may pass. Any of them asks the sender to try again. */
export function retryProblem(failures: unknown[]): Problem {
  return new Problem(
    503,
    describeError(failures[0]) + (failures.length > 1 ? ` (and ${failures.length - 1} more)` : ""),
  );
}

/** The events of one request. Each function claims its own, and then all are handled together. */
export class Delivery {
  readonly #observers: Observers;
  readonly #problems: Problem[] = [];
  readonly #work: { type: string; run: Work }[] = [];
  readonly #items: Item[] = [];
  readonly #unclaimed = new Set<Item>();
  #answer: Promise<Problem | undefined> | undefined;

  private constructor(observers: Observers) {
    this.#observers = observers;
  }

  static async read(request: Request, observers: Observers): Promise<Delivery> {
    const delivery = new Delivery(observers);
    const events = await readBody(request)
      .then((body) => decodeEvents(request.headers, body))
      .catch((error: unknown) => [Problem.from(error)]);
    for (const received of events) {
      const item =
        received instanceof Problem
          ? received
          : Problem.caught(() => ({ received, event: translate(received, observers.kinds) }));
      if (item instanceof Problem) delivery.#refuse(item);
      else {
        delivery.#items.push(item);
        delivery.#unclaimed.add(item);
      }
    }
    return delivery;
  }

  /**
   * Takes each event for which `workFor` has work, or refuses it if that throws a problem. Events about
   * one subject are handled once. Several functions can take the same event.
   */
  claim(workFor: (item: Item) => Work | undefined): void {
    const claimed = new Map<unknown, { type: string; run: Work }>();
    for (const item of this.#items) {
      const run = Problem.caught(() => workFor(item));
      if (!run) continue;
      this.#unclaimed.delete(item);
      const { event, received } = item;
      if (run instanceof Problem) this.#refuse(run);
      else
        claimed.set(event ? `${subjectOf(event)} ${event.consumers}` : item, {
          type: event?.type ?? received.attributes.type,
          run,
        });
    }
    this.#work.push(...claimed.values());
  }

  /** Handles what was claimed. The good events of a batch are handled even when it is refused for a bad one. */
  finish(): Promise<Problem | undefined> {
    this.#answer ??= this.#handle();
    return this.#answer;
  }

  async #handle(): Promise<Problem | undefined> {
    const { log, metrics } = this.#observers;
    for (const { event, received } of this.#unclaimed) {
      metrics.event(event?.type ?? "other", "ignored");
      log.debug("No function here takes this event", { type: received.attributes.type.slice(0, 100) });
    }
    const failures: unknown[] = [];
    const handle = async ({ type, run }: { type: string; run: Work }): Promise<void> => {
      const startedAt = Date.now();
      const own = await run().catch((error: unknown) => {
        log.error("Could not handle an event", { error: describeError(error) });
        return [error];
      });
      metrics.event(type, own.length > 0 ? "failed" : "handled", Date.now() - startedAt);
      failures.push(...own);
    };
    await pMap(this.#work, handle, { concurrency: CONCURRENCY });
    return failures.length > 0 ? retryProblem(failures) : this.#problems[0];
  }

  #refuse(problem: Problem): void {
    if (this.#problems.length === 0)
      this.#observers.log.warn("Refused an event", { detail: problem.message });
    this.#problems.push(problem);
    this.#observers.metrics.event("other", "invalid");
  }
}
