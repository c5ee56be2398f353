import type { Observers } from "../../shared/events/receive.ts";
import type { Sink } from "../../shared/events/sink.ts";
import { SWEEP } from "../../shared/reconcile/event.ts";
import { EventQueue } from "./queue.ts";

/** Milliseconds between sweeps of every workload, and of the unfinished ones. 0 is never. */
export interface SweepIntervals {
  sweepInterval: number;
  pendingInterval: number;
}

export function onIntervals(
  intervals: SweepIntervals,
  signal: AbortSignal,
  sweep: (pending: boolean) => void,
): void {
  for (const pending of [false, true]) {
    const interval = pending ? intervals.pendingInterval : intervals.sweepInterval;
    if (interval === 0) continue;
    const timer = setInterval(() => sweep(pending), interval);
    signal.addEventListener("abort", () => clearInterval(timer));
  }
}

/** The bridge's sweeps without its watches, for a server that an audit feed alone drives. */
export class SweepTimer {
  readonly #queue: EventQueue;
  readonly #intervals: SweepIntervals;
  readonly #stop = new AbortController();

  constructor(observers: Observers, sink: Sink, intervals: SweepIntervals) {
    this.#queue = new EventQueue(sink, observers, 2, true);
    this.#intervals = intervals;
  }

  async start(): Promise<void> {
    const sweep = (pending: boolean): void => this.#queue.add({ type: SWEEP, data: { pending } });
    if (this.#intervals.sweepInterval > 0) sweep(false);
    onIntervals(this.#intervals, this.#stop.signal, sweep);
  }

  stop(): Promise<void> {
    this.#stop.abort();
    return this.#queue.drain();
  }
}
