import type { StringMap } from "../kube/metadata.ts";
import type { Effect } from "./effects.ts";
import type { GateReason, GateSettings } from "./gates/index.ts";
import { NO_PACING } from "./pacing.ts";
import { NeedsEvidence, type Pool, type Question } from "./questions.ts";
import type { RecordReason, RollReason, SkipReason } from "./reasons.ts";
import { recall } from "./recall.ts";
import { type Situation, situationOf } from "./situation.ts";
import type { Snapshot } from "./snapshot.ts";
import { step } from "./step.ts";
import type { Step } from "./step-result.ts";

/** A step as plain JSON, for the journal and for callers of `decide`. docs/reference.md lists the reasons. */
export type Decision = {
  /** The sources that it is about, such as `secret/db`. For a hold, what is missing. */
  sources: string[];
  /** The state labels that the workload should have. Where it has them already, nothing is written. */
  labels: StringMap;
} & (
  | { action: "skip"; reason: SkipReason; on?: string; until?: number }
  /** For a failure, `on` is its cause. For a soak, `until` is its end. */
  | { action: "record"; reason: RecordReason; on?: string; until?: number }
  /** First start the Job with this suffix. */
  | { action: "record"; reason: "JobStarted"; job: string }
  /** Put these in place of the last roll's annotations in the pod template. */
  | { action: "record"; reason: "RolledBack"; annotations: StringMap }
  | { action: "hold"; reason: "Missing" }
  /** Look again at `until`. Without it, the next event or sweep will. */
  | { action: "wait"; reason: "Settling" | "Deferred"; until: number | null }
  /**
   * A gate is closed. `on` says what it waits for, `until` when time will open it, and `recheckAt`
   * when the sources will have settled.
   */
  | { action: "wait"; reason: GateReason; until: number | null; on?: string; recheckAt?: number }
  /** Take a slot in each of `pools` first. Only the strategy `rollout` sets annotations. */
  | { action: "roll"; reason: RollReason; annotations: StringMap; pools?: Pool[]; restartAt?: number }
  /** Set `spec.restartAt` on the Rollout that runs this template. */
  | { action: "evict"; reason: "Restarting"; restartAt: number }
  | { action: "reload"; reason: "Reloading"; on: string; id: string; pods: string[]; certainFrom: number }
  | { action: "evict"; reason: "Evicting" | "Unblocking"; pod: { name: string; uid: string } }
);

/** No decision yet: add this evidence to the snapshot and ask again. */
export type Inspection = { action: "inspect"; reason: "NeedsEvidence" } & Question;

/** Decodes the state in a snapshot. One without `pacing` knows of no gate, and so is asked nothing about them. */
export function situationIn(snapshot: Snapshot): Situation<GateSettings> {
  const { pacing = NO_PACING.pacing } = snapshot;
  const evidence = snapshot.pacing
    ? snapshot.evidence
    : { ...snapshot.evidence, namespace: null, queues: [] };
  return situationOf(recall(snapshot), { ...snapshot, pacing, evidence });
}

/** The effects that follow from the labels, and so are no part of a decision. */
const BOOKKEEPING: Effect["type"][] = ["FreeSlot", "Halt", "LiftHalts"];

export function decisionOf({ workload }: Pick<Snapshot, "workload">, taken: Step): Decision {
  const {
    next: _next,
    requeueAt: _requeueAt,
    recordOnly: _recordOnly,
    wiped: _wiped,
    write,
    effects,
    on,
    ...outcome
  } = taken;
  const details = effects.map(({ type, ...fields }) => (BOOKKEEPING.includes(type) ? {} : fields));
  const labels = write?.labels ?? workload.labels;
  return Object.assign({ ...outcome, labels }, on && outcome.action !== "evict" && { on }, ...details);
}

/**
 * Decides what to do with one workload. It is pure: no clock, no cluster, no source value.
 *
 * @example
 * let answer = decide(snapshot);
 * // While `answer.action` is "inspect", add the evidence that it names and ask again.
 */
export function decide(snapshot: Snapshot): Decision | Inspection {
  const situation = situationIn(snapshot);
  const taken = step(situation.state, situation);
  if (taken instanceof NeedsEvidence)
    return { action: "inspect", reason: "NeedsEvidence", ...taken.question };
  return decisionOf(snapshot, taken);
}
