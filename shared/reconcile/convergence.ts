import pMap from "p-map";
import { LONGEST_WAIT } from "../decision/settle.ts";
import { describeError, RerollError } from "../errors.ts";
import type { RerollEvent } from "../events/types.ts";
import { ApiError, hasStatus } from "../kube/api-error.ts";
import { PENDING } from "../names.ts";
import type { SourceRef } from "../sources/source.ts";
import { SECOND, sleep } from "../time.ts";
import type { WorkloadKind } from "../workloads/kinds.ts";
import { type Workload, type WorkloadRef, workloadId } from "../workloads/workload.ts";
import type { Context, EventContext } from "./context.ts";
import { evaluate } from "./evaluate.ts";
import { fieldsOf, warnAbout } from "./report.ts";
import { Round, type Sighting } from "./round.ts";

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

/**
 * One request's work: brings workloads into line with their sources. A failure is noted and the
 * others go on.
 *
 * @example
 * const convergence = new Convergence(context, event);
 * await convergence.checkAll(WORKLOAD_KINDS, "shop", "secret.reroll.dev/db");
 * const failures = await convergence.finish();
 */
export class Convergence {
  readonly #context: EventContext;
  /** By `namespace/kind/name`. */
  readonly #pending = new Set<string>();
  readonly #sightings = new Map<string, Sighting>();
  readonly #failures: unknown[] = [];
  #waiting: { job: Job; until: number }[] = [];

  constructor(context: Context, event: RerollEvent) {
    this.#context = { ...context, event, workloads: context.workloadsFor(event) };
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
      const visits = (await Promise.all([...lists].map(nextPage))).flat().map((workload) => {
        const ref = { kind: workload.kind, namespace: workload.namespace, name: workload.name };
        return { ref, races: 0, moves: 0, workload };
      });
      await this.#revisit(await this.#round(visits));
      await this.#serveDue();
    }
  }

  /** Sees short waits through, and resolves to the failures. Longer waits are left to the `pending` label. */
  async finish(): Promise<unknown[]> {
    const { api, stopping } = this.#context;
    let deadline = api.now() + LONGEST_WAIT;
    for (;;) {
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
  async #round(visits: Visit[]): Promise<Job[]> {
    const round = new Round(this.#context, this.#sightings);
    const again: Job[] = [];
    const written: (Job & { reliedOn: SourceRef[] })[] = [];

    await this.#each(visits, async ({ workload, ...job }) => {
      try {
        const { decision, reliedOn } = await evaluate(this.#context, round, workload, {
          deferred: job.moves > 1,
          forced: job.forced,
        });
        this.#pending[PENDING in decision.labels ? "add" : "delete"](
          `${workload.namespace}/${workloadId(workload)}`,
        );
        if (decision.action !== "wait") written.push({ ...job, forced: false, reliedOn });
        else if (decision.until !== null)
          this.#waiting.push({ job: { ...job, races: 0 }, until: decision.until });
      } catch (error) {
        if (error instanceof ApiError && error.lostRace) {
          if (job.races >= MAX_RACES) throw new RerollError("Other writers keep changing the workload.");
          again.push({ ...job, races: job.races + 1 });
        } else if (hasStatus(error, 400, 422) || (hasStatus(error, 403) && !error.lacksPermission)) {
          // Trying again soon would not help. The baselines are unmoved, so a later sweep will.
          await warnAbout(this.#context, workload, "WriteRefused", error.message);
        } else if (!hasStatus(error, 404)) throw error;
      }
    });

    // A source that changed before a new index label landed found no consumer, so look once more.
    await this.#each(written, async ({ reliedOn, ...job }) => {
      if (job.moves > 1) return;
      const moved = await Promise.all(reliedOn.map((source) => round.moved(job.ref.namespace, source)));
      if (moved.includes(true)) again.push({ ...job, moves: job.moves + 1 });
    });
    return again;
  }

  async #each<T extends Job>(jobs: T[], work: (job: T) => Promise<void>): Promise<void> {
    const attempt = (job: T): Promise<void> =>
      work(job).catch((error: unknown) => {
        this.#context.log.error("Could not check a workload", {
          ...fieldsOf(job.ref),
          error: describeError(error),
        });
        this.#failures.push(error);
      });
    await pMap(jobs, attempt, { concurrency: CONCURRENCY });
  }
}
