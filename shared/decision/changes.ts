import type { RecordedChange } from "../record/record.ts";
import { describeKeys } from "../sources/key-changes.ts";
import type { Facts } from "./facts.ts";

const MOST_NAMED = 20;

/** Which keys of these sources changed and who changed them, as far as that is known. */
export function changesOf(
  { dependencies, changed, lastChanges }: Facts,
  sources: string[],
): RecordedChange[] {
  // A hold names what is missing, which can be a key, as in `secret/db:password`.
  const named = new Set(sources.map((each) => each.split(":")[0]));
  return dependencies
    .filter(({ source, missing }) => named.has(source) && !missing.includes(source))
    .map((dependency) => {
      const { source, changes, actor, disputed, manager, trace } = dependency;
      // A halt or an undo comes when the baseline has moved, and is about the roll before.
      const rolled = !changed.includes(dependency) && lastChanges?.find((each) => each.source === source);
      return (
        rolled || {
          source,
          keys: (changes && describeKeys(changes, MOST_NAMED)) || undefined,
          actor,
          disputed,
          manager,
          trace,
        }
      );
    });
}

/** The same in sentences, each after a space. */
export function describeChanges(changes: RecordedChange[]): string {
  const sentences = changes.flatMap(({ source, keys, actor, manager }) => {
    const writer = actor ?? (manager && `the field manager ${JSON.stringify(manager)}`);
    return [keys && ` Changed keys of ${source}: ${keys}.`, writer && ` ${source} was written by ${writer}.`];
  });
  return sentences.filter(Boolean).join("");
}
