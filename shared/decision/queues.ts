import { SHARED } from "../record/source-record.ts";
import type { Change } from "../record/state.ts";
import { isLump, keyOfValue, lumpOf, updated } from "../record/values.ts";
import type { Facts } from "./facts.ts";
import { causesOf, sourcesOf } from "./facts.ts";
import type { AllEvidence, DependencyFacts } from "./inputs.ts";
import { ask } from "./questions.ts";

export type QueueFacts = AllEvidence["queues"][number];

/** The SourceRecords that have a say in a dependency's change. */
export function queueNames({ source, sharedCap }: Pick<DependencyFacts, "source" | "sharedCap">): string[] {
  return sharedCap === undefined ? [source] : [source, SHARED + source];
}

/** What those records say. The question also covers the other sources that this decision may come to ask about. */
export function queuesOf(facts: Facts, owed: DependencyFacts[], dependency: DependencyFacts): QueueFacts[] {
  const sources = [...new Set(sourcesOf([...owed, ...causesOf(facts, facts.state.rollout)]))];
  const names = queueNames(dependency);
  return ask(facts, { evidence: "queues", sources }).filter(({ name }) => names.includes(name));
}

/** The values that a roll would bring of a dependency. Those that are noted stand, since no other would compare after a lost key. */
export function valuesOf(facts: Facts, dependency: DependencyFacts): string[] {
  const { state } = facts;
  const { source, digest, values } = dependency;
  const noted = state.timelines[source]?.digest === digest ? state.change.values?.[source] : undefined;
  const triedBefore = state.rollout.phase === "Reverted" && state.baselines[source]?.digest === digest;
  // A change to another key would also bring the values that were taken back, so those count too.
  const back = state.kept.includes(source) ? state.brought[source]?.values : undefined;
  const own = noted ??
    (values && updated(back ?? [], values)) ??
    (triedBefore ? state.brought[source]?.values : undefined) ?? [lumpOf(digest)];
  return own.some(isLump) ? [...new Set([...own, ...valuesOfOthers(facts, dependency)])].sort() : own;
}

/** A roll whose changed keys are not known also brings what the other consumers are getting, or are halted on. */
function valuesOfOthers({ evidence }: Facts, dependency: DependencyFacts): string[] {
  const keys = dependency.sharedKeys ?? dependency.keys;
  return (evidence.queues ?? [])
    .filter(({ name }) => queueNames(dependency).includes(name))
    .flatMap(({ values = [], halts }) => [...values, ...halts.flatMap((halt) => halt.values)])
    .filter((value) => value === `${keyOfValue(value)}=${keys[keyOfValue(value)]}`);
}

/** The same by source. */
export function valuesBySource(facts: Facts, owed: DependencyFacts[]): Change["values"] {
  return owed.length > 0
    ? Object.fromEntries(owed.map((each) => [each.source, valuesOf(facts, each)]))
    : undefined;
}
