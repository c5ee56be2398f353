import type { DependencyFacts } from "../decision/inputs.ts";
import type { Timeline } from "../record/timeline.ts";
import { consume, wholeDigest } from "../sources/consumed.ts";
import { selectionOf } from "../sources/dependency.ts";
import { type KeyChanges, keyChanges } from "../sources/key-changes.ts";
import { lastEditOf, lastWrite, MISSING, type Source } from "../sources/read.ts";
import { wholeSecond } from "../time.ts";
import type { History, Version } from "./history.ts";
import type { Reading } from "./readings.ts";

// Goes back through the versions of a source, to the write that gave a dependency its present content. No value gets past this file.

/** A field manager, and the second of its write. */
export interface Stamp {
  manager: string;
  at: number;
}

export interface Past {
  /** The oldest version that was found to have the present content, as have all after it. */
  origin: NonNullable<DependencyFacts["origin"]>;
  /** The write that brought the content, if the version before is known. That may be of an earlier source by this name. */
  write?: {
    /** The digest that it replaced. */
    replaced: string;
    /** Absent if it made the source, and none is known to have had the name before. */
    changes: KeyChanges | undefined;
    /** Absent if it only removed keys. */
    stamp: Stamp | undefined;
    /** The writes before it and since. One that left no stamp is `undefined`. */
    others: (Stamp | undefined)[];
  };
}

function stampsOf(source: Source | undefined): Stamp[] {
  return source?.writers.map(({ manager, time = 0 }) => ({ manager, at: time })) ?? [];
}

/** The stamp that a write left. It leaves none if it only removes, or if its manager has written in that second already. */
function newStamp(before: Source, after: Source): Stamp | undefined {
  const earlier = stampsOf(before);
  return stampsOf(after).find((a) => !earlier.some((b) => a.manager === b.manager && a.at === b.at));
}

/** What had a source's name between the last look and its making. It is `undefined` if it has not been made anew since. */
export async function readRemade(
  history: History,
  key: Uint8Array,
  namespace: string,
  { dependency, source }: Pick<Reading, "dependency" | "source">,
  { version: known, seenAt }: Timeline,
): Promise<DependencyFacts["remade"]> {
  if (!source || !known || dependency.from || source.createdAt < wholeSecond(seenAt)) return undefined;
  const identity = { kind: dependency.kind, name: dependency.name, namespace };
  const isKnown = ({ version, createdAt }: Source): boolean =>
    known === MISSING ? createdAt < wholeSecond(seenAt) : Number(version) <= Number(known);
  const immutable = new Set<string>();
  let oldest: Version = { source, before: undefined };
  let [hasGap, hadOther] = [false, false];
  const digestOf = (each: Source): string => consume(key, identity, each, selectionOf(dependency)).digest;
  const present = digestOf(source);
  for await (oldest of history.versions(namespace, dependency, source, isKnown)) {
    const { source: each, isGuess = false } = oldest;
    hasGap ||= isGuess;
    if (each.immutable && !(Number(each.version) <= Number(known))) immutable.add(digestOf(each));
    hadOther ||= !isKnown(each) && digestOf(each) !== present;
  }
  // A source may be missing for longer than the server remembers. Then its making has to be enough.
  const forgotten =
    known === MISSING
      ? oldest.before === undefined && !isKnown(oldest.source)
      : hasGap || oldest.source.createdAt > seenAt;
  return { immutable: [...immutable], ...(hadOther && { hadOther }), ...(forgotten && { forgotten }) };
}

/** The origin is no older than the version `known`. Only a search `toTheWrite` goes on beyond that. */
export async function readPast(
  history: History,
  key: Uint8Array,
  namespace: string,
  { dependency, source }: Pick<Reading, "dependency" | "source">,
  known?: string,
  toTheWrite = false,
): Promise<Past | undefined> {
  if (!source) return undefined;
  const identity = { kind: dependency.kind, name: dependency.name, namespace: dependency.from ?? namespace };
  const consumedOf = (version: Source | undefined): ReturnType<typeof consume> =>
    consume(key, identity, version, selectionOf(dependency));
  const { digest, keys } = consumedOf(source);
  const originAt = (version: Source): Past["origin"] => ({
    version: version.version,
    writtenAt: consumedOf(version).write?.at ?? null,
    editedAt: lastEditOf(version),
    whole: wholeDigest(key, identity, version),
  });

  const later: (Stamp | undefined)[] = [];
  let oldest = source;
  let origin: Past["origin"] | undefined;
  const isEnough = ({ version }: Source): boolean => version === known && !toTheWrite;
  for await (const { source: each, before } of history.versions(namespace, dependency, source, isEnough)) {
    oldest = each;
    if (each.version === known) origin ??= originAt(each);
    if (before === undefined) break;
    const earlier =
      before ??
      (known ? (await history.predecessor(namespace, dependency, Number(each.version)))?.source : undefined);
    const then = consumedOf(earlier);
    const replacedOther = earlier && then.digest !== digest;
    if (before && !replacedOther) {
      later.push(newStamp(before, each));
      continue;
    }
    const changes = keyChanges(then.keys, keys);
    const stamp = lastWrite(each, [...changes.added, ...changes.changed]);
    const dated = before ? stamp !== undefined : each.writers.length > 0;
    origin ??= { ...originAt(each), previous: before?.version ?? MISSING, replacedOther, dated };
    // Whoever has made the source anew has only copied this content.
    if (replacedOther === false) {
      later.push(...stampsOf(each));
      continue;
    }
    const others = [...stampsOf(earlier), ...later];
    return { origin, write: { replaced: then.digest, changes: earlier && changes, stamp, others } };
  }
  return { origin: origin ?? originAt(oldest) };
}
