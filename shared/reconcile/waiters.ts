import { installationPools, sharedPool } from "../decision/gates/cap.ts";
import type { GateReason } from "../decision/gates/index.ts";
import { ApiError } from "../kube/api-error.ts";
import { WAITING } from "../names.ts";
import { isCause } from "../state/causes.ts";
import { stateOf } from "../state/decode.ts";
import { SHARED } from "../state/state.ts";
import type { WorkloadKind } from "../workloads/kinds.ts";
import type { Workload } from "../workloads/workload.ts";
import { type Context, everywhere, hasOneQueue } from "./context.ts";
import { fairOrder } from "./fair-order.ts";
import type { Slots } from "./slots.ts";

function waitsFor({ metadata }: Workload, ...reasons: GateReason[]): boolean {
  const { gate } = stateOf(metadata).change;
  return reasons.some((reason) => reason === gate?.reason);
}

/** The workloads that may go on now that a queue has moved in `namespace`, in the order of their turns. */
export async function listWaiters(context: Context, slots: Slots, namespace: string): Promise<Workload[]> {
  const { workloads } = context;
  const kinds = await context.kinds.served();
  const waiters: Workload[] = [];
  const collect = async (kind: WorkloadKind, scope: string | undefined): Promise<void> => {
    for await (const { items } of workloads.pages({ kind, namespace: scope, label: WAITING }))
      waiters.push(...items.filter((each) => waitsFor(each, "Capped", "Queued", "Halted")));
  };
  const scopes = hasOneQueue(context) ? everywhere(context) : [namespace];
  await Promise.all(
    scopes.map((scope) =>
      Promise.all(kinds.map((kind) => collect(kind, scope))).catch((error: unknown) => {
        // Another namespace that cannot be listed misses this turn. Its own sweep says why.
        if (!(error instanceof ApiError) || (scope ?? namespace) === namespace) throw error;
      }),
    ),
  );
  const leases = waiters.length > 0 ? await slots.leases() : [];
  return fairOrder(
    waiters,
    leases.flatMap(({ roll }) => roll?.namespace ?? []),
    namespace,
  );
}

/** Whether there is no need to read a waiter's sources, since the cap that it waits at is reached again. */
export async function stillCapped({ options }: Context, slots: Slots, workload: Workload): Promise<boolean> {
  const { gate, pending } = stateOf(workload.metadata).change;
  const pools = gate?.reason === "Capped" ? installationPools(options).filter(({ limit }) => limit > 0) : [];
  if (gate?.reason === "Queued" && gate.other === SHARED)
    for (const { source, limit } of options.sharedSources ?? [])
      if (isCause(pending?.causes, source)) pools.push(sharedPool(source, limit));
  return pools.length > 0 && (await slots.fullPool(workload, pools)) !== null;
}
