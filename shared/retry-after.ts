import { SECOND, sleep } from "./time.ts";

/** The pause that a server has asked for with a 429. It holds for all that a client sends there. */
export class RetryAfter {
  readonly #longest: number;
  #until = 0;

  constructor(longest: number) {
    this.#longest = longest;
  }

  /** In milliseconds. */
  get remaining(): number {
    return this.#until - Date.now();
  }

  /** Takes the header, in seconds or as a date. Without one, the pause is a second. */
  note(header = ""): void {
    const asked = /^\d+$/.test(header) ? Number(header) * SECOND : Date.parse(header) - Date.now();
    this.#until = Math.max(this.#until, Date.now() + (asked > 0 ? Math.min(asked, this.#longest) : SECOND));
  }

  async wait(signal?: AbortSignal): Promise<void> {
    while (this.remaining > 0 && !signal?.aborted) await sleep(this.remaining, signal);
  }
}
