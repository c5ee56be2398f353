import pMap from "p-map";
import { LONGEST_WAIT } from "../decision/settle.ts";
import { describeError, RerollError } from "../errors.ts";
import type { RerollEvent } from "../events/types.ts";
import { ApiError, hasStatus } from "../kube/api-error.ts";
import { IN_FLIGHT, PENDING } from "../names.ts";
import type { SourceRef } from "../sources/source.ts";
import { SECOND, sleep } from "../time.ts";
import type { WorkloadKind } from "../workloads/kinds.ts";
import { type Workload, type WorkloadRef, workloadId } from "../workloads/workload.ts";
import { resolveReference } from "../workloads/workload-ref.ts";
import type { Context, EventContext } from "./context.ts";
import { evaluate } from "./evaluate.ts";
import { fieldsOf, warnAbout } from "./report.ts";
import { Round, type Sighting } from "./round.ts";
import { listWaiters, MovedQueues, stillCapped } from "./waiters.ts";

const CONCURRENCY = 16;
const MAX_RACES = 5;
const LONGEST_WAIT_WHEN_STOPPING = 3 * SECOND;

/** A workload on its way through one request. */
interface Job {
  ref: WorkloadRef;
  races: number;
  /** How often its sources had moved by the time that we had written. */
  moves: number;
  forced?: boolean;
}

interface Visit extends Job {
  workload: Workload;
}

function visitOf(workload: Workload): Visit {
  const { kind, namespace, name } = workload;
  return { ref: { kind, namespace, name }, races: 0, moves: 0, workload };
}

/**
 * One request's work: brings workloads into line with their sources. A failure is noted and the
 * others go on.
 *
 * @example
 * const convergence = new Convergence(context, event);
 * await convergence.checkAll(await context.kinds.served(), "shop", "secret.reroll.dev/db");
 * const failures = await convergence.finish();
 */
export class Convergence {
  readonly #context: EventContext;
  /** By `namespace/kind/name`. */
  readonly #pending = new Set<string>();
  readonly #sightings = new Map<string, Sighting>();
  readonly #failures: unknown[] = [];
  readonly #queues: MovedQueues;
  #waiting: { job: Job; until: number }[] = [];

  constructor(context: Context, event: RerollEvent) {
    this.#context = { ...context, event, workloads: context.workloadsFor(event) };
    this.#queues = new MovedQueues(context.options);
  }

  /** With `forced`, each rolls once even if nothing has changed. */
  check(refs: WorkloadRef[], forced = false): Promise<void> {
    return this.#revisit(refs.map((ref) => ({ ref, races: 0, moves: 0, forced })));
  }

  /** How many of the workloads that were checked are left pending. */
  pendingIn(namespace: string | undefined): number {
    return [...this.#pending].filter((id) => !namespace || id.startsWith(`${namespace}/`)).length;
  }

  /**
   * Checks all workloads, or those that carry `label`. Each round takes the next page of every kind,
   * so that the kinds share their reads of the sources.
   */
  async checkAll(kinds: WorkloadKind[], namespace: string | undefined, label?: string): Promise<void> {
    const { workloads, log, stopping } = this.#context;
    const lists = new Set(kinds.map((kind) => workloads.pages(kind, namespace, label)));
    const nextPage = async (list: AsyncGenerator<Workload[], void>): Promise<Workload[]> => {
      try {
        const { value } = await list.next();
        if (value) return value;
      } catch (error) {
        log.error("Could not list workloads", { error: describeError(error) });
        this.#failures.push(error);
      }
      lists.delete(list);
      return [];
    };
    while (lists.size > 0) {
      // The consumers of a change are work in hand. The rest of a whole sweep is not.
      if (stopping.aborted && !label) {
        this.#failures.push(new RerollError("Stopped before the sweep was done."));
        return;
      }
      const visits = (await Promise.all([...lists].map(nextPage))).flat().map(visitOf);
      await this.#revisit(await this.#round(visits));
      await this.#serveDue();
    }
  }

  /** Sees short waits through, and resolves to the failures. Longer waits are left to the `pending` label. */
  async finish(): Promise<unknown[]> {
    const { api, stopping } = this.#context;
    let deadline = api.now() + LONGEST_WAIT;
    for (;;) {
      await this.#wake();
      if (stopping.aborted) deadline = Math.min(deadline, api.now() + LONGEST_WAIT_WHEN_STOPPING);
      const next = this.#waiting.reduce(
        (first, { until }) => Math.min(first, until),
        Number.POSITIVE_INFINITY,
      );
      if (next > deadline) return this.#failures;
      await sleep(next - api.now(), stopping.aborted ? undefined : stopping);
      await this.#serveDue();
    }
  }

  #serveDue(): Promise<void> {
    const now = this.#context.api.now();
    const due = this.#waiting.filter(({ until }) => until <= now);
    this.#waiting = this.#waiting.filter(({ until }) => until > now);
    return this.#revisit(due.map(({ job }) => job));
  }

  /** Offers free slots to the workloads that wait for one, strictly in turn. */
  async #wake(): Promise<void> {
    for (let namespace = this.#queues.take(); namespace; namespace = this.#queues.take()) {
      const round = new Round(this.#context, this.#sightings);
      const waiters = await listWaiters(this.#context, round.slots, namespace);
      await this.#revisit(await this.#round(waiters.map(visitOf), round));
    }
  }

  /** Reads the workloads anew and evaluates them, until none needs another round. */
  async #revisit(jobs: Job[]): Promise<void> {
    for (let again = jobs; again.length > 0; ) {
      const visits: Visit[] = [];
      await this.#each(again, async (job) => {
        const workload = await this.#context.workloads.get(job.ref);
        if (workload) visits.push({ ...job, workload });
      });
      again = await this.#round(visits);
    }
  }

  /** Evaluates workloads that were just read. Resolves to those that need another round. */
  async #round(found: Visit[], inTurn?: Round): Promise<Job[]> {
    const visits = await this.#resolve(found);
    const round = inTurn ?? new Round(this.#context, this.#sightings);
    const again: Job[] = [];
    const announcements: (Job & { announce(): Promise<void> })[] = [];
    const written: (Job & { reliedOn: SourceRef[] })[] = [];
    /** The namespaces of those that got no slot, each with whether one of them was not waiting before. */
    const queued = new Map<string, boolean>();

    const visit = async ({ workload, ...job }: Visit): Promise<void> => {
      const { namespace } = workload;
      if (inTurn && (await stillCapped(this.#context, round.slots, workload))) return;
      try {
        const { decision, reliedOn, revisitAt, movedQueue, announce } = await evaluate(
          this.#context,
          round,
          workload,
          {
            deferred: job.moves > 1,
            forced: job.forced,
          },
        );
        this.#pending[PENDING in decision.labels ? "add" : "delete"](`${namespace}/${workloadId(workload)}`);
        if (announce) announcements.push({ ...job, announce });
        if (movedQueue) this.#queues.add(namespace);
        if (["Queued", "Capped"].includes(decision.reason))
          queued.set(namespace, queued.get(namespace) || reliedOn.length > 0);
        if (decision.action !== "wait") written.push({ ...job, forced: false, reliedOn });
        if (revisitAt !== undefined) {
          const forced = job.forced && decision.action === "wait";
          this.#waiting.push({ job: { ...job, races: 0, forced }, until: revisitAt });
        }
      } catch (error) {
        if (await this.#lostRace(workload, job, error)) again.push({ ...job, races: job.races + 1 });
      }
    };
    // A roll in flight goes first: how it does decides for those behind it.
    for (const inFlight of [true, false]) {
      const group = visits.filter(({ workload }) => IN_FLIGHT in workload.metadata.labels === inFlight);
      await this.#each(group, visit, inTurn ? 1 : CONCURRENCY);
    }
    await this.#each(announcements, ({ announce }) => announce());
    // Whoever freed a slot just now did not yet see these as waiting.
    const freed = queued.size > 0 && (await round.slots.freedMeanwhile());
    for (const [namespace, joined] of queued) if (joined || freed) this.#queues.add(namespace);

    // A source that changed before a new index label landed found no consumer, so look once more.
    await this.#each(written, async ({ reliedOn, ...job }) => {
      if (job.moves > 1) return;
      const moved = await Promise.all(reliedOn.map((source) => round.moved(job.ref.namespace, source)));
      if (moved.includes(true)) again.push({ ...job, moves: job.moves + 1 });
    });
    return again;
  }

  /** A Rollout and the object that it refers to are one visit. Both must be read before any source. */
  async #resolve(visits: Visit[]): Promise<Visit[]> {
    const resolved = new Map<Visit, Workload>();
    await this.#each(visits, async (visit) => {
      resolved.set(visit, await resolveReference(this.#context.neighbours, visit.workload));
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
  async #lostRace(workload: Workload, { races }: Job, error: unknown): Promise<boolean> {
    if (error instanceof ApiError && error.lostRace) {
      if (races >= MAX_RACES) throw new RerollError("Other writers keep changing the workload.");
      return true;
    }
    if (hasStatus(error, 400, 422) || (hasStatus(error, 403) && !error.lacksPermission)) {
      // Trying again soon would not help. The baselines are unmoved, so a later sweep will.
      await warnAbout(this.#context, workload, "WriteRefused", error.message);
    } else if (!hasStatus(error, 404)) throw error;
    return false;
  }

  async #each<T extends Job>(
    jobs: T[],
    work: (job: T) => Promise<void>,
    concurrency = CONCURRENCY,
  ): Promise<void> {
    const attempt = (job: T): Promise<void> =>
      work(job).catch((error: unknown) => {
        this.#context.log.error("Could not check a workload", {
          ...fieldsOf(job.ref),
          error: describeError(error),
        });
        this.#failures.push(error);
      });
    await pMap(jobs, attempt, { concurrency });
  }
}
