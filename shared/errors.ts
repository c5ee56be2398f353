/** A failure whose message names the cause and the fix, and is known to hold no source value. */
export class RerollError extends Error {}

/**
 * The text that may be shown for an error. Other errors' messages can quote their input (that of
 * `JSON.parse` does), so only their class, code and place are given.
 */
export function describeError(error: unknown): string {
  if (error instanceof RerollError) return error.message;
  if (!(error instanceof Error)) return "unexpected failure";
  const frames = error.stack?.slice(error.stack.indexOf(error.message) + error.message.length);
  const place = frames?.match(/[\w-]+\.[jt]s:\d+/)?.[0];
  return ["unexpected", error.name, errorCode(error), place && `in ${place}`].filter(Boolean).join(" ");
}

/** The system's code for an error, such as `ECONNREFUSED`, looking through `fetch`'s wrapper. */
export function errorCode(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  if ("code" in error && typeof error.code === "string") return error.code;
  return errorCode(error.cause);
}
