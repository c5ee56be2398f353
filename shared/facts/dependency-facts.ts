import type { DependencyFacts } from "../decision/inputs.ts";
import type { StringMap } from "../kube/metadata.ts";
import type { SourcePolicy } from "../policy/source-policy.ts";
import type { RecordedChange, RecordedDependency } from "../record/record.ts";
import type { Baseline } from "../record/state.ts";
import type { Timeline } from "../record/timeline.ts";
import { valuesOfKeys } from "../record/values.ts";
import { consume, countOf, wholeDigest } from "../sources/consumed.ts";
import { deliveryOf, orderOf } from "../sources/delivery.ts";
import { isSelected, missingParts, selectionOf } from "../sources/dependency.ts";
import { basisOf } from "../sources/digest.ts";
import { formsOf } from "../sources/flaws.ts";
import { keyChanges } from "../sources/key-changes.ts";
import { isApplied, lastEditOf, MISSING } from "../sources/read.ts";
import { PROVIDER_CLASS, sourceId } from "../sources/source.ts";
import { SECOND } from "../time.ts";
import { traceOfVersion } from "../trace.ts";
import type { Workload } from "../workloads/workload.ts";
import type { Author, Write } from "./author.ts";
import { authorOf, lateAuthorOf, managerOf } from "./author.ts";
import type { Past } from "./past.ts";
import type { Reading } from "./readings.ts";

/** What an event says of one source. `trace` is its own. */
export interface News extends Pick<DependencyFacts, "source" | "step" | "trace"> {
  writes: Write[];
}

/** What is known beside the source itself. */
export interface Background {
  key: Uint8Array;
  cluster?: string | undefined;
  workload: { namespace: string; metadata: Pick<Workload["metadata"], "uid" | "annotations"> };
  /** What the workload's record has of the source. */
  entry: RecordedDependency | undefined;
  /** What the event at hand says of writes to the source. */
  news?: News | undefined;
  past?: Past | undefined;
  /** The source's last change that has been rolled. */
  rolled?: RecordedChange | undefined;
}

/** `baseline` is the recorded one, carried over to today's choice of keys or to a new key. `alias` is a recorded digest of the present content. */
type Compared = Pick<DependencyFacts, "changes" | "rekeyed"> & {
  alias?: string | undefined;
  baseline?: Baseline | undefined;
};

/** Reduces one source to what a decision may know of it. No value gets past this function. */
export function dependencyFacts(
  background: Background,
  reading: Reading & Partial<SourcePolicy> & Pick<DependencyFacts, "freezeKeptAt">,
): { facts: DependencyFacts; baseline: Baseline | undefined; timeline: Timeline | undefined } {
  const { key, workload, entry, news, past } = background;
  const { dependency, source, seenAt, waves, maxInFlight, sharedCap, freeze, freezeKeptAt, delivered } =
    reading;
  const identity = {
    kind: dependency.kind,
    name: dependency.name,
    namespace: dependency.from ?? workload.namespace,
  };
  const digestOf = (selection: string[]): string => consume(key, identity, source, selection).digest;
  const consumed = consume(key, identity, source, selectionOf(dependency));
  const basis = basisOf(key, workload.metadata.uid, selectionOf(dependency));
  const baseline = entry?.ignored ? undefined : entry;
  // Content that cannot be told counts as unchanged.
  const assumed = reading.unknown && baseline?.basis === basis ? baseline.digest : undefined;
  const { write } = consumed;
  const { references } = dependency;
  const counted = references.filter((reference) => reference.consumed);
  // That a source has come to match a pattern is no change. Only a later write is.
  const merelyMatched =
    write?.at === source?.createdAt && references.every(({ matched }) => matched) && !entry;
  const isMounted = dependency.kind === PROVIDER_CLASS;
  // Content that the pods have is not parsed again.
  const isKnown = baseline?.digest === consumed.digest && baseline.wellFormed;
  const forms =
    isKnown || !source || isMounted
      ? { wellFormed: isKnown || undefined }
      : formsOf(source, consumed, baseline?.wellFormed ?? {}, seenAt);
  const fixedKeys = counted.every(({ key }) => key !== null && Object.hasOwn(consumed.keys, key));
  // Only the copies of a shared source are ever compared between namespaces.
  const shared =
    sharedCap === undefined
      ? undefined
      : consume(key, { ...identity, namespace: "" }, source, selectionOf(dependency));
  const facts: DependencyFacts = {
    source: sourceId(dependency),
    basis,
    digest: assumed ?? consumed.digest,
    keys: consumed.keys,
    sharedKeys: shared?.keys,
    ...forms,
    // A source that is missing has no annotations to go by, and stays as it was.
    ignored: Boolean(
      (reading.ignored && (source || !baseline)) || reading.refusal || (reading.unknown && !assumed),
    ),
    missing: missingParts(dependency, source?.entries),
    writtenAt: merelyMatched ? null : (write?.at ?? null),
    undated: (!write && !isMounted && countOf(consumed.keys) > 0) || undefined,
    editedAt: source && lastEditOf(source),
    fixedKeys: fixedKeys || undefined,
    applied: (fixedKeys && source && counted.some(({ key }) => isApplied(source, key ?? ""))) || undefined,
    seenAt,
    step: news?.step,
    origin: merelyMatched ? undefined : past?.origin,
    version: isMounted ? (assumed ?? consumed.digest) : (reading.version ?? MISSING),
    whole: source && wholeDigest(key, identity, source),
    waves,
    maxInFlight,
    afterCluster: reading.afterCluster,
    sharedCap,
    freeze,
    freezeKeptAt,
    delivered,
    wasPinned: entry?.pinned,
    createdAt: source?.createdAt,
    immutableSince: source?.immutable && !dependency.from ? source.createdAt : undefined,
    required: references.some(({ required }) => required) || undefined,
    declared:
      counted.some(
        (each) =>
          each.declared && !counted.some((other) => !other.declared && (other.key ?? each.key) === each.key),
      ) || undefined,
    gone:
      (!source &&
        counted.every(({ declared, unmounted, required }) => declared || (unmounted && !required))) ||
      undefined,
    ...orderOf(source?.delivery, deliveryOf(workload.metadata.annotations)),
  };
  const {
    baseline: carried,
    alias,
    ...compared
  }: Compared = facts.ignored || reading.unknown ? {} : fromRecord(background, reading, facts, digestOf);
  const { changes } = compared;
  const manager = source && entry && managerOf({ ...facts, changes }, entry, past?.write, source);
  const rename = <T extends { digest: string }>(each: T): T =>
    each.digest === alias ? { ...each, digest: facts.digest } : each;
  const timeline =
    alias && entry?.timeline
      ? { ...rename(entry.timeline), past: entry.timeline.past.map(rename) }
      : undefined;
  const { keys, digest } = shared ?? consumed;
  const values =
    entry && entry.digest !== facts.digest
      ? valuesOfKeys(Object.values(changes ?? {}).flat(), keys, digest)
      : undefined;
  const hadBaseline = entry?.timeline?.digest === entry?.digest;
  const unchangedSince = values && (hadBaseline ? entry?.timeline?.since : entry?.owed?.unchangedSince);
  const author = values
    ? authorAndTrace(background, { ...facts, changes })
    : lateAuthorOf(background.rolled, past?.write, news?.writes ?? []);
  return {
    facts: { ...facts, ...compared, values, unchangedSince, manager, ...author },
    baseline: carried && { ...carried, ...(entry?.wellFormed && { wellFormed: entry.wellFormed }) },
    timeline,
  };
}

/** Who has made a change, and its trace. */
function authorAndTrace(
  { cluster, workload, entry, news, past }: Background,
  facts: DependencyFacts,
): Author {
  const author = entry && authorOf(facts, entry, past?.write, news?.writes ?? []);
  // An audit record of some other write has only led here.
  const isAboutAnother = past?.write?.stamp && news?.writes.length;
  const trace =
    author?.trace ??
    (isAboutAnother ? undefined : news?.trace) ??
    traceOfVersion(cluster, workload.namespace, facts.source, facts.origin?.version ?? facts.version);
  return { ...author, trace };
}

/** No digest of a lost key can be compared. But the record shows whether the consumed keys have been written since. */
function underNewKey(entry: RecordedDependency, selection: string[], facts: DependencyFacts): Compared {
  const { timeline } = entry;
  if (!timeline?.version || entry.ignored || entry.selection?.join() !== selection.join())
    return { rekeyed: true };
  const { basis, digest, version, writtenAt } = facts;
  const keyCount = countOf(facts.keys);
  const isUntouched =
    writtenAt !== null && writtenAt + SECOND <= timeline.seenAt && keyCount === timeline.keyCount;
  const alias = version === timeline.version || isUntouched ? timeline.digest : undefined;
  const baseline =
    entry.digest === alias
      ? { basis, digest, keyCount }
      : { basis, digest: entry.digest, keyCount: entry.keyCount };
  return { rekeyed: true, alias, baseline };
}

/** Sets the present content against what the record has of the pods', key by key. */
function fromRecord(
  { key, workload, entry }: Background,
  { dependency, source }: Reading,
  facts: DependencyFacts,
  digestOf: (selection: string[]) => string,
): Compared {
  const sameKey =
    entry?.basis === facts.basis ||
    (entry?.selection && entry.basis === basisOf(key, workload.metadata.uid, entry.selection));
  const selection = selectionOf(dependency);
  if (!entry || (entry.ignored && !source)) return {};
  if (!sameKey) return entry.selection ? underNewKey(entry, selection, facts) : {};

  const { basis } = facts;
  if (entry.digest === facts.digest && entry.basis === basis) return {};

  // The choice of keys may have changed too. Then only those count that were consumed and still are.
  const [then, now] = [new Set(entry.selection ?? selection), new Set(selection)];
  const binary = new Set(source?.entries.filter((each) => each.binary).map((each) => each.key));
  const within = (keys: StringMap, chosen: Set<string>): StringMap =>
    Object.fromEntries(
      Object.entries(keys).filter(([name]) => isSelected(chosen, { key: name, binary: binary.has(name) })),
    );
  const changes = entry.keys && keyChanges(within(entry.keys, now), within(facts.keys, then));
  const differs = changes ? Object.values(changes).flat().length > 0 : digestOf([...then]) !== entry.digest;
  const keyCount = countOf(facts.keys);
  if (!differs) {
    // Of a key that it reads only now, or that was ignored, nobody knows what the pods have.
    const vouched = !entry.ignored && Object.keys(within(facts.keys, then)).length === keyCount;
    return vouched ? { alias: entry.digest, baseline: { basis, digest: facts.digest, keyCount } } : {};
  }
  return {
    changes,
    baseline:
      entry.basis === basis && !entry.ignored
        ? undefined
        : { basis, digest: entry.digest, keyCount: Math.min(entry.keyCount, keyCount) },
  };
}
