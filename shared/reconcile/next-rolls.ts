import { changesOf } from "../decision/changes.ts";
import type { Decision } from "../decision/decide.ts";
import { baselineOf, type Facts, sinceOf, timelineOf } from "../decision/facts.ts";
import { followerOf } from "../decision/strategies/index.ts";
import { lastRolled, type RecordedRoll } from "../record/record.ts";
import { lastedUntil } from "../record/timeline.ts";

const MOST_ROLLS = 10;
const MOST_CHANGES = 20;
const OUTCOMES = { None: "Completed", Running: "Running", Stale: "Stale", Reverted: "Reverted" };

/** The roll that a decision makes, or the change that it leaves to somebody else's rollout. */
function rollOf(facts: Facts, { action, reason, sources, next }: Decision): RecordedRoll[] {
  if (next.rollout.phase === "None" || (action !== "roll" && reason !== "Absorbed")) return [];
  const { at } = next.rollout;
  const { gate, pending } = facts.state.change;
  const { approval } = facts.requests;
  const changes = changesOf(facts, sources).slice(0, MOST_CHANGES);
  const times = facts.changed.map((each) => sinceOf(facts, each));
  const ends = facts.changed.map((each) =>
    lastedUntil(timelineOf(facts, each), baselineOf(facts.state, each)?.digest),
  );
  const roll: RecordedRoll = {
    at,
    reason,
    reload: followerOf(next.rollout).keepsPods,
    changes,
    changedAt: changes.length > 0 ? Math.min(pending?.since ?? at, ...times) : undefined,
    unchangedSince:
      Math.max(0, ...facts.changed.map(({ unchangedSince = at }) => unchangedSince)) || undefined,
    unchangedUntil: (ends.length > 0 && Math.min(...ends)) || undefined,
    approvedBy: approval?.content === gate?.content ? approval?.by : undefined,
    outcome: "Running",
  };
  return [roll];
}

/** A roll that the pod template tells of, and that was made before there was a record. */
function earlierRoll(
  { workload: { lastRoll }, dependencies, record }: Facts,
  known: RecordedRoll[],
): RecordedRoll[] {
  if (record === "stored" || !lastRoll || known.some(({ at }) => at >= lastRoll.at)) return [];
  const sources = lastRoll.cause.filter((each) => dependencies.some(({ source }) => source === each));
  const changes = sources.slice(0, MOST_CHANGES).map((source) => ({ source }));
  return [
    { at: lastRoll.at, reason: changes.length > 0 ? "Changed" : "Forced", changes, outcome: "Running" },
  ];
}

/** Names the author of a change that has been rolled, or takes the name back, after a late audit record. */
function withLateAuthors({ tracked }: Facts, rolls: RecordedRoll[]): RecordedRoll[] {
  const late = new Map(
    tracked
      .filter((each) => (each.actor || each.disputed) && !each.values)
      .map(({ source, actor, disputed }) => [lastRolled(rolls, source), { actor, disputed }]),
  );
  return rolls.map((roll) => ({
    ...roll,
    changes: roll.changes.map((each) => ({ ...each, ...late.get(each) })),
  }));
}

/** The last ten rolls, latest first, each with how it has gone. */
export function nextRolls(facts: Facts, decision: Decision, before: RecordedRoll[]): RecordedRoll[] {
  const { rollout, health, slot } = decision.next;
  const made = rollOf(facts, decision);
  const earlier = earlierRoll(facts, [...before, ...(decision.caughtUp ? made : [])]);
  const rolls = [...made, ...earlier, ...withLateAuthors(facts, before)];
  const phase = decision.reason === "Completed" ? "None" : rollout.phase;
  const outcome = slot.phase === "Failed" || health.failure ? "Failed" : OUTCOMES[phase];
  return rolls.slice(0, MOST_ROLLS).map((roll, i) => {
    const open = roll.outcome === "Running" || roll.outcome === "Stale";
    if (i > 0) return open ? { ...roll, outcome: "Superseded" } : roll;
    const recovered = roll.outcome === "Failed" && decision.reason === "Completed";
    const undone = decision.reason === "Reverted" || decision.reason === "Undone";
    return open || recovered || undone || outcome === "Failed" ? { ...roll, outcome } : roll;
  });
}
