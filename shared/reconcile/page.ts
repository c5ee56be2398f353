import pMap from "p-map";
import type { Decision } from "../decision/decide.ts";
import { describeError, RerollError } from "../errors.ts";
import { Reads } from "../facts/reads.ts";
import { ownerOf, readOwner, readTracked, type Tracked } from "../facts/tracked.ts";
import { hasStatus, isLostRace } from "../kube/api-error.ts";
import type { WorkloadRecord } from "../record/record.ts";
import { Overtaken } from "../record/store.ts";
import { sleep } from "../time.ts";
import type { WorkloadRef } from "../workloads/workload.ts";
import type { Context } from "./context.ts";
import { eventAbout, type Failed, type Next, type RerollEvent, WORKLOAD_CHANGED } from "./event.ts";
import { ReadAgain, reconcile } from "./reconcile.ts";
import { fieldsOf } from "./report.ts";

const CONCURRENCY = 16;
const MOST_RACES = 5;
/** Enough for a roll of a workload with a handful of sources. */
const CALLS_PER_WORKLOAD = 20;

/** A workload to reconcile, and how to read it. */
export interface Visit {
  ref: WorkloadRef;
  read(): Promise<Tracked | undefined>;
  /** The event that asks for just this visit, if that is not the workload's own. */
  alone?: RerollEvent | undefined;
  /** It has found a roll to be due, and is to read everything once more before that. */
  again?: boolean | undefined;
}

/** How a visit has ended. With no decision, the workload is gone, has failed or was left to the queue. */
export interface Result {
  decision?: Decision;
  next: Next[];
}

export function visitByName(context: Context, ref: WorkloadRef): Visit {
  return { ref, read: () => readTracked(context, ref) };
}

/** A record whose workload is gone goes too. One of a kind that this installation does not act on is left alone. */
export async function visitByRecord(context: Context, record: WorkloadRecord): Promise<Visit[]> {
  const owner = ownerOf(context.kinds, record);
  const kind = owner && (await context.kinds.named(owner.kind));
  // The record of an operator's pods names its kind only in the owner reference. Without that, it is of no use.
  if (record.status?.podCount !== undefined && !owner) await context.records.delete(record);
  if (!owner || !kind) return [];
  const ref = { ...owner, kind };
  const read = async (): Promise<Tracked | undefined> => {
    const tracked = await readOwner(context, ref, record);
    const isOrphaned =
      tracked?.workload.metadata.deletionTimestamp && record.metadata.ownerReferences.length === 0;
    if (tracked && !isOrphaned) return tracked;
    await context.records.delete(record);
    return undefined;
  };
  return [{ ref, read }];
}

/** A list that has failed goes on from its token. If that is refused, it can only start again. */
export function failedList(
  { log }: Context,
  error: unknown,
  token: string | undefined,
  from: (token: string | undefined) => RerollEvent,
): Failed {
  log.error("Could not list workloads", { error: describeError(error) });
  return { error, event: from(hasStatus(error, 400, 410) ? undefined : token) };
}

/**
 * Reconciles some workloads, which share their reads of sources. All get their patches before any gets its Event. One
 * workload's failure is its own: it is returned, and the others go on.
 */
export async function reconcilePage(
  context: Context,
  trigger: RerollEvent,
  visits: Visit[],
  { forced = false } = {},
): Promise<Result[]> {
  const results: Result[] = [];
  const eventFor = ({ ref, alone }: Visit): RerollEvent => alone ?? eventAbout(WORKLOAD_CHANGED, ref);
  const fail = (visit: Visit, error: unknown): void => {
    context.log.error("Could not check a workload", { ...fieldsOf(visit.ref), error: describeError(error) });
    results.push({ next: [{ event: eventFor(visit), error }] });
  };
  const postpone = (visit: Visit): void => {
    results.push({ next: [{ event: eventFor(visit), at: context.api.now() }] });
  };
  let left: Visit[] = [];
  for (const visit of visits) {
    if (context.admits(CALLS_PER_WORKLOAD)) left.push(visit);
    else postpone(visit);
  }

  for (let races = 0; left.length > 0; races++) {
    const lost: Visit[] = [];
    const forEach = async <In extends { visit: Visit }, Out>(
      items: In[],
      work: (item: In) => Promise<Out | undefined>,
    ): Promise<(Out & { visit: Visit })[]> => {
      const attempt = async (item: In): Promise<(Out & { visit: Visit })[]> => {
        const { visit } = item;
        try {
          const out = await work(item);
          return out ? [{ ...out, visit }] : [];
        } catch (error) {
          const anew = { ...visit, ...visitByName(context, visit.ref) };
          if (error instanceof ReadAgain) lost.push({ ...anew, again: true });
          else if (!isLostRace(error)) fail(visit, error);
          else if (races < MOST_RACES) lost.push(anew);
          // The rivals are most likely other passes, so it takes its turn in the queue.
          else if (error instanceof Overtaken || (!visit.alone && trigger.type !== WORKLOAD_CHANGED))
            postpone(visit);
          else fail(visit, new RerollError("Other writers keep changing the workload."));
          return [];
        }
      };
      return (await pMap(items, attempt, { concurrency: CONCURRENCY })).flat();
    };

    const found = await forEach(
      left.map((visit) => ({ visit })),
      ({ visit }) => visit.read(),
    );
    const reads = new Reads(context);
    const distinctly = withoutTwins(found);
    const passes = await forEach(distinctly, async (tracked) => {
      // Many passes that need no call would follow one another with no turn for /healthz or another namespace.
      if (distinctly.length > CONCURRENCY) await sleep(0);
      return reconcile(context, reads, trigger, tracked, { forced, again: tracked.visit.again });
    });
    results.push(
      ...(await forEach(passes, async ({ decision, finish }) => ({ decision, next: await finish() }))),
    );
    left = lost;
  }
  return results;
}

/** A Rollout and the object that it refers to are one workload. */
function withoutTwins<T extends Tracked>(found: T[]): T[] {
  const byUid = new Map<string, T>();
  for (const each of found) {
    const { uid } = each.workload.metadata;
    if (!byUid.get(uid)?.workload.via) byUid.set(uid, each);
  }
  return [...byUid.values()];
}
