import type { RE2JS } from "re2js";
import { quote } from "./annotations.ts";
import type { Pattern } from "./peer-settings.ts";

const LONGEST_PATTERN = 256;
/** Each match is a label on the workload, and a read at each of its evaluations. */
const MOST_MATCHES = 200;
const MOST_INSTRUCTIONS = 5000;

/**
 * The names that a pattern matches, or what is wrong with it. As in Reloader it is anchored with no grouping, so
 * `a|b` is "starts with a, or ends with b". The engine takes linear time, and is loaded only where it is needed.
 */
export async function matchPattern({ pattern, place }: Pattern, names: string[]): Promise<string[] | string> {
  const skipped = (why: string): string => `${place}: ${quote(pattern)} is skipped. ${why}.`;
  if (pattern.length > LONGEST_PATTERN) return skipped(`It is over ${LONGEST_PATTERN} characters long`);
  const engine = await import("re2js");
  let compiled: RE2JS;
  try {
    compiled = engine.RE2JS.compile(`^${pattern}$`);
  } catch (error) {
    if (!(error instanceof engine.RE2JSSyntaxException)) throw error;
    return skipped(`It is not a pattern in RE2 syntax: ${error.getDescription()}`);
  }
  if (compiled.programSize() > MOST_INSTRUCTIONS) return skipped("It repeats too much");
  const matches = names.filter((name) => compiled.matcher(name).find());
  return matches.length > MOST_MATCHES ? skipped(`It matches more than ${MOST_MATCHES} sources`) : matches;
}
