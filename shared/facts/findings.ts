import pMap from "p-map";
import type { DependencyFacts } from "../decision/inputs.ts";
import { isFreezeKey, keptAnnotations } from "../policy/brakes.ts";
import { consentMistake } from "../policy/pinning.ts";
import { sourcePolicy } from "../policy/source-policy.ts";
import { type Brake, lastRolled } from "../record/record.ts";
import type { Baseline } from "../record/state.ts";
import type { Timeline } from "../record/timeline.ts";
import { countOf } from "../sources/consumed.ts";
import { type Dependency, isConsumed, isSelected, missingParts, selectionOf } from "../sources/dependency.ts";
import { digestOf } from "../sources/digest.ts";
import type { DigestKey } from "../sources/key.ts";
import { MISSING, type Source } from "../sources/read.ts";
import { PROVIDER_CLASS, sourceId } from "../sources/source.ts";
import type { Cluster } from "./cluster.ts";
import { type Background, dependencyFacts, type News } from "./dependency-facts.ts";
import { sourceBrakes } from "./kept-brakes.ts";
import { MOST_KEYS, OverLimit } from "./limits.ts";
import { type Past, readPast, readRemade } from "./past.ts";
import { type Reading, readDependency } from "./readings.ts";
import type { Reads } from "./reads.ts";
import { isRefreshed, restartsBecause } from "./reloadable.ts";
import type { Subject } from "./subject.ts";

/** So many of a workload's sources are in memory at a time. */
const CONCURRENCY = 8;

/** A source's present content, as one workload gets to see it. */
export interface Content {
  source: string;
  version: string | undefined;
  /** The keys that the workload consumes. */
  selection: string[];
  brakes: Brake[];
  /** A keyed digest of some keys, which is equal for equal copies in any namespace. */
  digestOf(selection: string[]): Promise<string>;
}

/** All that is kept of one source once it has been read. It has no value. */
export interface Finding extends Pick<Reading, "dependency" | "version" | "seenAt"> {
  missing: string[];
  refused: boolean;
  /** The rest is only for a source that the workload consumes. */
  facts?: DependencyFacts;
  /** The recorded baseline, where it had to be carried over to another choice of keys or to a new key. */
  baseline?: Baseline | undefined;
  timeline?: Timeline | undefined;
  content?: Content;
  settle?: number | undefined;
  pinnable?: boolean | undefined;
  mistakes: string[];
}

/** A halt from before the upgrade may ask for the digest of any keys. `load` gets the source again for that. */
export function digester(
  key: Uint8Array,
  { kind, name }: Dependency,
  load: () => Promise<Source | undefined>,
): Content["digestOf"] {
  return async (selection) => {
    const chosen = new Set(selection);
    const entries = (await load())?.entries.filter((entry) => isSelected(chosen, entry));
    return digestOf(key, { kind, name, namespace: "" }, entries ?? []);
  };
}

/** It is a function of its own so that its result holds on to no stored source. */
function loader(
  reads: Reads,
  namespace: string,
  dependency: Dependency,
  version: string | undefined,
  unstored?: Source,
): () => Promise<Source | undefined> {
  return async () =>
    unstored || version === undefined ? unstored : reads.sourceAt(namespace, dependency, version);
}

/** Looks back only at writes that neither the record nor the watch accounts for, and where a user's record bears on who is named. */
async function pastOf(
  { history }: Reads,
  { key, workload, entry, news, rolled }: Background,
  reading: Reading,
): Promise<Past | undefined> {
  const { step, writes = [] } = news ?? {};
  const known = entry?.timeline?.version;
  // The watch's word that a source was made does not say what had its name before.
  const isAccountedFor =
    reading.version === known ||
    (known !== MISSING && step?.from === known && step?.to === reading.version && writes.length === 0);
  const change = entry?.owed ?? rolled;
  const seeksAuthor = change !== undefined && writes.some(({ actor }) => actor !== change.actor);
  if (reading.dependency.kind === PROVIDER_CLASS || (isAccountedFor && !seeksAuthor)) return undefined;
  return readPast(history, key, workload.namespace, reading, known, seeksAuthor);
}

/** Reads a workload's sources, and reduces each as it arrives. No source value gets past this file. */
export async function findingsFor(
  cluster: Cluster,
  reads: Reads,
  subject: Subject,
  dependencies: Dependency[],
  keyRead: Promise<DigestKey | undefined>,
  news?: News,
): Promise<Finding[]> {
  const { workload, pacing, memory } = subject;
  const recorded = new Map(memory?.status.dependencies.map((entry) => [entry.source, entry]));
  let keyCount = 0;
  const reduce = async (wanted: Dependency): Promise<Finding> => {
    const [reading, key] = await Promise.all([readDependency(cluster, reads, workload, wanted), keyRead]);
    const { dependency, source, version, seenAt, refusal } = reading;
    const found = {
      dependency,
      version,
      seenAt,
      missing: missingParts(dependency, source?.entries),
      refused: Boolean(refusal),
    };
    if (!key || !isConsumed(dependency)) return { ...found, mistakes: [] };

    const entry = recorded.get(sourceId(dependency));
    const brakes = sourceBrakes(key.bytes, workload.namespace, reading, entry);
    const policy = sourcePolicy(dependency, source, cluster.options, {
      outer: subject.around.reader,
      kept: keptAnnotations(brakes),
    });
    const freezeKeptAt = brakes.find(({ key, kept }) => kept && isFreezeKey(key))?.kept?.at;
    const background = {
      key: key.bytes,
      cluster: cluster.options.clusterName,
      workload,
      entry,
      rolled: lastRolled(memory?.status.rolls ?? [], sourceId(dependency)),
      news: news?.source === sourceId(dependency) ? news : undefined,
    };
    const past = policy.ignored ? undefined : await pastOf(reads, background, reading);
    const { facts, baseline, timeline } = dependencyFacts(
      { ...background, past },
      { ...reading, ...policy, freezeKeptAt },
    );
    // A workload that reroll has met only after a change takes part in that.
    if (!entry && memory?.status.change?.pending?.causes.includes(facts.source)) {
      const record = await reads.sourceRecord({ namespace: workload.namespace, source: facts.source });
      const { since = 0, trace } = record?.status?.change ?? {};
      facts.trace = since >= (facts.writtenAt ?? 0) ? trace : undefined;
    }
    keyCount += countOf(facts.keys);
    if (keyCount > MOST_KEYS) throw new OverLimit("consumed keys", MOST_KEYS);
    const pinned = policy.pinnable ? subject.pinned : [];
    if (past && entry?.timeline && reading.version !== entry.timeline.version)
      facts.remade = await readRemade(reads.history, key.bytes, workload.namespace, reading, entry.timeline);
    if (pacing.reload) facts.restartsBecause = restartsBecause({ ...subject, pinned }, reading, facts);
    if (pacing.reload?.how === "watch" && isRefreshed({ ...subject, pinned }, reading, facts))
      facts.watched = true;
    const asked = subject.pinned.some((each) => sourceId(each) === facts.source);
    if (asked && source && !policy.ignored && policy.pinnable === undefined)
      policy.mistakes.push(consentMistake(facts.source));
    const load = loader(
      reads,
      workload.namespace,
      dependency,
      version,
      dependency.kind === PROVIDER_CLASS ? source : undefined,
    );
    const content = {
      source: sourceId(dependency),
      version,
      brakes,
      selection: selectionOf(dependency),
      digestOf: digester(key.bytes, dependency, load),
    };
    return {
      ...found,
      facts,
      baseline,
      timeline,
      content,
      settle: policy.settle,
      pinnable: policy.pinnable,
      mistakes: refusal ? [refusal] : policy.mistakes,
    };
  };
  return pMap(dependencies, reduce, { concurrency: CONCURRENCY });
}
