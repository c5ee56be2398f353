import { changesOf } from "../decision/changes.ts";
import type { DependencyState } from "../decision/facts.ts";
import { GATE_REASONS } from "../decision/gates/index.ts";
import { baselineFor, changedAt, type Situation } from "../decision/situation.ts";
import type { Step } from "../decision/step-result.ts";
import { followerOf } from "../decision/strategies/index.ts";
import { countOf } from "../sources/consumed.ts";
import type { RecordedDependency, RecordedRoll } from "../state/record.ts";
import type { Content } from "./halts.ts";

// What a step makes of the lists in a record. Both stay bounded.

/** Characters for all keys and their digests: enough for some 600 keys. */
const ROOM_FOR_KEYS = 24 * 1024;
const LEAST_FOR_A_KEY = 20;
const MOST_ADDED = 100;
/** No source has such a key, so it always counts as removed. */
const TOO_MANY = ["*"];
const MOST_ROLLS = 10;
const MOST_CHANGES = 20;

function nextDependency(
  situation: Situation,
  step: Step,
  dependency: DependencyState,
  selection: string[] | undefined,
  before: RecordedDependency | undefined,
): RecordedDependency | undefined {
  const { source, label, keys, ignored, createdAt } = dependency;
  const mayFit = countOf(keys) * LEAST_FOR_A_KEY <= ROOM_FOR_KEYS;
  const present = { source, ...baselineFor(dependency), selection, keys: mayFit ? keys : undefined };
  // What an ignored source holds is noted too, since one edit can change it and make it count.
  if (ignored) return createdAt === undefined ? before : { ...present, ignored };
  const baseline = step.next.baselines.get(label);
  if (baseline?.digest === undefined) return before;

  const { basis, digest, keyCount } = baseline;
  const current = digest === dependency.digest;
  const kept =
    before?.digest === digest && (!current || (before.basis === basis && before.keys)) ? before : undefined;
  const {
    owed: owedBefore,
    absence,
    ignored: _,
    ...entry
  }: RecordedDependency = kept ?? (current ? present : { source, basis, digest, keyCount });
  const waits = step.next.change.phase !== "None";
  const missing = createdAt === undefined && keyCount > 0 && !current;
  const absent = missing
    ? (absence ?? { since: situation.now, template: situation.workload.template })
    : waits
      ? absence
      : undefined;
  if (!waits || current) return { ...entry, absence: absent, owed: waits ? owedBefore : undefined };

  const added = [...new Set([...(owedBefore?.added ?? []), ...(dependency.changes?.added ?? [])])].sort();
  const [{ source: _source, ...change } = { source }] = changesOf(situation, [source]);
  const quiet = Object.entries(GATE_REASONS).some(
    ([reason, wording]) => reason === step.reason && wording.quiet,
  );
  // Another look may have noted the user since this one read the record.
  const actor = dependency.actor ?? (owedBefore?.digest === dependency.digest ? owedBefore.actor : undefined);
  const owed = quiet && owedBefore ? owedBefore : { ...change, actor, digest: dependency.digest };
  return {
    ...entry,
    absence: absent,
    owed: { ...owed, added: added.length > MOST_ADDED || added.includes("*") ? TOO_MANY : added },
  };
}

/** Where there is not room for all, the largest sources do without their keys, and then without their selection. */
export function nextDependencies(
  situation: Situation,
  step: Step,
  contents: Content[],
  before: RecordedDependency[],
): RecordedDependency[] {
  const entries = situation.dependencies.flatMap((each) => {
    const entry = before.find(({ source }) => source === each.source);
    const content = contents.find(({ source }) => source === each.source);
    return nextDependency(situation, step, each, content?.selection, entry) ?? [];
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

const OUTCOMES = { None: "Completed", Running: "Running", Stale: "Stale", Reverted: "Reverted" };

/** Adds the step's roll, if it made one. Another look may have listed it already, from the template and without its keys. */
export function withRollOf(situation: Situation, step: Step, rolls: RecordedRoll[]): RecordedRoll[] {
  if (step.action !== "roll" && step.reason !== "Absorbed") return rolls;
  const at = situation.now;
  const changes = changesOf(situation, step.sources).slice(0, MOST_CHANGES);
  const outcome = rolls.find((each) => each.at === at)?.outcome ?? "Running";
  const others = rolls.filter((each) => each.at !== at);
  const times = situation.changed.map((each) => changedAt(situation, each) ?? at);
  const roll: RecordedRoll = {
    at,
    reason: step.reason,
    reload: followerOf(step.next.rollout).keepsPods,
    changes,
    changedAt:
      changes.length > 0 ? Math.min(situation.state.change.pending?.since ?? at, ...times) : undefined,
    approvedBy:
      situation.state.approved === situation.state.change.gate?.content
        ? situation.workload.approvedBy
        : undefined,
    outcome,
  };
  return [roll, ...others].sort((a, b) => b.at - a.at).slice(0, MOST_ROLLS);
}

/** `cause` is the pod template's annotation of that name. */
export function nextRolls(
  situation: Situation,
  step: Step,
  cause: string,
  before: RecordedRoll[],
): RecordedRoll[] {
  const { rollout, health, slot } = step.next;
  let rolls = before;
  // The template tells of a roll that was made with no record: before an upgrade, or by `reroll sync`.
  const { lastRoll } = situation.workload;
  if (lastRoll && lastRoll.at > (rolls[0]?.at ?? 0)) {
    const changes = cause
      .split(", ")
      .filter((each) => situation.dependencies.some(({ source }) => source === each));
    const reason = changes.length > 0 ? "Changed" : "Forced";
    rolls = [
      {
        at: lastRoll.at,
        reason,
        changes: changes.slice(0, MOST_CHANGES).map((source) => ({ source })),
        outcome: "Running",
      },
      ...rolls,
    ];
  }
  rolls = withRollOf(situation, step, rolls);

  const outcome = slot.phase === "Failed" || health.failure ? "Failed" : OUTCOMES[rollout.phase];
  return rolls.slice(0, MOST_ROLLS).map((roll, i) => {
    const open = roll.outcome === "Running" || roll.outcome === "Stale";
    if (i > 0) return open ? { ...roll, outcome: "Superseded" } : roll;
    const recovered = roll.outcome === "Failed" && step.reason === "Completed";
    const undone = step.reason === "Reverted";
    return open || recovered || undone || outcome === "Failed" ? { ...roll, outcome } : roll;
  });
}
