import { describeError } from "../../shared/errors.ts";
import type { Observers } from "../../shared/events/receive.ts";
import type { Sink } from "../../shared/events/sink.ts";
import { FairShare } from "../../shared/fair-share.ts";
import { type RerollEvent, SWEEP, subjectOf } from "../../shared/reconcile/event.ts";
import { MINUTE, SECOND } from "../../shared/time.ts";
import { backoff } from "../backoff.ts";

interface Entry {
  event: RerollEvent;
  failures: number;
  /** When it is to be sent, or sent again if it is being sent now. */
  dueAt: number | undefined;
  stage: "timed" | "ready" | "sending";
  /** Gives up its place, while it is being sent. */
  leave?: () => void;
  /** Since when only follow-ups have asked for it. */
  followUpSince?: number | undefined;
  fanOut?: boolean | undefined;
  timer?: NodeJS.Timeout | undefined;
}

const LONGEST_BACKOFF = 15 * SECOND;
const LONGEST_SWEEP_BACKOFF = 2 * MINUTE;
const LONGEST_YIELD = 30 * SECOND;
const YIELD_STEP = SECOND / 2;

/** The looks at the first rollouts of a fan-out would compete with its remaining patches, so they wait for it. */
type Rank = "fan-out" | "follow-up";

const laneOf = ({ data }: RerollEvent): string => data.namespace ?? "";

/** Holds at most one event for each object, so it cannot outgrow the cluster, and never gives up on one. Of an
 * event that fails in part, only those parts are sent again. */
export class EventQueue {
  /** Sees every event, also those that are merged into a queued one. */
  onAdd: ((event: RerollEvent) => void) | undefined;
  readonly #sink: Sink;
  readonly #observers: Observers;
  readonly #places: FairShare;
  readonly #entries = new Map<string, Entry>();
  readonly #fanOuts = new Set<Entry>();
  #drained: (() => void) | undefined;

  /** The namespaces share `concurrency` fairly, unless there is only `oneLane`. */
  constructor(sink: Sink, observers: Observers, concurrency: number, oneLane = false) {
    this.#sink = sink;
    this.#observers = observers;
    this.#places = new FairShare(concurrency, { oneLane });
  }

  /** An event that comes while its twin is being sent is sent afterwards: the twin may have read too early. */
  add(event: RerollEvent, delay = 0, rank?: Rank): void {
    this.onAdd?.(event);
    const entry = this.#entryFor(event);
    entry.fanOut = rank === "fan-out";
    if (rank !== "follow-up") entry.followUpSince = undefined;
    else if (entry.dueAt === undefined) entry.followUpSince = Date.now();
    // News shortens a long backoff, but a busy object must not hammer a failing sink.
    this.#schedule(entry, entry.failures > 0 ? Math.max(delay, SECOND) : delay);
  }

  /** Gives an event's place to another, since whoever handles it is only waiting. */
  release(event: RerollEvent): void {
    this.#entries.get(subjectOf(event))?.leave?.();
  }

  /** Sends what is queued once, without retries, and resolves when all is answered. */
  drain(): Promise<void> {
    return new Promise((resolve) => {
      this.#drained = resolve;
      for (const entry of this.#entries.values()) if (entry.timer) this.#schedule(entry, 0);
      this.#report();
    });
  }

  #schedule(entry: Entry, delay: number): void {
    entry.dueAt = Math.min(entry.dueAt ?? Number.POSITIVE_INFINITY, Date.now() + delay);
    if (entry.stage !== "timed") return;
    clearTimeout(entry.timer);
    const start = (): void => {
      entry.timer = this.#yields(entry) ? setTimeout(start, YIELD_STEP) : undefined;
      if (!entry.timer) void this.#send(entry);
    };
    if (entry.dueAt <= Date.now() || this.#drained) start();
    else entry.timer = setTimeout(start, entry.dueAt - Date.now());
  }

  #yields({ event, followUpSince }: Entry): boolean {
    const patient =
      followUpSince !== undefined && Date.now() < followUpSince + LONGEST_YIELD && !this.#drained;
    return patient && [...this.#fanOuts].some((other) => laneOf(other.event) === laneOf(event));
  }

  #report(): void {
    this.#observers.metrics.queue(this.#entries.size);
    if (this.#entries.size === 0) this.#drained?.();
  }

  async #send(entry: Entry): Promise<void> {
    entry.stage = "ready";
    this.#report();
    const leave = await this.#places.enter(laneOf(entry.event));
    const { event } = entry;
    Object.assign(entry, { stage: "sending", dueAt: undefined, leave });
    if (entry.fanOut) this.#fanOuts.add(entry);
    const retry = await this.#sink(event).catch((error: unknown) => {
      this.#observers.log.warn("Could not deliver an event, and will retry", { error: describeError(error) });
      return [event];
    });
    leave();
    this.#fanOuts.delete(entry);
    entry.stage = "timed";

    const again = retry.find((each) => subjectOf(each) === subjectOf(event));
    // A list goes on from where it failed, unless it was asked for anew meanwhile.
    if (again?.type === SWEEP && entry.dueAt === undefined) entry.event = again;
    if (!again) entry.failures = 0;
    if (entry.dueAt === undefined && (!again || this.#drained)) this.#entries.delete(subjectOf(event));
    else if (entry.dueAt !== undefined) this.#schedule(entry, entry.dueAt - Date.now());
    for (const part of this.#drained ? [] : retry) this.#retry(part === again ? entry : this.#entryFor(part));
    this.#report();
  }

  #retry(entry: Entry): void {
    this.#schedule(
      entry,
      backoff(entry.failures++, entry.event.type === SWEEP ? LONGEST_SWEEP_BACKOFF : LONGEST_BACKOFF),
    );
  }

  #entryFor(event: RerollEvent): Entry {
    const subject = subjectOf(event);
    const entry = this.#entries.get(subject) ?? { event, failures: 0, dueAt: undefined, stage: "timed" };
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
