import { SECOND, sleep } from "../time.ts";

/** The lane of the work that concerns every namespace. */
export const EVERYWHERE = "";

/** How long the others wait for a namespace before they go on without it. */
export const PATIENCE = SECOND;
/** Each has a page of workloads in memory. */
const AT_ONCE = 12;

/** The work of one batch that is under way, by namespace. A namespace that is slow holds up only its own lane. */
export class Lanes {
  readonly #running = new Set<{ lane: string | undefined; since: number }>();
  #news = new AbortController();
  #failure: { error: unknown } | undefined;

  get idle(): boolean {
    return this.#running.size === 0;
  }

  /** It does nothing itself, but it may be waiting for another request. */
  get resting(): boolean {
    return [...this.#running].every(({ lane }) => lane === undefined);
  }

  isBusy(name: string): boolean {
    return [...this.#running].some(({ lane }) => lane === name);
  }

  /** A list of the whole cluster goes on only when its last page is done with, or has taken too long. */
  isOpen(name: string): boolean {
    return !this.isBusy(name) && this.#recent().length < (name === EVERYWHERE ? 1 : AT_ONCE);
  }

  /** With no lane, the work is only a wait. */
  run(lane: string | undefined, work: Promise<unknown>): void {
    const entry = { lane, since: Date.now() };
    this.#running.add(entry);
    void work
      .catch((error: unknown) => {
        this.#failure ??= { error };
      })
      .then(() => {
        this.#running.delete(entry);
        this.#news.abort();
      });
  }

  /** Resolves when a lane may have opened, after `limit` milliseconds, or at `signal`. It rejects if any work has. */
  async change(limit: number, signal: AbortSignal | undefined): Promise<void> {
    const news = this.#news;
    const wake = (): void => news.abort();
    signal?.addEventListener("abort", wake);
    await sleep(
      Math.min(limit, ...this.#recent().map((since) => since + PATIENCE - Date.now())),
      news.signal,
    );
    signal?.removeEventListener("abort", wake);
    this.#news = new AbortController();
    if (this.#failure) throw this.#failure.error;
  }

  #recent(): number[] {
    const now = Date.now();
    return [...this.#running].flatMap(({ lane, since }) =>
      lane !== undefined && now < since + PATIENCE ? since : [],
    );
  }
}
