import pMap from "p-map";
import { LONGEST_WAIT } from "../decision/settle.ts";
import { describeError, RerollError } from "../errors.ts";
import { hasStatus } from "../kube/api-error.ts";
import { stateOf } from "../state/decode.ts";
import { SECOND, sleep } from "../time.ts";
import { type Workload, workloadId } from "../workloads/workload.ts";
import { resolveReference } from "../workloads/workload-ref.ts";
import { type Context, hasOneQueue } from "./context.ts";
import type { RerollEvent } from "./event.ts";
import { Reads, type Sighting } from "./reads.ts";
import { type Reconciled, reconcile } from "./reconcile.ts";
import { fieldsOf } from "./report.ts";
import { Agenda, type Check, checkOf, type List, type Task, type Unfinished } from "./tasks.ts";
import { listWaiters, stillCapped } from "./waiters.ts";

const CONCURRENCY = 16;
const MAX_RACES = 5;
const LONGEST_WAIT_WHEN_STOPPING = 3 * SECOND;

export interface BatchResult {
  unfinished: Unfinished[];
  /** Of the workloads that it saw, those whose roll is still owed, as `namespace/kind/name`. */
  pending: Set<string>;
}

interface Batch extends BatchResult {
  context: Context;
  event: RerollEvent;
  agenda: Agenda;
}

/** A workload that has just been read. */
interface Visit {
  task: Check;
  workload: Workload;
}

/**
 * The one loop. It works through the tasks in rounds, and sees short waits through. One workload's failure is its
 * own: it is returned, and the others go on.
 *
 * @example
 * const { unfinished } = await runBatch(context, event, [{ job: "list", kind, namespace: "shop" }]);
 */
export async function runBatch(context: Context, event: RerollEvent, tasks: Task[]): Promise<BatchResult> {
  const { api, stopping } = context;
  const agenda = new Agenda(hasOneQueue(context));
  const batch: Batch = { context, event, agenda, unfinished: [], pending: new Set() };
  const sightings = new Map<string, Sighting>();
  for (const task of tasks) agenda.add(task);

  for (let deadline = Number.POSITIVE_INFINITY; ; ) {
    const due = agenda.take(api.now());
    if (due.length > 0) {
      const reads = new Reads(context, sightings);
      await runRound(batch, reads, await readWorkloads(batch, reads, due), due[0]?.job === "offer");
      continue;
    }
    deadline = Math.min(deadline, api.now() + (stopping.aborted ? LONGEST_WAIT_WHEN_STOPPING : LONGEST_WAIT));
    const next = agenda.remaining.reduce(
      (first, { dueAt }) => Math.min(first, dueAt),
      Number.POSITIVE_INFINITY,
    );
    if (next > deadline)
      return { unfinished: [...batch.unfinished, ...agenda.remaining], pending: batch.pending };
    await sleep(next - api.now(), stopping.aborted ? undefined : stopping);
  }
}

/** Does some work for each item, and keeps the results in order. A failure leaves that item's task unfinished. */
async function forEach<Item extends { task: Task }, Result>(
  { context, unfinished }: Batch,
  items: Item[],
  work: (item: Item) => Promise<Result[] | undefined>,
  concurrency = CONCURRENCY,
): Promise<Result[]> {
  const attempt = (item: Item): Promise<Result[] | undefined> =>
    work(item).catch((error: unknown) => {
      const { task } = item;
      if (task.job === "check")
        context.log.error("Could not check a workload", { ...fieldsOf(task), error: describeError(error) });
      else context.log.error("Could not list workloads", { error: describeError(error) });
      // A list whose token is refused can only start again.
      unfinished.push({
        task: task.job === "list" && hasStatus(error, 400, 410) ? { ...task, cursor: undefined } : task,
        error,
      });
      return undefined;
    });
  return (await pMap(items, attempt, { concurrency })).flatMap((results) => results ?? []);
}

/** Reads all of a round's workloads, which must come before any of their sources. */
async function readWorkloads(batch: Batch, reads: Reads, tasks: Task[]): Promise<Visit[]> {
  const { context, unfinished } = batch;
  const admitted = ({ task }: { task: Task }): boolean => context.admits(task) || !unfinished.push({ task });
  const visitsOf = (workloads: Workload[]): Visit[] =>
    workloads.map((workload) => ({ task: checkOf(workload), workload })).filter(admitted);

  const found = await forEach(batch, tasks.map((task) => ({ task })).filter(admitted), async ({ task }) => {
    if (task.job === "list") return visitsOf(await nextPage(batch, task));
    if (task.job === "offer") return visitsOf(await listWaiters(context, reads.slots, task.namespace));
    const workload = await context.workloads.get(task);
    return workload && [{ task, workload }];
  });
  // A Rollout and the object that it refers to are one visit.
  const resolved = await forEach(batch, found, async ({ task, workload }) => [
    { task, workload: await resolveReference(context.workloads, workload) },
  ]);
  const byUid = new Map<string, Visit>();
  for (const visit of resolved) {
    const { uid } = visit.workload.metadata;
    if (!byUid.get(uid)?.workload.via) byUid.set(uid, visit);
  }
  return [...byUid.values()];
}

async function nextPage({ context, agenda }: Batch, task: List): Promise<Workload[]> {
  // The consumers of a change are work in hand. The rest of a whole sweep is not.
  if (context.stopping.aborted && !task.label) throw new RerollError("Stopped before the sweep was done.");
  const { value: page } = await context.workloads.pages(task, task.cursor).next();
  if (page?.next) agenda.add({ ...task, cursor: page.next });
  return page?.items ?? [];
}

/** Reconciles each workload once: side by side, or `inTurn` one after another. What follows goes on the agenda. */
async function runRound(batch: Batch, reads: Reads, visits: Visit[], inTurn: boolean): Promise<void> {
  const { context, event, agenda, pending } = batch;
  const visit = async ({ task, workload }: Visit): Promise<(Reconciled & { task: Check })[]> => {
    const { forced, races = 0, moves = 0 } = task;
    if (inTurn && (await stillCapped(context, reads.slots, workload))) return [];
    const result = await reconcile(context, reads, event, workload, { deferred: moves > 1, forced });
    if (result === "lost-race" && races >= MAX_RACES)
      throw new RerollError("Other writers keep changing the workload.");
    if (result === "lost-race") agenda.add({ ...task, races: races + 1 });
    return typeof result === "string" ? [] : [{ ...result, task }];
  };
  reads.expect(visits.map(({ workload }) => workload));
  // A roll that has a slot goes first: how it does decides for those behind it.
  const first = new Set(visits.filter(({ workload }) => stateOf(workload.metadata).slot.phase !== "None"));
  const done = [
    ...(await forEach(batch, [...first], visit, inTurn ? 1 : undefined)),
    ...(await forEach(
      batch,
      visits.filter((each) => !first.has(each)),
      visit,
      inTurn ? 1 : undefined,
    )),
  ];

  await forEach(batch, done, async ({ announce }) => void (await announce()));
  await forEach(batch, done, async ({ task, step, reliedOn, movedQueue }) => {
    const { namespace, moves = 0 } = task;
    pending[step.next.change.pending ? "add" : "delete"](`${namespace}/${workloadId(task)}`);
    // A source that changed before a new index label landed found no consumer, so look once more.
    const doubts = step.action !== "wait" && moves <= 1 ? reliedOn : [];
    const moved = (await Promise.all(doubts.map((source) => reads.moved(namespace, source)))).includes(true);
    if (moved) agenda.add({ ...checkOf(task), moves: moves + 1 });
    else if (step.requeueAt !== undefined)
      agenda.add({ ...checkOf(task), moves, forced: task.forced && step.action === "wait" }, step.requeueAt);
    // Whoever freed a slot during the round did not yet see the workloads that it left waiting.
    const queued = step.reason === "Queued" || step.reason === "Capped";
    if (movedQueue || (queued && (step.write || (await reads.slots.freedMeanwhile()))))
      agenda.add({ job: "offer", namespace });
    return undefined;
  });
}
