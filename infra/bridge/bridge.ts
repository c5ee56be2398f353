import { setMaxListeners } from "node:events";
import { describeError } from "../../shared/errors.ts";
import type { Sink } from "../../shared/events/sink.ts";
import type { RerollEvent } from "../../shared/events/types.ts";
import type { Logger } from "../../shared/log.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { EventQueue } from "./queue.ts";
import { Scope, type ScopeOptions } from "./scope.ts";
import { onIntervals, type SweepIntervals } from "./sweep-timer.ts";

export interface BridgeOptions extends ScopeOptions, SweepIntervals {
  /** Empty is the whole cluster. */
  namespaces: string[];
  /** How many events may await an answer at once. */
  concurrency: number;
  /** Skip the sweep of unfinished workloads while live watches show none, so that functions can scale to zero. */
  quietWhenIdle: boolean;
  onEvent?: ((event: RerollEvent) => void) | undefined;
}

/** Turns metadata-only watches into events for a sink. */
export class Bridge {
  readonly #log: Logger;
  readonly #options: BridgeOptions;
  readonly #queue: EventQueue;
  readonly #scopes: Scope[];
  readonly #stop = new AbortController();

  constructor({ api, log, metrics }: Context, sink: Sink, options: BridgeOptions) {
    this.#log = log;
    this.#options = options;
    this.#queue = new EventQueue(sink, { log, metrics }, options.concurrency);
    this.#queue.onAdd = options.onEvent;
    setMaxListeners(0, this.#stop.signal);
    const context = { api, log, metrics, queue: this.#queue, options, signal: this.#stop.signal };
    const namespaces = options.namespaces.length > 0 ? options.namespaces : [undefined];
    this.#scopes = namespaces.map((namespace) => new Scope(context, namespace));
  }

  /** Rejects when nothing at all can be watched. A namespace that fails beside working ones is retried. */
  async start(): Promise<void> {
    await Promise.all(this.#scopes.map((scope) => scope.start()));
    const failed = this.#scopes.filter((scope) => !scope.live);
    if (failed.length === this.#scopes.length) {
      this.#stop.abort();
      throw failed[0]?.error;
    }
    for (const { namespace, error } of failed) {
      this.#log.warn("Cannot watch a namespace, and will retry", { namespace, error: describeError(error) });
    }
    this.#sweep(false);
    onIntervals(this.#options, this.#stop.signal, (pending) => this.#sweep(pending));
  }

  /** Why the bridge is not ready. A forbidden namespace does not count while another works. */
  notReady(): string | undefined {
    const down = this.#scopes.filter((scope) => !scope.live);
    const blocking = down.length === this.#scopes.length ? down[0] : down.find((scope) => !scope.forbidden);
    if (!blocking) return undefined;
    return blocking.error ? describeError(blocking.error) : "The watches are not live yet.";
  }

  /** Ends the watches, and resolves when the queued events have been answered. */
  stop(): Promise<void> {
    this.#stop.abort();
    return this.#queue.drain();
  }

  #sweep(pending: boolean): void {
    const quiet = pending && this.#options.quietWhenIdle;
    for (const scope of this.#scopes) if (!scope.forbidden && !(quiet && scope.idle)) scope.sweep(pending);
  }
}
