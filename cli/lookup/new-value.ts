import type { Version } from "../../shared/facts/history.ts";
import { digestOf } from "../../shared/sources/digest.ts";
import { lastEditOf, lastWrite, type Source } from "../../shared/sources/read.ts";
import { sourceId } from "../../shared/sources/source.ts";
import { wholeSecond } from "../../shared/time.ts";
import type { LastChange } from "./followed.ts";
import type { Lookup } from "./lookup.ts";
import type { Target } from "./target.ts";

/** Whether a source, or one key of it, has another value than it had at some time. */
export type Newness = "new" | "same" | "unknown";

/** A date in `managedFields` does not show a new value by itself, since it also moves with an edit to a label or to another key. */
async function judge(
  lookup: Lookup,
  target: Target,
  since: number,
  digestOfVersion: (source: Source) => string,
  recorded: LastChange[],
): Promise<Newness> {
  const isEarlier = (source: Source): boolean => (lastEditOf(source) ?? since) < since;
  const versions: Version[] = [];
  for await (const version of lookup.reads.history.versions(
    target.namespace,
    target.ref,
    target.source,
    isEarlier,
  ))
    versions.push(version);
  const [present, ...earlier] = versions.map(({ source }) => digestOfVersion(source));
  const oldest = versions.at(-1);
  if (!oldest) return "same";
  const keys = oldest.source.entries.map(({ key }) => key).filter((key) => key === (target.key ?? key));
  const wasThere = isEarlier(oldest.source) || (lastWrite(oldest.source, keys)?.at ?? since) < since;
  if (wasThere && earlier.some((digest) => digest !== present))
    return earlier.at(-1) === present ? "same" : "new";
  // The server may have forgotten an earlier source, which a release from before that time would have used.
  const isFirst = async (): Promise<boolean> =>
    (await lookup.reads.firstNamed(target.namespace, sourceId(target.ref), since)) >= wholeSecond(since);
  if (oldest.before === null && oldest.source.createdAt >= since && (await isFirst())) return "new";
  // A second change since then may have put the value back.
  if (recorded.some(({ at, before }) => at >= since && before < since)) return "new";
  return wasThere ? "same" : "unknown";
}

/** Gives the function that says whether a target has got a new value `since` a time. It remembers digests between looks. */
export function newValueSince(
  since: number,
): (lookup: Lookup, target: Target, recorded: LastChange[]) => Promise<Newness> {
  /** By source and key: the first value that was seen, in which version, and how it was judged. */
  const first = new Map<string, { digest: string; version: string; newness: Newness }>();

  return async (lookup, target, recorded) => {
    const { namespace, ref, key, source } = target;
    if (!source) return "new";
    const { bytes } = await lookup.context.keys.cached();
    const digestOfVersion = ({ entries }: Source): string =>
      digestOf(
        bytes,
        { ...ref, namespace },
        entries.filter((entry) => entry.key === (key ?? entry.key)),
      );
    const [id, digest] = [JSON.stringify([namespace, ref, key]), digestOfVersion(source)];
    const seen = first.get(id);
    // The evidence goes while the wait lasts, so the first look stands.
    if (seen && seen.newness !== "new" && seen.digest !== digest) return "new";
    if (seen?.digest === digest && (seen.newness === "new" || seen.version !== source.version))
      return seen.newness;
    const newness = await judge(lookup, target, since, digestOfVersion, recorded);
    if (!seen || seen.digest === digest) first.set(id, { digest, version: source.version, newness });
    return newness;
  };
}
