import { isDeepStrictEqual } from "node:util";
import { metadataOnly } from "../../shared/kube/metadata.ts";
import { UNLABELLED } from "../../shared/names.ts";
import { SWEEP, WORKLOAD_CHANGED } from "../../shared/reconcile/event.ts";
import { standIn } from "../../shared/reconcile/records.ts";
import type { WorkloadKind } from "../../shared/workloads/kinds.ts";
import { labelSelectorOf } from "../../shared/workloads/list.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import type { BridgeContext } from "./context.ts";
import type { Handlers } from "./list-watch.ts";
import { Reminders } from "./reminders.ts";
import { summarize, type WorkloadSummary } from "./summary.ts";

/** A rollout's many status updates become one event in this time. */
const FOLLOW_DELAY = 400;

/** How many of a scope's workloads carry each of these marks. */
export interface Tally {
  tracked: number;
  pending: number;
  rolling: number;
}

export function workloadHandlers(
  context: BridgeContext,
  kind: WorkloadKind,
  scope: string | undefined,
  tally: Tally,
): Handlers<WorkloadSummary | undefined> {
  const schema = metadataOnly.transform((metadata) => summarize(kind, metadata, context.options));
  return {
    schema,
    query: { labelSelector: labelSelectorOf({ kind }) },
    ...summaryHandlers(context, scope, tally),
  };
}

/** A record stands in for a workload whose labels another writer keeps removing. The other records are not watched. */
export function recordHandlers(
  context: BridgeContext,
  scope: string | undefined,
  tally: Tally,
): Handlers<WorkloadSummary | undefined> {
  const schema = metadataOnly.transform((metadata) => {
    const workload = standIn(context.kinds, metadata);
    return workload && summarize(workload.kind, workload.metadata, context.options);
  });
  // The workload's own watch sees no labels, and would call off these reminders.
  const reminders = new Reminders(() => context.api.now(), context.signal);
  return {
    schema,
    query: { labelSelector: UNLABELLED },
    ...summaryHandlers({ ...context, reminders }, scope, tally),
  };
}

/** Keeps the index up to date for one watch in `scope`, and says which of its changes are worth an event. */
function summaryHandlers(
  context: BridgeContext,
  scope: string | undefined,
  tally: Tally,
): Pick<Handlers<WorkloadSummary | undefined>, "onList" | "onChange"> {
  const { queue, index, reminders, metrics, options, optedIn } = context;
  const known = new Map<string, WorkloadSummary>();
  const check = ({ kind, namespace, name }: WorkloadSummary, delay: number): void => {
    if (options.namespacesToIgnore?.includes(namespace)) return;
    queue.add(
      { type: WORKLOAD_CHANGED, data: { apiVersion: kind.apiVersion, kind: kind.kind, namespace, name } },
      delay,
      delay > 0 ? "follow-up" : undefined,
    );
  };
  const mayBeOptedIn = ({ optInSign, namespace }: WorkloadSummary): boolean =>
    optInSign === "itself" ||
    (optInSign === "namespace" && (options.all || optedIn.get(namespace) !== false));
  const reindexed = (before: WorkloadSummary, { namespace, indexLabels }: WorkloadSummary): boolean => {
    const [earlier, now] = [new Set(before.indexLabels), new Set(indexLabels)];
    return (
      before.indexLabels.some((label) => !now.has(label)) ||
      indexLabels.some((label) => !earlier.has(label) && index.mayHaveMissed(namespace, label))
    );
  };
  const count = (workload: WorkloadSummary, step: 1 | -1): void => {
    index[step > 0 ? "add" : "delete"](workload);
    tally.tracked += step * Number(workload.indexLabels.length > 0);
    tally.pending += step * Number(workload.pending);
    tally.rolling += step * Number(workload.rolling);
  };
  const update = (workload: WorkloadSummary, deleted: boolean): WorkloadSummary | undefined => {
    const id = `${workload.namespace}/${workloadId(workload)}`;
    const before = known.get(id);
    if (before) count(before, -1);
    if (deleted) known.delete(id);
    else {
      known.set(id, workload);
      count(workload, 1);
    }
    reminders.see(workload, deleted, () => check(workload, FOLLOW_DELAY));
    metrics.pending(scope, tally.pending);
    return before;
  };

  return {
    onList(workloads) {
      for (const workload of [...known.values()]) update(workload, true);
      for (const workload of workloads) if (workload) update(workload, false);
      metrics.pending(scope, tally.pending);
    },
    onChange(workload, type) {
      if (!workload) return;
      const before = update(workload, type === "DELETED");
      if (type === "DELETED") {
        if (workload.inFlight) queue.add({ type: SWEEP, data: { namespace: scope, pending: true } });
        return;
      }
      if (![before, workload].some((each) => each && mayBeOptedIn(each))) return;
      // The echo of a roll is no news: whoever wrote it looks at the sources once more.
      const rolled =
        before?.baselines !== workload.baselines && before?.generation === workload.generation - 1;
      const changed =
        before?.signature !== workload.signature ||
        reindexed(before, workload) ||
        (before.generation !== workload.generation && !rolled);
      const resumed = before?.waiting?.reason === "Halted" && !workload.waiting && workload.pending;
      // With no move of the label, it is a status update, which may show a release that carries the change.
      const released = workload.waiting && isDeepStrictEqual(before?.waiting, workload.waiting);
      if (changed || resumed) check(workload, 0);
      else if (workload.rolling || released) check(workload, FOLLOW_DELAY);
    },
  };
}
