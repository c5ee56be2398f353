import { tagOf } from "../../shared/state/causes.ts";
import { HOUR, SECOND } from "../../shared/time.ts";
import { ARGO_ROLLOUT } from "../../shared/workloads/kinds.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import type { WorkloadSummary } from "./summary.ts";

const SHORTEST_POLL = 5 * SECOND;
const LONGEST_POLL = 30 * SECOND;

/**
 * Says when a workload is worth another look although it has not changed itself. All of it comes from
 * labels, and the sweep of pending workloads would do the same, only later.
 */
export class Reminders {
  readonly #now: () => number;
  readonly #timers = new Map<string, NodeJS.Timeout>();
  /** By a workload's `namespace/tag` or a Helm release's tag, how to have those looked at that wait for it, by their ids. */
  readonly #followers = new Map<string, Map<string, () => void>>();
  /** By `namespace/id`, the keys under which a workload is among those. */
  readonly #follows = new Map<string, string[]>();

  constructor(now: () => number, signal: AbortSignal) {
    this.#now = now;
    signal.addEventListener("abort", () => this.#timers.forEach(clearTimeout));
  }

  /** Takes each version of a workload. `remind` has it looked at. */
  see(workload: WorkloadSummary, deleted: boolean, remind: () => void): void {
    const { namespace, waiting, rollout } = workload;
    const key = `${namespace}/${workloadId(workload)}`;
    if (this.#followers.size > 0) this.#wake(`${namespace}/${tagOf(workloadId(workload))}`);

    const others = [
      (waiting?.reason === "After" || waiting?.reason === "Cycle") && `${namespace}/${waiting.other}`,
      waiting?.reason === "ReleasePending" && waiting.other,
      rollout && `${namespace}/${tagOf(workloadId({ kind: ARGO_ROLLOUT, name: rollout }))}`,
    ];
    this.#follow(key, deleted ? [] : others.flatMap((other) => other || []), remind);
    this.#schedule(key, deleted ? undefined : workload, remind);
  }

  /** Takes each change to a Secret. Helm keeps the status of a release's revisions in those with such names. */
  seeSecret(namespace: string, name: string): void {
    const release = /^sh\.helm\.release\.v1\.(.+)\.v\d+$/.exec(name)?.[1];
    if (release) this.#wake(tagOf(`${namespace}/${release}`));
  }

  #wake(other: string): void {
    for (const follower of this.#followers.get(other)?.values() ?? []) follower();
  }

  #follow(key: string, others: string[], remind: () => void): void {
    const before = this.#follows.get(key) ?? [];
    for (const other of before) {
      const followers = this.#followers.get(other);
      if (followers?.delete(key) && followers.size === 0) this.#followers.delete(other);
    }
    for (const other of others)
      this.#followers.set(other, (this.#followers.get(other) ?? new Map()).set(key, remind));
    if (others.length > 0) this.#follows.set(key, others);
    else this.#follows.delete(key);
    // The other may have moved before this label arrived.
    if (others.some((other) => !before.includes(other))) remind();
  }

  #schedule(key: string, workload: WorkloadSummary | undefined, remind: () => void): void {
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);
    const delay = workload && this.#delay(workload);
    if (delay === undefined) return;
    const ring = (): void => {
      remind();
      this.#schedule(key, workload, remind);
    };
    this.#timers.set(key, setTimeout(ring, delay));
  }

  /**
   * A disruption budget that lets go changes nothing on the workload, and nor does a crash of a pod that was never
   * ready. So a rollout is looked at ever less often.
   */
  #delay({ waiting, dueAt, watch }: WorkloadSummary): number | undefined {
    const now = this.#now();
    const poll = watch && Math.max(watch.often ? SECOND : SHORTEST_POLL, (now - watch.since) / 5);
    const delays = [(waiting?.until ?? 0) - now, (dueAt ?? 0) - now, poll && poll < LONGEST_POLL ? poll : 0];
    const due = delays.filter((delay) => delay > 0);
    return due.length > 0 ? Math.min(...due, HOUR) : undefined;
  }
}
