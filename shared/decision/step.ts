import { isNewerFormat } from "../state/decode.ts";
import { encodeState } from "../state/encode.ts";
import { withRecord } from "../state/record.ts";
import { type State, UNTRACKED } from "../state/state.ts";
import { SECOND } from "../time.ts";
import { nextBaselines } from "./baselines.ts";
import { nextChange } from "./change.ts";
import type { Facts } from "./facts.ts";
import { withRollNow } from "./gates/breaker.ts";
import { resumeEffects } from "./gates/halt.ts";
import type { GateSettings } from "./gates/index.ts";
import { nextHealth } from "./health.ts";
import { type Findings, idleOutcome } from "./idle-outcome.ts";
import { nextNodeCopies } from "./node-copies.ts";
import { type NeedsEvidence, orQuestion } from "./questions.ts";
import type { Outcome } from "./reasons.ts";
import { rollbackOf } from "./rollback.ts";
import { advanceOf, nextRollout } from "./rollout.ts";
import { awaitsRecord, unlessHarmful } from "./safeguards.ts";
import { causesOf, type Situation, situationOf, sourcesOf } from "./situation.ts";
import { freeSlot, nextSlot } from "./slot.ts";
import { type Step, skip } from "./step-result.ts";

/** Takes one workload from its state to the next. It is pure: no clock, no cluster, no source value. */
export function step(state: State, facts: Facts<GateSettings>): Step | NeedsEvidence {
  const situation = situationOf(state, facts);
  const { workload, optIn } = facts;
  if (workload.deleting) return skip(state, "Deleting");
  if (isNewerFormat(withRecord(workload, facts.record?.labels))) return skip(state, "NewerFormat");
  if (optIn.rule === "scope") return skip(state, "OutOfScope");
  if (optIn.enabled === null) return skip(state, "NamespaceUnreadable");
  return orQuestion(() =>
    unlessHarmful(situation, optIn.enabled ? transition(situation) : optOut(situation)),
  );
}

/** The template keeps our annotations, since removing them would roll. */
function optOut({ state, workload, optIn }: Situation): Step {
  const write = encodeState(UNTRACKED, workload);
  const effects = freeSlot(state.slot, UNTRACKED.slot);
  if (write.changes)
    return { action: "record", reason: "OptedOut", sources: [], next: UNTRACKED, write, effects };
  return skip(state, optIn.rule === "owned" || optIn.rule === "knative" ? "Owned" : "NotEnabled");
}

/** Moves each region. What none of them changes is carried over. */
function transition(situation: Situation<GateSettings>): Step {
  const { state, workload, pacing, signposts } = situation;
  const move = nextChange(situation);
  const advance = advanceOf(situation, move);
  const judgement = nextHealth(situation, move, advance);
  const { slot, effects: ofSlot } = nextSlot(situation, move, judgement);
  const effects = [...ofSlot, ...resumeEffects(situation)];
  const baselines = nextBaselines(situation, move);
  const { nodeCopies, stale, requeueAt } = nextNodeCopies(situation, move, baselines);
  const start = move.kind === "roll" ? move.strategy.start(situation, move.outcome.sources) : undefined;
  const finished = pacing.soak === undefined ? advance?.phase === "None" : judgement.verdict === "passed";
  const ends = finished && slot.phase === "None";
  const rollout = nextRollout(situation, move, advance, ends);
  // A fix that is only settling is about to roll in any case.
  const isLeft = move.kind === "idle" || (move.kind === "wait" && move.change.phase !== "Settling");
  const undo = isLeft && judgement.verdict === "failed" ? rollbackOf(situation) : undefined;
  const next: State = {
    ...state,
    baselines,
    change: move.change,
    rollout: undo && rollout.phase !== "None" ? { ...rollout, phase: "Reverted" } : rollout,
    health: judgement.health,
    slot,
    nodeCopies,
    approved: move.kind === "wait" ? state.approved : undefined,
    resumed: undefined,
    sync: situation.forced && move.change.phase === "Settling" ? state.sync : undefined,
    links: signposts ?? {},
    ...(start &&
      withRollNow(situation, Boolean(pacing.cooldown) || Object.keys(start.patch.annotations).length === 0)),
  };
  const encoded = encodeState(next, workload);
  const stored = withRecord(workload, situation.record?.labels);
  const write = encoded.changes || start ? encoded : undefined;
  // A failure opens some gates, and may call for a rollback.
  const again = next.health.failure && !state.health.failure ? situation.now : undefined;
  const result = {
    next,
    write,
    effects,
    requeueAt: again ?? requeueAt,
    ...(stored.wiped && { wiped: stored.wiped }),
  };

  if (undo) {
    const sources = sourcesOf(causesOf(situation, rollout));
    return { ...result, action: "record", reason: "RolledBack", sources, effects: [...effects, undo] };
  }
  if (move.kind === "wait")
    return { ...result, ...move.outcome, requeueAt: again ?? move.requeueAt ?? requeueAt };
  if (move.kind !== "idle")
    return {
      ...result,
      ...move.outcome,
      ...(start && { effects: [...effects, start.patch], requeueAt: start.requeueAt }),
    };
  return idleStep(situation, result, {
    sight: move.sight,
    advance,
    verdict: judgement.verdict,
    cached: stale,
    // Whether the state moves, as opposed to its labels having to be put back.
    changes: (stored.restored.length > 0 ? encodeState(next, stored) : encoded).changes,
  });
}

/** No roll is owed. So the step takes the open rollout further, or else says how things stand. */
function idleStep(situation: Situation, result: Omit<Step, keyof Outcome>, findings: Findings): Step {
  const { advance, changes } = findings;
  const waits = advance?.next && advance.next.action !== "record" && awaitsRecord(situation);
  // A Job is made in the very step that ends its roll.
  if (advance?.next && !waits && (!changes || advance.next.action === "record")) {
    const { effect, ...outcome } = advance.next;
    const sources = sourcesOf(causesOf(situation, situation.state.rollout));
    return { ...result, ...outcome, sources, effects: [...result.effects, effect] };
  }
  const outcome = idleOutcome(situation, result.next, findings);
  const restores = !changes && result.write !== undefined;
  return {
    ...result,
    ...outcome,
    // What there is to do comes after the record, or after this write.
    ...(advance?.next && { requeueAt: situation.now + (waits && !changes ? SECOND : 0) }),
    ...(restores && { action: "record", reason: outcome.reason === "Cached" ? "Cached" : "Restored" }),
  };
}
