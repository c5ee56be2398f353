import { tagOf } from "../../shared/state/causes.ts";
import { HOUR, SECOND } from "../../shared/time.ts";
import { ARGO_ROLLOUT } from "../../shared/workloads/kinds.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import type { WorkloadSummary } from "./summary.ts";

const LONGEST_POLL = 30 * SECOND;

/**
 * Says when a workload is worth another look although it has not changed itself. All of it comes from
 * labels, and the sweep of pending workloads would do the same, only later.
 */
export class Reminders {
  readonly #now: () => number;
  readonly #timers = new Map<string, NodeJS.Timeout>();
  /** By `namespace/tag`, how to have those looked at that depend on that workload, by their ids. */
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
    if (this.#followers.size > 0)
      for (const follower of this.#followers.get(`${namespace}/${tagOf(workloadId(workload))}`)?.values() ??
        [])
        follower();

    const others = [
      (waiting?.reason === "After" || waiting?.reason === "Cycle") && waiting.other,
      rollout && tagOf(workloadId({ kind: ARGO_ROLLOUT, name: rollout })),
    ];
    this.#follow(key, deleted ? [] : others.flatMap((tag) => (tag ? `${namespace}/${tag}` : [])), remind);
    this.#schedule(key, deleted ? undefined : workload, remind);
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

  /** A disruption budget that lets go changes nothing on the workload, so evictions are tried ever less often. */
  #delay({ waiting, evictingSince }: WorkloadSummary): number | undefined {
    const now = this.#now();
    if (waiting?.until && waiting.until > now) return Math.min(waiting.until - now, HOUR);
    const poll = evictingSince && Math.max(SECOND, (now - evictingSince) / 5);
    return poll && poll < LONGEST_POLL ? poll : undefined;
  }
}
