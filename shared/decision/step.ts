import { isNewerFormat } from "../state/decode.ts";
import { encodeState, type LabelWrite } from "../state/encode.ts";
import { type State, UNTRACKED } from "../state/state.ts";
import { isBackingOff } from "./back-off.ts";
import { nextBaselines } from "./baselines.ts";
import { nextChange } from "./change.ts";
import type { Effect } from "./effects.ts";
import type { Facts } from "./facts.ts";
import { withRollNow } from "./gates/breaker.ts";
import type { GateSettings } from "./gates/index.ts";
import { idleOutcome } from "./idle-outcome.ts";
import { nextNodeCopies } from "./node-copies.ts";
import { ask, NeedsEvidence } from "./questions.ts";
import type { Outcome, SkipReason } from "./reasons.ts";
import { advanceOf, nextRollout } from "./rollout.ts";
import { causesOf, type Situation, situationOf, sourcesOf } from "./situation.ts";
import { freeSlot, nextSlot } from "./slot.ts";
import { strategyOf } from "./strategies/index.ts";

export interface Step extends Outcome {
  next: State;
  /** `next` as labels, unless nothing is to be written. */
  write?: LabelWrite | undefined;
  effects: Effect[];
  /** When to look again, although no event comes. */
  requeueAt?: number | undefined;
}

/** Takes one workload from its state to the next. It is pure: no clock, no cluster, no source value. */
export function step(state: State, facts: Facts<GateSettings>): Step | NeedsEvidence {
  const situation = situationOf(state, facts);
  const { workload, optIn } = facts;
  if (workload.deleting) return skip(state, "Deleting");
  if (isNewerFormat(workload)) return skip(state, "NewerFormat");
  if (optIn.rule === "scope") return skip(state, "OutOfScope");
  if (optIn.enabled === null) return skip(state, "NamespaceUnreadable");
  try {
    return unlessHarmful(situation, optIn.enabled ? transition(situation) : optOut(situation));
  } catch (thrown) {
    if (thrown instanceof NeedsEvidence) return thrown;
    throw thrown;
  }
}

function skip(state: State, reason: SkipReason): Step {
  return { action: "skip", reason, sources: [], next: state, effects: [] };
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
  const { slot, effects } = nextSlot(situation, move, advance);
  const baselines = nextBaselines(situation, move);
  const { nodeCopies, stale, requeueAt } = nextNodeCopies(situation, move, baselines);
  const start =
    move.kind === "roll" ? strategyOf(situation).start(situation, move.outcome.sources) : undefined;
  const next: State = {
    ...state,
    baselines,
    change: move.change,
    rollout: nextRollout(situation, move, advance, slot),
    slot,
    nodeCopies,
    approved: move.kind === "wait" ? state.approved : undefined,
    links: signposts ?? {},
    ...(start &&
      withRollNow(situation, Boolean(pacing.cooldown) || Object.keys(start.patch.annotations).length === 0)),
  };
  const encoded = encodeState(next, workload);
  const result = { next, write: encoded.changes || start ? encoded : undefined, effects, requeueAt };

  if (move.kind === "wait") return { ...result, ...move.outcome, requeueAt: move.requeueAt ?? requeueAt };
  if (move.kind !== "idle")
    return {
      ...result,
      ...move.outcome,
      ...(start && { effects: [...effects, start.patch], requeueAt: start.requeueAt }),
    };
  if (advance?.next && (!encoded.changes || advance.next.action === "record")) {
    const { effect, ...outcome } = advance.next;
    const sources = sourcesOf(causesOf(situation, state.rollout));
    return { ...result, ...outcome, sources, effects: [...effects, effect] };
  }
  const findings = { next, changes: encoded.changes, sight: move.sight, advance, cached: stale };
  return { ...result, ...idleOutcome(situation, findings) };
}

/** The last checks before a write of labels alone: that it feeds no loop, and restarts nothing by accident. */
function unlessHarmful(situation: Situation, proposed: Step): Step {
  const { state, now } = situation;
  const { write, action, effects, requeueAt } = proposed;
  if (!write) return proposed;
  const relabels = write.relabels ? ask(situation, { evidence: "relabels" }) : null;
  // The pods are due to restart in any case.
  if (action === "roll" || effects.some(({ type }) => type === "CreateJob")) return proposed;

  if (isBackingOff(relabels, now))
    return action === "wait"
      ? { ...proposed, next: state, write: undefined, effects: [] }
      : skip(state, "BackingOff");
  const alters = ask(situation, { evidence: "admissionAltersTemplate", labels: write.labels });
  // A roll that is settling still comes when it is due.
  return alters ? { ...skip(state, "AdmissionAltersTemplate"), requeueAt } : proposed;
}
