import { RerollError } from "../errors.ts";
import { ApiError, hasStatus } from "../kube/api-error.ts";
import { IN_FLIGHT } from "../names.ts";
import type { Workload } from "../workloads/workload.ts";
import { resolveReference } from "../workloads/workload-ref.ts";
import { type Evaluation, evaluate } from "./reconcile.ts";
import { forEachJob, type Job, type RequestContext, type Visit } from "./jobs.ts";
import { warnAbout } from "./report.ts";
import type { Round } from "./reads.ts";
import { stillCapped } from "./waiters.ts";

const MAX_RACES = 5;

export interface RoundResult {
  evaluated: (Job & Evaluation)[];
  /** Those that need another round at once. */
  again: Job[];
  /** The namespaces in which a free slot may be on offer. */
  movedQueues: string[];
}

/** A Rollout and the object that it refers to are one visit. Both must be read before any source. */
async function resolveAll(context: RequestContext, visits: Visit[]): Promise<Visit[]> {
  const resolved = new Map<Visit, Workload>();
  await forEachJob(context, visits, async (visit) => {
    resolved.set(visit, await resolveReference(context.neighbours, visit.workload));
  });
  const byUid = new Map<string, Visit>();
  for (const visit of visits) {
    const workload = resolved.get(visit);
    if (workload && !byUid.get(workload.metadata.uid)?.workload.via)
      byUid.set(workload.metadata.uid, { ...visit, workload });
  }
  return [...byUid.values()];
}

/** Whether a failure calls for another round. One that is worth a retry of the event is thrown on. */
async function lostRace(
  context: RequestContext,
  { workload, races }: Visit,
  error: unknown,
): Promise<boolean> {
  if (error instanceof ApiError && error.lostRace) {
    if (races >= MAX_RACES) throw new RerollError("Other writers keep changing the workload.");
    return true;
  }
  if (hasStatus(error, 400, 422) || (hasStatus(error, 403) && !error.lacksPermission)) {
    // Trying again soon would not help. The baselines are unmoved, so a later sweep will.
    await warnAbout(context, workload, "WriteRefused", error.message);
  } else if (!hasStatus(error, 404)) throw error;
  return false;
}

/** Whoever freed a slot during the round did not yet see the workloads that it left waiting. */
async function movedQueuesOf(round: Round, evaluated: RoundResult["evaluated"]): Promise<string[]> {
  const queued = evaluated.filter(
    ({ decision }) => decision.reason === "Queued" || decision.reason === "Capped",
  );
  const freed = queued.length > 0 && (await round.slots.freedMeanwhile());
  const moved = [
    ...evaluated.filter(({ movedQueue }) => movedQueue),
    ...queued.filter(({ reliedOn }) => freed || reliedOn.length > 0),
  ];
  return [...new Set(moved.map(({ ref }) => ref.namespace))];
}

/** Evaluates workloads that were just read: side by side, or with `inTurn` one after another. */
export async function playRound(
  context: RequestContext,
  round: Round,
  found: Visit[],
  inTurn = false,
): Promise<RoundResult> {
  const visits = await resolveAll(context, found);
  const evaluated: RoundResult["evaluated"] = [];
  const again: Job[] = [];

  const play = async (visit: Visit): Promise<void> => {
    const { workload, ...job } = visit;
    if (inTurn && (await stillCapped(context, round.slots, workload))) return;
    try {
      const evaluation = await evaluate(context, round, workload, {
        deferred: job.moves > 1,
        forced: job.forced,
      });
      evaluated.push({ ...job, forced: job.forced && evaluation.decision.action === "wait", ...evaluation });
    } catch (error) {
      if (await lostRace(context, visit, error)) again.push({ ...job, races: job.races + 1 });
    }
  };
  // A roll in flight goes first: how it does decides for those behind it.
  for (const inFlight of [true, false]) {
    const group = visits.filter(({ workload }) => IN_FLIGHT in workload.metadata.labels === inFlight);
    await forEachJob(context, group, play, inTurn ? 1 : undefined);
  }
  await forEachJob(context, evaluated, async ({ announce }) => announce?.());

  // A source that changed before a new index label landed found no consumer, so look once more.
  const written = evaluated.filter(({ decision, moves }) => decision.action !== "wait" && moves <= 1);
  await forEachJob(context, written, async ({ ref, races, moves, reliedOn }) => {
    const moved = await Promise.all(reliedOn.map((source) => round.moved(ref.namespace, source)));
    if (moved.includes(true)) again.push({ ref, races, moves: moves + 1 });
  });
  return { evaluated, again, movedQueues: await movedQueuesOf(round, evaluated) };
}
