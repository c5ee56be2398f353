import { LONGEST_WAIT } from "../decision/settle.ts";
import { describeError, RerollError } from "../errors.ts";
import type { RerollEvent } from "./event.ts";
import { PENDING } from "../names.ts";
import { SECOND, sleep } from "../time.ts";
import type { WorkloadKind } from "../workloads/kinds.ts";
import { type Workload, type WorkloadRef, workloadId } from "../workloads/workload.ts";
import type { Context } from "./context.ts";
import { forEachJob, type Job, type RequestContext, type Visit, visitOf } from "./jobs.ts";
import { playRound } from "./play-round.ts";
import { Round, type Sighting } from "./reads.ts";
import { listWaiters, MovedQueues } from "./waiters.ts";

const LONGEST_WAIT_WHEN_STOPPING = 3 * SECOND;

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
  readonly #context: RequestContext;
  /** By `namespace/kind/name`. */
  readonly #pending = new Set<string>();
  readonly #sightings = new Map<string, Sighting>();
  readonly #queues: MovedQueues;
  #waiting: { job: Job; until: number }[] = [];

  constructor(context: Context, event: RerollEvent) {
    this.#context = { ...context, event, workloads: context.workloadsFor(event), failures: [] };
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
        this.#context.failures.push(error);
      }
      lists.delete(list);
      return [];
    };
    while (lists.size > 0) {
      // The consumers of a change are work in hand. The rest of a whole sweep is not.
      if (stopping.aborted && !label) {
        this.#context.failures.push(new RerollError("Stopped before the sweep was done."));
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
      if (next > deadline) return this.#context.failures;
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
      await forEachJob(this.#context, again, async (job) => {
        const workload = await this.#context.workloads.get(job.ref);
        if (workload) visits.push({ ...job, workload });
      });
      again = await this.#round(visits);
    }
  }

  /** Resolves to the workloads that need another round. `inTurn` is a round that has read the slots already. */
  async #round(visits: Visit[], inTurn?: Round): Promise<Job[]> {
    const round = inTurn ?? new Round(this.#context, this.#sightings);
    const { evaluated, again, movedQueues } = await playRound(
      this.#context,
      round,
      visits,
      inTurn !== undefined,
    );
    for (const { ref, moves, forced, decision, revisitAt } of evaluated) {
      this.#pending[PENDING in decision.labels ? "add" : "delete"](`${ref.namespace}/${workloadId(ref)}`);
      if (revisitAt !== undefined)
        this.#waiting.push({ job: { ref, races: 0, moves, forced }, until: revisitAt });
    }
    for (const namespace of movedQueues) this.#queues.add(namespace);
    return again;
  }
}
