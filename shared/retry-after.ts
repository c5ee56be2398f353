import { SECOND } from "./time.ts";

/** The milliseconds that a `Retry-After` asks for, in seconds or as a date, up to `longest`. Without one, a second. */
export function pauseFor(retryAfter: string | undefined, longest: number): number {
  const asked = /^\d+$/.test(retryAfter ?? "")
    ? Number(retryAfter) * SECOND
    : Date.parse(retryAfter ?? "") - Date.now();
  return asked > 0 ? Math.min(asked, longest) : SECOND;
}
