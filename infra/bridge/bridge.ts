import { setMaxListeners } from "node:events";
import { describeError } from "../../shared/errors.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import type { Logger } from "../../shared/log.ts";
import { EventQueue, type Sink } from "./queue.ts";
import { Scope, type ScopeOptions } from "./scope.ts";

export interface BridgeOptions extends ScopeOptions {
  /** Empty is the whole cluster. */
  namespaces: string[];
  /** How many events may await an answer at once. */
  concurrency: number;
  /** Milliseconds between sweeps of every workload, and of the unfinished ones. 0 is never. */
  sweepInterval: number;
  pendingInterval: number;
}

/** Turns metadata-only watches into events for a sink. */
export class Bridge {
  readonly #log: Logger;
  readonly #options: BridgeOptions;
  readonly #queue: EventQueue;
  readonly #scopes: Scope[];
  readonly #stop = new AbortController();

  constructor(api: ApiClient, sink: Sink, log: Logger, options: BridgeOptions) {
    this.#log = log;
    this.#options = options;
    this.#queue = new EventQueue(sink, log, options.concurrency);
    setMaxListeners(0, this.#stop.signal);
    const context = { api, log, queue: this.#queue, options, signal: this.#stop.signal };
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
    this.#every(this.#options.sweepInterval, () => this.#sweep(false));
    this.#every(this.#options.pendingInterval, () => this.#sweep(true));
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
    for (const scope of this.#scopes) if (!scope.forbidden) scope.sweep(pending);
  }

  #every(interval: number, work: () => void): void {
    if (interval === 0) return;
    const timer = setInterval(work, interval);
    this.#stop.signal.addEventListener("abort", () => clearInterval(timer));
  }
}
