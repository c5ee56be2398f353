import type { Selection } from "../workloads/list.ts";
import { type WorkloadRef, workloadId } from "../workloads/workload.ts";
import { EVERYWHERE } from "./lanes.ts";

/** Reconcile one workload. */
export interface Check extends WorkloadRef {
  job: "check";
  /** Roll it once, even if nothing has changed. */
  forced?: boolean | undefined;
  /** How often another writer was first. */
  races?: number;
  /** How often its sources had moved by the time that we had written. */
  moves?: number;
  /** The tick at which it first had to wait for another request. Any look that began later will do for it. */
  since?: number;
}

/** Reconcile the workloads of a list, from its start or from `cursor`. */
export interface List extends Selection {
  job: "list";
  cursor?: string | undefined;
}

/** Offer free slots to the workloads that wait for one, since a queue has moved in this namespace. */
export interface Offer {
  job: "offer";
  namespace: string;
}

export type Task = Check | List | Offer;

/** A task that has failed, is due later, or else found no room on this host. */
export interface Unfinished {
  task: Task;
  error?: unknown;
  dueAt?: number;
}

export function checkOf({ kind, namespace, name }: WorkloadRef): Check {
  return { job: "check", kind, namespace, name };
}

/** Each has a page in memory at a time. */
const LISTS_AT_ONCE = 12;
const CHECKS_AT_ONCE = 250;
/** A queue that keeps moving is left to later events. */
const OFFERS_PER_QUEUE = 8;

/** The tasks of one batch, each at most once, with when they are due. */
export class Agenda {
  readonly #entries = new Map<string, { task: Task; dueAt: number }>();
  readonly #offers = new Map<string, number>();
  readonly #oneQueue: boolean;

  /** Under an installation's cap or a shared source's, all namespaces share `oneQueue`. */
  constructor(oneQueue: boolean) {
    this.#oneQueue = oneQueue;
  }

  get remaining(): Required<Omit<Unfinished, "error">>[] {
    return [...this.#entries.values()];
  }

  add(task: Task, dueAt = 0): void {
    const key = this.#keyOf(task);
    const earlier = this.#entries.get(key);
    if (task.job === "offer" && !earlier) this.#offers.set(key, (this.#offers.get(key) ?? 0) + 1);
    if ((this.#offers.get(key) ?? 0) > OFFERS_PER_QUEUE) return;
    this.#entries.set(key, { task: earlier?.task ?? task, dueAt: Math.min(earlier?.dueAt ?? dueAt, dueAt) });
  }

  /** The lanes that have something due. That of the whole cluster comes last. */
  lanesDue(now: number): string[] {
    const lanes = new Set(this.#due(now).map((task) => this.#laneOf(task)));
    return lanes.delete(EVERYWHERE) ? [...lanes, EVERYWHERE] : [...lanes];
  }

  /** When the next task will be due that is not yet. */
  nextDue(now: number): number {
    return this.remaining.reduce(
      (first, { dueAt }) => (dueAt > now ? Math.min(first, dueAt) : first),
      Number.POSITIVE_INFINITY,
    );
  }

  /** Takes the tasks of a lane's next round. An offer has one to itself, and waits until nothing else is due. */
  take(lane: string, now: number): Task[] {
    const due = this.#due(now).filter((task) => this.#laneOf(task) === lane);
    const lists = due.filter(({ job }) => job === "list").slice(0, LISTS_AT_ONCE);
    const others = [...lists, ...due.filter(({ job }) => job === "check").slice(0, CHECKS_AT_ONCE)];
    const taken = others.length > 0 ? others : due.slice(0, 1);
    for (const task of taken) this.#entries.delete(this.#keyOf(task));
    return taken;
  }

  #due(now: number): Task[] {
    return this.remaining.filter(({ dueAt }) => dueAt <= now).map(({ task }) => task);
  }

  #laneOf(task: Task): string {
    return task.job === "offer" && this.#oneQueue ? EVERYWHERE : (task.namespace ?? EVERYWHERE);
  }

  #keyOf(task: Task): string {
    if (task.job === "offer") return this.#oneQueue ? "" : task.namespace;
    return `${task.job} ${task.namespace}/${workloadId({ kind: task.kind, name: task.job === "check" ? task.name : `${task.label}` })} ${task.kind.apiVersion}`;
  }
}
