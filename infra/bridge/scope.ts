import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { describeError } from "../../shared/errors.ts";
import { SOURCE_CHANGED, SWEEP, WORKLOAD_CHANGED } from "../../shared/events/types.ts";
import type { Observers } from "../../shared/http/delivery.ts";
import { ApiError, hasStatus } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { metadataOnly } from "../../shared/kube/metadata.ts";
import { NAMESPACES, type Resource } from "../../shared/kube/resources.ts";
import { indexLabel } from "../../shared/labels/baseline.ts";
import { ENABLED, KEY_SECRET } from "../../shared/names.ts";
import { readSchedule } from "../../shared/pacing/settings.ts";
import { SOURCE_KINDS, SOURCE_RESOURCES, type SourceKind } from "../../shared/sources/source.ts";
import { WORKLOAD_KINDS, type WorkloadKind } from "../../shared/workloads/kinds.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import { ConsumerIndex, summarize, type WorkloadSummary } from "./consumer-index.ts";
import { listAndWatch, type Watch } from "./list-watch.ts";
import type { EventQueue } from "./queue.ts";
import { Reminders } from "./reminders.ts";

export interface ScopeOptions {
  keyNamespace: string;
  watchTimeout: number;
  /** Send changes that no index label asks for. A dry run writes no labels. */
  forwardAll?: boolean;
}

export interface ScopeContext extends Observers {
  api: ApiClient;
  queue: EventQueue;
  options: ScopeOptions;
  signal: AbortSignal;
}

/** A rollout's many status updates become one event in this time. */
const FOLLOW_DELAY = 400;
/** Watches that list again together share one sweep. */
const SWEEP_DELAY = 200;

/** Annotations are dropped on arrival: those of a Secret can hold its values. */
const reference = z
  .object({ metadata: z.object({ name: z.string(), namespace: z.string().default("") }) })
  .transform(({ metadata }) => metadata);

/** What a namespace says to reroll, as text that is empty if it says nothing. */
const namespaceSettings = metadataOnly.transform((metadata) => {
  const { frozen, window } = readSchedule(metadata);
  return {
    name: metadata.name,
    settings: [metadata.labels[ENABLED], frozen && "frozen", window].filter(Boolean).join(),
  };
});

/** The watches of one namespace, or of the whole cluster, and the events that they give rise to. */
export class Scope {
  readonly namespace: string | undefined;
  readonly #context: ScopeContext;
  readonly #indexes: ConsumerIndex[] = [];
  /** The watches that are not live, each with its last error. */
  readonly #down = new Map<Resource, unknown>();
  readonly #reminders: Reminders;
  #started = false;

  constructor(context: ScopeContext, namespace: string | undefined) {
    this.#context = context;
    this.namespace = namespace;
    this.#reminders = new Reminders(() => context.api.now(), context.signal);
  }

  get live(): boolean {
    return this.#started && this.#down.size === 0;
  }

  /** No workload is pending or rolling. */
  get idle(): boolean {
    return this.live && this.#indexes.every((index) => index.pending + index.rolling === 0);
  }

  get forbidden(): boolean {
    return [...this.#down.values()].some((error) => hasStatus(error, 403));
  }

  /** What keeps it from being live, if a watch has failed. */
  get error(): unknown {
    return [...this.#down.values()].find(Boolean);
  }

  /** Resolves when each watch is live, or has failed in a way that a moment's wait would not mend. */
  async start(): Promise<void> {
    await Promise.all([
      ...WORKLOAD_KINDS.map((kind) => this.#watchWorkloads(kind)),
      ...SOURCE_KINDS.map((kind) => this.#watchSources(kind)),
      this.#watchNamespaces(),
    ]);
    this.#started = true;
  }

  sweep(pending: boolean, delay = 0): void {
    this.#context.queue.add(
      { type: SWEEP, data: { namespace: this.namespace, pending: pending || undefined } },
      delay,
    );
  }

  #watchWorkloads(kind: WorkloadKind): Promise<void> {
    const index = new ConsumerIndex();
    this.#indexes.push(index);
    const countPending = (): void =>
      this.#context.metrics.pending(
        this.namespace,
        this.#indexes.reduce((sum, each) => sum + each.pending, 0),
      );
    const check = ({ namespace, name }: WorkloadSummary, delay: number): void => {
      const data = { apiVersion: kind.apiVersion, kind: kind.kind, namespace, name };
      this.#context.queue.add({ type: WORKLOAD_CHANGED, data }, delay);
    };
    const remember = (workload: WorkloadSummary, deleted: boolean): void =>
      this.#reminders.see(workloadId({ kind, name: workload.name }), workload, deleted, () =>
        check(workload, FOLLOW_DELAY),
      );
    return this.#watch(kind, {
      schema: metadataOnly.transform(summarize),
      onList: (workloads) => {
        for (const gone of index.replaceAll(workloads)) remember(gone, true);
        for (const workload of workloads) remember(workload, false);
        countPending();
      },
      onChange: (workload, deleted) => {
        const before = index.update(workload, deleted);
        remember(workload, deleted);
        countPending();
        if (deleted) {
          if (workload.inFlight) this.sweep(true);
          return;
        }
        // A new index label counts, ours too: a change to that source may just have been dropped.
        const changed = before?.signature !== workload.signature;
        const resumed = before?.waiting?.reason === "Halted" && !workload.waiting && workload.pending;
        // With no move of the label, it is a status update, which may show a release that carries the change.
        const released = workload.waiting && isDeepStrictEqual(before?.waiting, workload.waiting);
        if (changed || resumed) check(workload, 0);
        else if (workload.rolling || released) check(workload, FOLLOW_DELAY);
      },
    });
  }

  #watchSources(kind: SourceKind): Promise<void> {
    const { queue, options } = this.#context;
    return this.#watch(SOURCE_RESOURCES[kind], {
      schema: reference,
      onChange: ({ namespace, name }, deleted) => {
        const isKey = kind === "Secret" && name === KEY_SECRET && namespace === options.keyNamespace;
        if (isKey && deleted) this.sweep(false, SWEEP_DELAY);
        const label = indexLabel({ kind, name });
        if (options.forwardAll || this.#indexes.some((index) => index.isConsumed(namespace, label))) {
          queue.add({ type: SOURCE_CHANGED, data: { apiVersion: "v1", kind, namespace, name } });
        }
      },
    });
  }

  /** No Role can grant this watch. Without it, the timed sweep finds a changed namespace label. */
  #watchNamespaces(): Promise<void> {
    const { api, log, queue, options, signal } = this.#context;
    const refused = new AbortController();
    let known = new Map<string, string>();
    return new Promise((resolve) => {
      const watch: Watch<z.infer<typeof namespaceSettings>> = {
        target: { resource: NAMESPACES },
        query: { fieldSelector: this.namespace && `metadata.name=${this.namespace}` },
        schema: namespaceSettings,
        metadataOnly: true,
        timeout: options.watchTimeout,
        onList: (namespaces) => {
          known = new Map(namespaces.map(({ name, settings }) => [name, settings]));
        },
        onChange: ({ name, settings }, deleted) => {
          if ((known.get(name) ?? "") !== settings) queue.add({ type: SWEEP, data: { namespace: name } });
          if (deleted) known.delete(name);
          else known.set(name, settings);
        },
        onLive: (listed) => {
          if (listed && this.live) this.sweep(false, SWEEP_DELAY);
          resolve();
        },
        onError: (error) => {
          resolve();
          if (!hasStatus(error, 403)) return;
          refused.abort();
          log.debug("Namespace labels are left to the timed sweep", { error: error.message });
        },
      };
      void listAndWatch(api, watch, AbortSignal.any([signal, refused.signal]));
    });
  }

  #watch<T>(resource: Resource, handlers: Pick<Watch<T>, "schema" | "onList" | "onChange">): Promise<void> {
    const { api, log, options, signal } = this.#context;
    const { namespace } = this;
    this.#down.set(resource, undefined);
    return new Promise((resolve) => {
      const onLive = (listed: boolean): void => {
        const recovered = this.#down.delete(resource) && this.live;
        if (recovered) log.info("Watching again", { namespace });
        if (listed && this.#started) this.sweep(false, SWEEP_DELAY);
        resolve();
      };
      const onError = (error: unknown): void => {
        if (this.live) log.warn("Lost a watch, and will retry", { namespace, error: describeError(error) });
        this.#down.set(resource, error);
        const passing = error instanceof ApiError && (error.status === 429 || error.status >= 500);
        if (!passing) resolve();
        else if (!this.#started) log.warn("Waiting for the API server", { error: describeError(error) });
      };
      const watch = { target: { resource, namespace }, metadataOnly: true, timeout: options.watchTimeout };
      void listAndWatch(api, { ...watch, ...handlers, onLive, onError }, signal);
    });
  }
}
