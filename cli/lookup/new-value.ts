import type { Version } from "../../shared/facts/history.ts";
import { digestOf } from "../../shared/sources/digest.ts";
import { lastEditOf, lastWrite, type Source } from "../../shared/sources/read.ts";
import { sourceId } from "../../shared/sources/source.ts";
import { SECOND, wholeSecond } from "../../shared/time.ts";
import type { Consumers } from "./consumers.ts";
import type { Lookup } from "./lookup.ts";
import type { Target } from "./target.ts";

/** Whether a source, or one key of it, has another value than it had at some time. */
export type Newness = "new" | "same" | "unknown";
type Evidence = Omit<Consumers, "workloads">;

/** Whether a version was certainly written before a time. A date has whole seconds, and the removal of a key leaves the old one. */
function isEarlier({ source, before }: Version, time: number): boolean {
  const [date = time, dateBefore = 0] = [lastEditOf(source), before ? lastEditOf(before) : 0];
  const hasLostKey = before?.entries.some(({ key }) => !source.entries.some((each) => each.key === key));
  return date + SECOND <= time && (date > dateBefore || !hasLostKey);
}

/** A date in `managedFields` does not show a new value by itself, since it also moves with an edit to a label or to another key. */
async function judge(
  lookup: Lookup,
  target: Target,
  since: number,
  digestOfVersion: (source: Source) => string,
  { changes, firstMade }: Evidence,
): Promise<Newness> {
  const versions: Version[] = [];
  const { history } = lookup.reads;
  for await (const version of history.versions(target.namespace, target.ref, target.source, () => false)) {
    versions.push(version);
    if (isEarlier(version, since)) break;
  }
  const oldest = versions.at(-1);
  if (!oldest) return "same";
  const keys = oldest.source.entries.map(({ key }) => key).filter((key) => key === (target.key ?? key));
  const wasThere =
    isEarlier(oldest, since) ||
    (oldest.before === null && oldest.source.createdAt < since) ||
    (lastWrite(oldest.source, keys)?.at ?? since) + SECOND <= since;
  const digests = versions.map(({ source }) => digestOfVersion(source));
  const [present] = digests;
  // Any of these may have been the source at that time.
  const then = versions.flatMap((each, i) =>
    each === oldest || (lastEditOf(each.source) ?? 0) < since ? [digests[i]] : [],
  );
  const hasGap = versions.some(({ isGuess }) => isGuess);
  if (wasThere && !hasGap && !then.includes(present)) return "new";
  if (wasThere && digests.at(-1) === present && new Set(digests).size > 1) return "same";
  // The server may have forgotten an earlier source, which a release from before that time would have used.
  const isFirst = async (): Promise<boolean> =>
    Math.min(firstMade, await lookup.reads.firstNamed(target.namespace, sourceId(target.ref), since)) >=
    wholeSecond(since);
  if (!hasGap && oldest.before === null && oldest.source.createdAt >= since && (await isFirst()))
    return "new";
  if (changes.some(({ from, until }) => from <= since && since <= until)) return "new";
  return wasThere && !hasGap ? "same" : "unknown";
}

/** Gives the function that says whether a target has got a new value `since` a time. It remembers digests between looks. */
export function newValueSince(
  since: number,
): (lookup: Lookup, target: Target, evidence: Evidence) => Promise<Newness> {
  /** By source and key: the value that was seen, in which version, and how it was judged. */
  const first = new Map<string, { digest: string; version: string; newness: Newness }>();

  return async (lookup, target, evidence) => {
    const { namespace, ref, key, source } = target;
    if (!source) return "new";
    if (Date.now() < since) return "same";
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
    if (seen?.newness === "same" && seen.digest !== digest) return "new";
    if (seen?.digest === digest && (seen.newness === "new" || seen.version !== source.version))
      return seen.newness;
    const newness = await judge(lookup, target, since, digestOfVersion, evidence);
    if (seen?.newness === "same" && newness === "unknown") return "same";
    first.set(id, { digest, version: source.version, newness });
    return newness;
  };
}
