// A "value" here is the name of a changed key with a keyed digest of what it now holds, as in `password=3f9c21aa81d0be57`.
// Waves and halts go by these, so that a change to one key neither holds nor vouches for another.

const LUMP = "#";
const MOST_KEYS = 32;

export function keyOfValue(value: string): string {
  return value.split("=")[0] ?? value;
}

/** What stands for a value's key once that has been removed. */
export function removalOf(value: string): string {
  return `${keyOfValue(value)}=-`;
}

/** One value for a whole dependency, where its changed keys are unknown or too many. */
export function lumpOf(digest: string): string {
  return LUMP + digest.slice(0, 16);
}

export const isLump = (value: string): boolean => value.startsWith(LUMP);

/** The values of some changed keys. `digests` has those of the keys that are there. */
export function valuesOfKeys(changed: string[], digests: Record<string, string>, whole: string): string[] {
  return changed.length === 0 || changed.length > MOST_KEYS
    ? [lumpOf(whole)]
    : changed
        .toSorted()
        .map((key) => (Object.hasOwn(digests, key) ? `${key}=${digests[key]}` : removalOf(key)));
}

export function overlaps(some: string[], others: string[]): boolean {
  return some.some((value) => others.includes(value));
}

/** Whether they disagree about any key. */
export function conflicts(some: string[], others: string[]): boolean {
  return some.some((a) => others.some((b) => a !== b && keyOfValue(a) === keyOfValue(b)));
}

/** `later`, and those of `earlier` that it does not replace. */
export function updated(earlier: string[], later: string[]): string[] {
  if (later.length === 0) return earlier;
  const kept = earlier.filter(
    (value) => !isLump(value) && !later.some((each) => keyOfValue(each) === keyOfValue(value)),
  );
  return [...kept, ...later].sort().slice(0, 2 * MOST_KEYS);
}

/** Whether a halt of these values holds a roll that would bring `owed`. */
export function holds(halted: string[], owed: string[]): boolean {
  return overlaps(halted, owed) && !conflicts(halted, owed);
}
