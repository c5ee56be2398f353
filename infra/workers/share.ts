import type { Sink } from "../../shared/events/sink.ts";
import type { RerollEvent } from "../../shared/reconcile/event.ts";
import type { Task } from "../../shared/reconcile/tasks.ts";
import type { Catalog } from "../../shared/workloads/catalog.ts";
import { workloadId } from "../../shared/workloads/workload.ts";

type KindName = Record<"apiVersion" | "kind", string>;

/** Work for a later invocation, which has subrequests of its own. `event` is what led to it. */
export type Message = { event: RerollEvent } & (
  | { job: "check"; workloads: (KindName & { namespace: string; name: string })[] }
  | ({
      job: "list";
      namespace: string | undefined;
      label?: string | undefined;
      cursor?: string | undefined;
    } & KindName)
  | { job: "offer"; namespace: string }
  | { job: "forward" }
);

/** Room for a first sight or a settled roll of a workload with a handful of sources. */
const CALLS_PER_WORKLOAD = 20;
const MAX_WORKLOADS = 100;

/** What one invocation takes on. All beyond that becomes messages. */
export class Share {
  readonly messages: Message[] = [];
  readonly size: number;
  readonly #admitted = new Set<string>();
  #spareCalls: number;

  constructor(subrequests: number) {
    this.size = Math.min(Math.floor(subrequests / (CALLS_PER_WORKLOAD + 5)), MAX_WORKLOADS);
    this.#spareCalls = this.size * 4;
  }

  admits = (task: Task): boolean => {
    if (task.job !== "check") return this.#spareCalls-- > 0;
    const id = `${task.namespace}/${workloadId(task)}`;
    if (this.#admitted.size < this.size) this.#admitted.add(id);
    return this.#admitted.has(id);
  };

  handOn = (event: RerollEvent, tasks: Task[]): void => {
    const workloads: Extract<Message, { job: "check" }>["workloads"] = [];
    for (const task of tasks) {
      if (task.job === "offer") this.messages.push({ ...task, event });
      else {
        const { apiVersion, kind } = task.kind;
        if (task.job === "list") this.messages.push({ ...task, event, apiVersion, kind });
        else workloads.push({ apiVersion, kind, namespace: task.namespace, name: task.name });
      }
    }
    while (workloads.length > 0)
      this.messages.push({ job: "check", event, workloads: workloads.splice(0, this.size) });
  };

  limitSink(sink: Sink): Sink {
    return async (event) => {
      if (this.#spareCalls-- > 0) return sink(event);
      this.messages.push({ job: "forward", event });
      return [];
    };
  }
}

export async function tasksIn(
  message: Exclude<Message, { job: "forward" }>,
  kinds: Catalog,
): Promise<Task[]> {
  const { event: _, ...task } = message;
  if (task.job === "offer") return [task];
  const parts = task.job === "list" ? [task] : task.workloads.map((each) => ({ job: task.job, ...each }));
  const tasks = parts.map(async (part): Promise<Task[]> => {
    const kind = await kinds.named(part);
    return kind ? [{ ...part, kind }] : [];
  });
  return (await Promise.all(tasks)).flat();
}
