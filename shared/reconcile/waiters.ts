import { installationPools } from "../decision/gates.ts";
import { type GateReason, parseWaiting } from "../labels/pacing.ts";
import { WAITING } from "../names.ts";
import { fairOrder } from "./fair-order.ts";
import type { Slots } from "./slots.ts";
import type { Workload } from "../workloads/workload.ts";
import { type EventContext, everywhere, type Options } from "./context.ts";

const MAX_WAKINGS = 8;

/** The namespaces in which a queue has moved during one request. Under `--max-in-flight` they share one. */
export class MovedQueues {
  readonly #shared: boolean;
  readonly #moved = new Map<string, string>();
  readonly #wakings = new Map<string, number>();

  constructor({ maxInFlight }: Options) {
    this.#shared = Boolean(maxInFlight);
  }

  /** A queue that keeps moving is left to later events. */
  add(namespace: string): void {
    const queue = this.#shared ? "" : namespace;
    const wakings = (this.#wakings.get(queue) ?? 0) + (this.#moved.has(queue) ? 0 : 1);
    this.#wakings.set(queue, wakings);
    if (wakings <= MAX_WAKINGS) this.#moved.set(queue, namespace);
  }

  take(): string | undefined {
    const [queue = "", namespace] = this.#moved.entries().next().value ?? [];
    this.#moved.delete(queue);
    return namespace;
  }
}

function waitsFor({ metadata }: Workload, ...reasons: GateReason[]): boolean {
  return reasons.some((reason) => reason === parseWaiting(metadata.labels[WAITING])?.reason);
}

/** The workloads that may go on now that a queue has moved in `namespace`, in the order of their turns. */
export async function listWaiters(
  context: EventContext,
  slots: Slots,
  namespace: string,
): Promise<Workload[]> {
  const { workloads, options } = context;
  const kinds = await context.kinds.served();
  const waiters: Workload[] = [];
  for (const scope of options.maxInFlight ? everywhere(context) : [namespace]) {
    const collect = kinds.map(async (kind) => {
      for await (const page of workloads.pages(kind, scope, WAITING))
        waiters.push(...page.filter((each) => waitsFor(each, "Capped", "Queued", "Halted")));
    });
    await Promise.all(collect);
  }
  const leases = waiters.length > 0 ? await slots.leases() : [];
  return fairOrder(
    waiters,
    leases.flatMap(({ roll }) => roll?.namespace ?? []),
    namespace,
  );
}

/** Whether there is no need to read a waiter's sources, since the cap that it waits at is reached again. */
export async function stillCapped(
  { options }: EventContext,
  slots: Slots,
  workload: Workload,
): Promise<boolean> {
  return (
    waitsFor(workload, "Capped") &&
    (await slots.fullPool(
      workload,
      installationPools(options).filter(({ limit }) => limit > 0),
    )) !== null
  );
}
