/** A failure whose message names the cause and the fix, and is known to hold no source value. */
export class RerollError extends Error {}

/**
 * The text that may be shown for an error. Other errors' messages can quote their input (that of
 * `JSON.parse` does), so only their class, code and stack frames are given.
 */
export function describeError(error: unknown): string {
  if (error instanceof RerollError) return error.message;
  if (!(error instanceof Error)) return "unexpected failure";
  return ["unexpected", error.name, errorCode(error), framesOf(error).join(", ")].filter(Boolean).join(" ");
}

/**
 * The stack's frames, as `at name (file:line:column)`. A stack starts with the message, whose lines can look like
 * frames. So the frames are taken only from behind the whole message, and not at all if the stack lacks it.
 */
function framesOf({ stack, message }: Error): string[] {
  const rest = String(stack).replace(/^[\w$]+( \[\w+\])?/, "");
  const header = [`: ${message}\n`, ...(message ? [] : ["\n"])].find((each) => rest.startsWith(each));
  if (!header) return [];
  const frames: string[] = [];
  for (const line of rest.slice(header.length).split("\n")) {
    const [, name, place] = /^ {4}at (?:(.+?) \()?(.+?)\)?$/.exec(line) ?? [];
    if (!place) break;
    const file = place.startsWith("node:") ? place : place.replace(/^.*[/\\ ](?=\S+:\d+$)/, "");
    frames.push(name ? `at ${name} (${file})` : `at ${file}`);
  }
  return frames;
}

/** The system's code for an error, such as `ECONNREFUSED`, looking through `fetch`'s wrapper. */
export function errorCode(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  if ("code" in error && typeof error.code === "string") return error.code;
  return errorCode(error.cause);
}
