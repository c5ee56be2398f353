import { changesOf } from "../decision/changes.ts";
import type { Decision } from "../decision/decide.ts";
import { baselineFor, type Facts } from "../decision/facts.ts";
import { isQuiet } from "../decision/gates/index.ts";
import type { DependencyFacts } from "../decision/inputs.ts";
import type { Content } from "../facts/findings.ts";
import type { RecordedDependency } from "../record/record.ts";
import { countOf } from "../sources/consumed.ts";

/** Characters for all keys and their digests: enough for some 600 keys. */
const ROOM_FOR_KEYS = 24 * 1024;
const LEAST_FOR_A_KEY = 20;

function nextDependency(
  facts: Facts,
  decision: Decision,
  dependency: DependencyFacts,
  selection: string[] | undefined,
  before: RecordedDependency | undefined,
): RecordedDependency | undefined {
  const { source, keys, ignored, createdAt } = dependency;
  const mayFit = countOf(keys) * LEAST_FOR_A_KEY <= ROOM_FOR_KEYS;
  const present = { source, ...baselineFor(dependency), selection, keys: mayFit ? keys : undefined };
  // What an ignored source holds is noted too, since one edit can change it and make it count.
  if (ignored) return createdAt === undefined ? before && { ...before, ignored } : { ...present, ignored };
  const baseline = decision.next.baselines[source];
  if (!baseline) return before;

  const { basis, digest, keyCount, wellFormed } = baseline;
  const current = digest === dependency.digest;
  const kept =
    before?.digest === digest && (!current || (before.basis === basis && before.keys)) ? before : undefined;
  const {
    owed: owedBefore,
    ignored: _,
    ...entry
  }: RecordedDependency = {
    ...(kept && !dependency.rekeyed
      ? kept
      : current
        ? present
        : { source, basis, digest, keyCount, selection: dependency.rekeyed ? selection : undefined }),
    wellFormed,
    timeline: decision.next.timelines[source],
  };
  // Whoever made a change that has been put back has no part in the next.
  const isPutBack =
    current && before?.basis === basis && before.timeline?.digest !== digest && before.digest === digest;
  if (decision.next.change.phase === "None" || isPutBack) return entry;
  // A source that pods cannot do without may come back with the same change.
  const isAway = dependency.missing.includes(source);
  if (current || (owedBefore && (isAway || isQuiet(decision.reason)))) return { ...entry, owed: owedBefore };
  const [{ source: _source, ...change } = { source }] = changesOf(facts, [source]);
  return {
    ...entry,
    owed: { ...change, digest: dependency.digest, added: [], unchangedSince: dependency.unchangedSince },
  };
}

/** Where there is not room for all, the largest sources do without their keys, and then without their selection. */
export function nextDependencies(
  facts: Facts,
  decision: Decision,
  contents: Content[],
  before: RecordedDependency[],
): RecordedDependency[] {
  const entries = facts.dependencies.flatMap((each) => {
    const entry = before.find(({ source }) => source === each.source);
    const content = contents.find(({ source }) => source === each.source);
    const next = nextDependency(facts, decision, each, content?.selection, entry);
    const brakes = content?.brakes.length ? content.brakes : undefined;
    return next ? { ...next, brakes, pinned: each.pin ? true : undefined } : [];
  });
  let room = ROOM_FOR_KEYS;
  for (const part of ["selection", "keys"] as const) {
    const sized = entries.map((entry) => ({ entry, size: JSON.stringify(entry[part] ?? "").length }));
    for (const { entry, size } of sized.sort((a, b) => a.size - b.size)) {
      if (size > room) delete entry[part];
      else room -= size;
    }
  }
  return entries;
}
