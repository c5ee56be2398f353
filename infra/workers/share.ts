import type { Sink } from "../../shared/events/sink.ts";
import type { RerollEvent } from "../../shared/reconcile/event.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { pagesOf } from "../../shared/workloads/list.ts";
import type { WorkloadStore } from "../../shared/reconcile/apply.ts";
import { type WorkloadRef, workloadId, workloadSchema } from "../../shared/workloads/workload.ts";

interface KindName {
  apiVersion: string;
  kind: string;
}

/** Work for a later invocation, which has subrequests of its own. `event` is what led to it. */
export type Task = { event: RerollEvent } & (
  | { job: "check"; workloads: (KindName & { namespace: string; name: string })[] }
  | ({
      job: "list";
      namespace: string | undefined;
      label: string | undefined;
      cursor: string | undefined;
    } & KindName)
  | { job: "forward" }
);

/** Room for a first sight or a settled roll of a workload with a handful of sources. */
const CALLS_PER_WORKLOAD = 20;
const MAX_WORKLOADS = 100;

/** What one invocation takes on. All beyond that becomes tasks. */
export class Share {
  readonly tasks: Task[] = [];
  readonly size: number;
  readonly #admitted = new Set<string>();
  #spareCalls: number;

  constructor(subrequests: number) {
    this.size = Math.min(Math.floor(subrequests / (CALLS_PER_WORKLOAD + 5)), MAX_WORKLOADS);
    this.#spareCalls = this.size * 4;
  }

  /** A store that shows only this invocation's share of the workloads. Its lists begin at `from`. */
  limit({ workloadsFor, api, log }: Context, event: RerollEvent, from?: string): WorkloadStore {
    const store = workloadsFor(event);
    const share = this;
    return {
      ...store,
      get: async (ref) => (this.#admit([ref], event).length > 0 ? store.get(ref) : undefined),
      async *pages(kind, namespace, label) {
        const pages = pagesOf(api, log, { kind, namespace, label }, workloadSchema(kind), {
          query: { continue: from },
        });
        for (let cursor = from; ; ) {
          if (share.#spareCalls-- <= 0) {
            share.tasks.push({
              job: "list",
              event,
              apiVersion: kind.apiVersion,
              kind: kind.kind,
              namespace,
              label,
              cursor,
            });
            return;
          }
          const { value: page } = await pages.next();
          yield share.#admit(page?.items ?? [], event);
          cursor = page?.next;
          if (!cursor) return;
        }
      },
    };
  }

  limitSink(sink: Sink): Sink {
    return async (event) => {
      if (this.#spareCalls-- > 0) return sink(event);
      this.tasks.push({ job: "forward", event });
      return "done";
    };
  }

  #admit<T extends WorkloadRef>(refs: T[], event: RerollEvent): T[] {
    const idOf = (ref: T): string => `${ref.namespace}/${workloadId(ref)}`;
    for (const ref of refs) if (this.#admitted.size < this.size) this.#admitted.add(idOf(ref));
    const later = refs
      .filter((ref) => !this.#admitted.has(idOf(ref)))
      .map(({ kind: { apiVersion, kind }, namespace, name }) => ({ apiVersion, kind, namespace, name }));
    while (later.length > 0) this.tasks.push({ job: "check", event, workloads: later.splice(0, this.size) });
    return refs.filter((ref) => this.#admitted.has(idOf(ref)));
  }
}
