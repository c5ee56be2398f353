import { tagOf } from "../../shared/labels/pacing.ts";
import { HOUR, SECOND } from "../../shared/time.ts";
import type { WorkloadSummary } from "./consumer-index.ts";

const LONGEST_POLL = 30 * SECOND;

/**
 * Says when a workload is worth another look although it has not changed itself. All of it comes from
 * labels, and the sweep of pending workloads would do the same, only later.
 */
export class Reminders {
  readonly #now: () => number;
  readonly #timers = new Map<string, NodeJS.Timeout>();
  /** By namespace, the workloads that wait for another, each with that one's tag. */
  readonly #followers = new Map<string, Map<string, { other: string | null; remind(): void }>>();

  constructor(now: () => number, signal: AbortSignal) {
    this.#now = now;
    signal.addEventListener("abort", () => this.#timers.forEach(clearTimeout));
  }

  /** Takes each version of the workload `id`. `remind` has it looked at. */
  see(id: string, workload: WorkloadSummary, deleted: boolean, remind: () => void): void {
    const { namespace, waiting } = workload;
    const followers = this.#followers.get(namespace) ?? new Map();
    for (const follower of followers.values()) if (follower.other === tagOf(id)) follower.remind();

    if (!deleted && (waiting?.reason === "After" || waiting?.reason === "Cycle")) {
      // The other may have got healthy before this label arrived.
      if (followers.get(id)?.other !== waiting.other) remind();
      followers.set(id, { other: waiting.other, remind });
    } else followers.delete(id);
    if (followers.size > 0) this.#followers.set(namespace, followers);
    else this.#followers.delete(namespace);

    this.#schedule(`${namespace}/${id}`, deleted ? undefined : workload, remind);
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
