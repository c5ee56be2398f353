import { readPast } from "../../shared/facts/past.ts";
import { consume } from "../../shared/sources/consumed.ts";
import { selectionOf } from "../../shared/sources/dependency.ts";
import { sourceId } from "../../shared/sources/source.ts";
import { SECOND } from "../../shared/time.ts";
import type { Lookup } from "./lookup.ts";
import type { Target } from "./readers.ts";

/**
 * Gives the function that says whether a source, or one key of it, is known to have got a new value since a time. A date
 * in `managedFields` does not show that by itself, since it also moves with an edit to a label or to another key.
 */
export function newValueSince(
  since: number,
): (lookup: Lookup, target: Target, recordedChanges: number[]) => Promise<boolean> {
  /** By source and key, the digest of the last value that was not known to be new. */
  const notNew = new Map<string, string>();
  /** The evidence for these can go while the wait lasts. */
  const proven = new Set<string>();

  return async ({ context, reads }, { namespace, ref, key, source }, recordedChanges) => {
    if (!source) return true;
    const reference = { ...ref, key, binary: true, required: false, consumed: true, place: "" };
    const dependency = { ...ref, references: [reference], excludedKeys: [] };
    const { bytes } = await context.keys.cached();
    const { digest } = consume(bytes, { ...ref, namespace }, source, selectionOf(dependency));
    const id = `${namespace}/${sourceId(ref)}:${key}`;
    if ((notNew.get(id) ?? digest) !== digest || proven.has(digest) || source.createdAt >= since) return true;

    const { origin } = (await readPast(reads.history, bytes, namespace, { dependency, source })) ?? {};
    const writtenAt = origin?.dated ? origin.writtenAt : null;
    const isRecorded = recordedChanges.some((at) => at >= since);
    const isNew =
      writtenAt === null ? isRecorded : writtenAt >= since || (isRecorded && writtenAt + SECOND > since);
    if (isNew) proven.add(digest);
    else notNew.set(id, digest);
    return isNew;
  };
}
