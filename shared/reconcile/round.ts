import pMap from "p-map";
import type { Step } from "../decision/step-result.ts";
import { describeError, RerollError } from "../errors.ts";
import { hasStatus } from "../kube/api-error.ts";
import { stateOf } from "../state/decode.ts";
import { sleep } from "../time.ts";
import { type Workload, workloadId } from "../workloads/workload.ts";
import { resolveReference } from "../workloads/workload-ref.ts";
import type { Context } from "./context.ts";
import { type RerollEvent, SWEEP } from "./event.ts";
import { EVERYWHERE, type Lanes, PATIENCE } from "./lanes.ts";
import { Reads, type Sighting } from "./reads.ts";
import { type Reconciled, reconcile } from "./reconcile.ts";
import { fieldsOf } from "./report.ts";
import { type Agenda, type Check, checkOf, type List, type Task, type Unfinished } from "./tasks.ts";
import { listWaiters, stillCapped } from "./waiters.ts";

const CONCURRENCY = 16;
const MAX_RACES = 5;
/** Up to this many consumers of a source get their patches before any gets its record and its Event. */
const FAN_OUT = 1000;

/** What the rounds of one request share. */
export interface Batch {
  context: Context;
  event: RerollEvent;
  agenda: Agenda;
  lanes: Lanes;
  sightings: Map<string, Sighting>;
  unfinished: Unfinished[];
  /** Of the workloads that it saw, those whose roll is still owed, as `namespace/kind/name`. */
  pending: Set<string>;
}

interface Round extends Batch {
  reads: Reads;
  /** The tick before it read anything. */
  readAt: number;
}

/** A workload that has just been read. */
interface Visit {
  task: Check;
  workload: Workload;
}

type Done = Reconciled & { task: Check };

/** Does some work for each item, and keeps the results in order. A failure leaves that item's task unfinished. */
async function forEach<Item extends { task: Task }, Result>(
  { context, unfinished }: Batch,
  items: Item[],
  work: (item: Item) => Promise<Result[] | undefined>,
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
  return (await pMap(items, attempt, { concurrency: CONCURRENCY })).flatMap((results) => results ?? []);
}

function notePending({ pending }: Batch, task: Check, step: Step): void {
  pending[step.next.change.pending ? "add" : "delete"](`${task.namespace}/${workloadId(task)}`);
}

/** If another request is looking at the workload, the task waits for that look, and is then done or comes up again. */
function defersToAnother(round: Round, task: Check): boolean {
  const { context, event, agenda, lanes, readAt } = round;
  const look = context.looks.at(task);
  const since = task.since ?? readAt;
  const follow = (step: Step | undefined): void => {
    // Only this request knows that it is forced or who made the change, and a sweep reads more than other looks do.
    const needsOwn = task.forced || event.actor || event.type === SWEEP;
    if (!step || (look?.readAt ?? 0) < since || needsOwn) agenda.add({ ...task, since });
    else {
      notePending(round, task, step);
      if (step.requeueAt !== undefined) agenda.add(checkOf(task), step.requeueAt);
    }
  };
  if (look) lanes.run(undefined, look.done.then(follow));
  return look !== undefined;
}

async function nextPages({ context, agenda }: Batch, task: List): Promise<Workload[]> {
  // The consumers of a change are work in hand. The rest of a whole sweep is not.
  if (context.stopping.aborted && !task.label) throw new RerollError("Stopped before the sweep was done.");
  const workloads: Workload[] = [];
  for await (const { items, next } of context.workloads.pages(task, task.cursor)) {
    workloads.push(...items);
    if (task.label && task.namespace && workloads.length < FAN_OUT && next && context.admits(task)) continue;
    if (next) agenda.add({ ...task, cursor: next });
    break;
  }
  return workloads;
}

/** Reads all of a round's workloads, which must come before any of their sources. */
async function readWorkloads(round: Round, tasks: Task[]): Promise<Visit[]> {
  const { context, unfinished, reads } = round;
  const admitted = ({ task }: { task: Task }): boolean => context.admits(task) || !unfinished.push({ task });
  const visitsOf = (workloads: Workload[]): Visit[] =>
    workloads.map((workload) => ({ task: checkOf(workload), workload })).filter(admitted);

  const found = await forEach(round, tasks.map((task) => ({ task })).filter(admitted), async ({ task }) => {
    if (task.job === "list") return visitsOf(await nextPages(round, task));
    if (task.job === "offer") return visitsOf(await listWaiters(context, reads.slots, task.namespace));
    const workload = defersToAnother(round, task) ? undefined : await context.workloads.get(task);
    return workload && [{ task, workload }];
  });
  // A Rollout and the object that it refers to are one visit.
  const resolved = await forEach(round, found, async ({ task, workload }) => [
    { task, workload: await resolveReference(context.workloads, workload) },
  ]);
  const byUid = new Map<string, Visit>();
  for (const visit of resolved) {
    const { uid } = visit.workload.metadata;
    if (!byUid.get(uid)?.workload.via) byUid.set(uid, visit);
  }
  return [...byUid.values()];
}

async function visit(round: Round, { task, workload }: Visit, oneOfMany = false): Promise<Done[]> {
  const { context, event, agenda, reads } = round;
  const { forced, races = 0, moves = 0 } = task;
  if (defersToAnother(round, task)) return [];
  const endLook = context.looks.begin(task, round.readAt);
  const result = await reconcile(context, reads, event, workload, { deferred: moves > 1, forced }).catch(
    (error: unknown) => {
      endLook();
      throw error;
    },
  );
  if (typeof result === "string") {
    endLook();
    if (result === "refused") return [];
    if (races >= MAX_RACES) throw new RerollError("Other writers keep changing the workload.");
    agenda.add({ ...task, races: races + 1 });
    return [];
  }
  // Many looks that need no call would follow one another with no turn for /healthz or another namespace.
  if (oneOfMany) await sleep(0);
  else void result.record();
  // Each patch of a fan-out comes back as events. They wait for its record, or they would slow the remaining patches.
  if (oneOfMany && result.step.write)
    return [{ ...result, task, announce: () => result.announce().finally(() => endLook(result.step)) }];
  endLook(result.step);
  return [{ ...result, task }];
}

/** A roll that has a slot goes first: how it does decides for those behind it. */
function inStages(visits: Visit[]): Visit[][] {
  const hasSlot = visits.map(({ workload }) => stateOf(workload.metadata).slot.phase !== "None");
  return [true, false].map((wanted) => visits.filter((_visit, i) => hasSlot[i] === wanted));
}

async function sideBySide(round: Round, visits: Visit[]): Promise<Done[]> {
  const done: Done[] = [];
  for (const stage of inStages(visits))
    done.push(...(await forEach(round, stage, (each) => visit(round, each, visits.length > CONCURRENCY))));
  return done;
}

/** Offers free slots to one workload after another. A namespace that is slow to take its turn goes on by itself. */
async function inTurn(round: Round, visits: Visit[]): Promise<Map<string, Promise<Done[]>[]>> {
  const { context, reads } = round;
  const turns = new Map<string, Promise<Done[]>[]>();
  const slow = new Set<string>();
  const alone = new Set(visits.map(({ task }) => task.namespace)).size === 1;
  for (const each of inStages(visits).flat()) {
    const { namespace } = each.task;
    if (slow.has(namespace)) {
      round.agenda.add(each.task);
      continue;
    }
    const turn = forEach(
      round,
      [each],
      async (): Promise<Done[]> =>
        (await stillCapped(context, reads.slots, each.workload)) ? [] : visit(round, each),
    );
    turns.set(namespace, [...(turns.get(namespace) ?? []), turn]);
    const ended = new AbortController();
    void turn.then(() => ended.abort());
    await (alone ? turn : sleep(PATIENCE, ended.signal));
    if (!ended.signal.aborted) slow.add(namespace);
  }
  return turns;
}

/** After a namespace's last write of the round: its records and Events, and what goes back on the agenda. */
async function finish(round: Round, done: Done[]): Promise<void> {
  const { agenda, reads } = round;
  let freed: Promise<boolean> | undefined;
  await forEach(round, done, async ({ announce }) => void (await announce()));
  await forEach(round, done, async ({ task, step, reliedOn, movedQueue }) => {
    const { namespace, moves = 0 } = task;
    notePending(round, task, step);
    // A source that changed before a new index label landed found no consumer, so look once more.
    const doubts = step.action !== "wait" && moves <= 1 ? reliedOn : [];
    const moved = (
      await pMap(doubts, (source) => reads.moved(namespace, source), { concurrency: CONCURRENCY })
    ).includes(true);
    if (moved) agenda.add({ ...checkOf(task), moves: moves + 1 });
    else if (step.requeueAt !== undefined)
      agenda.add({ ...checkOf(task), moves, forced: task.forced && step.action === "wait" }, step.requeueAt);
    // Whoever freed a slot during the round did not yet see the workloads that it left waiting.
    const queued = step.reason === "Queued" || step.reason === "Capped";
    if (queued && !step.write) freed ??= reads.slots.freedMeanwhile();
    if (movedQueue || (queued && (step.write || (await freed)))) agenda.add({ job: "offer", namespace });
    return undefined;
  });
}

/** Reads the workloads of some tasks, and has each reconciled once, in its namespace's lane. */
export async function runRound(batch: Batch, lane: string, tasks: Task[]): Promise<void> {
  const { context, agenda, lanes } = batch;
  const round = { ...batch, reads: new Reads(context, batch.sightings), readAt: context.looks.tick() };
  const visits = await readWorkloads(round, tasks);
  round.reads.expect(visits.map(({ workload }) => workload));
  if (tasks[0]?.job === "offer") {
    for (const [namespace, turns] of await inTurn(round, visits))
      lanes.run(
        namespace,
        Promise.all(turns).then((done) => finish(round, done.flat())),
      );
    return;
  }
  for (const namespace of new Set(visits.map(({ task }) => task.namespace))) {
    const own = visits.filter(({ task }) => task.namespace === namespace);
    // What was read would grow old, and pile up, behind a namespace that is still busy with the last page.
    if (lane === EVERYWHERE && lanes.isBusy(namespace)) for (const { task } of own) agenda.add(task);
    else
      lanes.run(
        namespace,
        sideBySide(round, own).then((done) => finish(round, done)),
      );
  }
}
