import { describeError } from "../../shared/errors.ts";
import type { Observers } from "../../shared/events/receive.ts";
import type { Sink } from "../../shared/events/sink.ts";
import { type RerollEvent, SWEEP, subjectOf } from "../../shared/reconcile/event.ts";
import { MINUTE, SECOND } from "../../shared/time.ts";
import { backoff } from "../backoff.ts";

interface Entry {
  event: RerollEvent;
  failures: number;
  /** When it is to be sent, or sent again if it is being sent now. */
  dueAt: number | undefined;
  sending: boolean;
  timer?: NodeJS.Timeout | undefined;
}

const LONGEST_BACKOFF = 15 * SECOND;
const LONGEST_SWEEP_BACKOFF = 2 * MINUTE;

/** Holds at most one event for each object, so it cannot outgrow the cluster, and never gives up on one. Of an
 * event that fails in part, only those parts are sent again. */
export class EventQueue {
  /** Sees every event, also those that are merged into a queued one. */
  onAdd: ((event: RerollEvent) => void) | undefined;
  readonly #sink: Sink;
  readonly #observers: Observers;
  readonly #concurrency: number;
  readonly #entries = new Map<string, Entry>();
  readonly #ready = new Set<Entry>();
  #sending = 0;
  #drained: (() => void) | undefined;

  constructor(sink: Sink, observers: Observers, concurrency: number) {
    this.#sink = sink;
    this.#observers = observers;
    this.#concurrency = concurrency;
  }

  /** An event that comes while its twin is being sent is sent afterwards: the twin may have read too early. */
  add(event: RerollEvent, delay = 0): void {
    this.onAdd?.(event);
    const entry = this.#entryFor(event);
    // News shortens a long backoff, but a busy object must not hammer a failing sink.
    this.#schedule(entry, entry.failures > 0 ? Math.max(delay, SECOND) : delay);
  }

  /** Sends what is queued once, without retries, and resolves when all is answered. */
  drain(): Promise<void> {
    return new Promise((resolve) => {
      this.#drained = resolve;
      for (const entry of this.#entries.values()) if (entry.timer) this.#schedule(entry, 0);
      this.#pump();
    });
  }

  #schedule(entry: Entry, delay: number): void {
    entry.dueAt = Math.min(entry.dueAt ?? Number.POSITIVE_INFINITY, Date.now() + delay);
    if (entry.sending || this.#ready.has(entry)) return;
    clearTimeout(entry.timer);
    const release = (): void => {
      entry.timer = undefined;
      this.#ready.add(entry);
      this.#pump();
    };
    if (entry.dueAt <= Date.now() || this.#drained) release();
    else entry.timer = setTimeout(release, entry.dueAt - Date.now());
  }

  #pump(): void {
    for (const entry of this.#ready) {
      if (this.#sending >= this.#concurrency) break;
      this.#ready.delete(entry);
      void this.#send(entry);
    }
    this.#observers.metrics.queue(this.#entries.size);
    if (this.#entries.size === 0) this.#drained?.();
  }

  async #send(entry: Entry): Promise<void> {
    const { event } = entry;
    Object.assign(entry, { sending: true, dueAt: undefined });
    this.#sending++;
    const retry = await this.#sink(event).catch((error: unknown) => {
      this.#observers.log.warn("Could not deliver an event, and will retry", { error: describeError(error) });
      return [event];
    });
    this.#sending--;
    entry.sending = false;

    const again = retry.find((each) => subjectOf(each) === subjectOf(event));
    // A list goes on from where it failed, unless it was asked for anew meanwhile.
    if (again?.type === SWEEP && entry.dueAt === undefined) entry.event = again;
    if (!again) entry.failures = 0;
    if (entry.dueAt === undefined && (!again || this.#drained)) this.#entries.delete(subjectOf(event));
    else if (entry.dueAt !== undefined) this.#schedule(entry, entry.dueAt - Date.now());
    for (const part of this.#drained ? [] : retry) this.#retry(part === again ? entry : this.#entryFor(part));
    this.#pump();
  }

  #retry(entry: Entry): void {
    this.#schedule(
      entry,
      backoff(entry.failures++, entry.event.type === SWEEP ? LONGEST_SWEEP_BACKOFF : LONGEST_BACKOFF),
    );
  }

  #entryFor(event: RerollEvent): Entry {
    const subject = subjectOf(event);
    const entry = this.#entries.get(subject) ?? { event, failures: 0, dueAt: undefined, sending: false };
    this.#entries.set(subject, entry);
    const { type, data } = entry.event;
    // The later hint is the better, but an event with none stands for a wider search.
    if (entry.event.consumers) entry.event = event;
    // Of two places in one list, it is not known which is the earlier.
    else if (entry.event !== event && type === SWEEP && data.cursor)
      entry.event = { type, data: { ...data, cursor: { ...data.cursor, token: undefined } } };
    return entry;
  }
}
