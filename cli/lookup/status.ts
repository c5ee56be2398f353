import pMap from "p-map";
import { situationIn } from "../../shared/decision/decide.ts";
import { describeOutcome, describeReason, type Outcome } from "../../shared/decision/reasons.ts";
import { settledAt } from "../../shared/decision/settle.ts";
import { baselineOf, causesOf, type Situation, sourcesOf } from "../../shared/decision/situation.ts";
import type { Step } from "../../shared/decision/step.ts";
import { describeError } from "../../shared/errors.ts";
import { hasStatus } from "../../shared/kube/api-error.ts";
import type { Subject } from "../../shared/reconcile/subject.ts";
import { isConsumed } from "../../shared/sources/dependency.ts";
import { isoSecond } from "../../shared/time.ts";
import { readPods } from "../../shared/workloads/pods.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import { asOptedIn, CONCURRENCY, type Lookup, type Preview } from "./lookup.ts";

export type State =
  "fresh" | "pending" | "rolling" | "held" | "failed" | "reverted" | "stale" | "possibly stale" | "unknown";

export interface Status {
  namespace: string;
  workload: string;
  state: State;
  /** The state rests on pod start times, and not on baselines. */
  estimate: boolean;
  detail: string;
  /** Why a pending roll waits, as a reason code. */
  reason?: string;
  /** When a pending roll is due. */
  until?: string;
}

type Verdict = Omit<Status, "namespace" | "workload">;

/** What the next state says, if anything in it is unfinished. */
function fromState(situation: Situation, step: Step): Verdict | undefined {
  const { change, rollout, slot } = step.next;
  const verdict = (state: State, detail: string): Verdict => ({ state, estimate: false, detail });
  const about = (reason: Outcome["reason"], part: Parameters<typeof causesOf>[1]): string =>
    describeReason({ reason, sources: sourcesOf(causesOf(situation, part)) });
  // The step's own words are the more exact, where it is about the same region.
  const said = (reasons: Outcome["reason"][], otherwise: string): string =>
    reasons.includes(step.reason) ? describeReason(step) : otherwise;

  if (step.action === "roll") return verdict("pending", `${describeReason(step)}; the roll is due`);
  if (step.action === "hold") return verdict("held", describeReason(step));
  if (step.action === "wait") {
    // A settling step's own `until` can be a mere look in between.
    const owed = situation.tracked.filter(({ source }) => step.sources.includes(source));
    const until = step.reason === "Settling" ? settledAt(situation, owed) : step.until;
    const detail = describeOutcome({ ...step, until });
    return { ...verdict("pending", detail), reason: step.reason, ...(until && { until: isoSecond(until) }) };
  }
  if (slot.phase === "Failed") return verdict("failed", said(["Failed"], about("StillFailed", slot)));
  if (rollout.phase === "Reverted" || step.reason === "Reverted")
    return verdict("reverted", said(["Reverted"], about("StillReverted", rollout)));
  if (rollout.phase === "Stale") {
    const { blocker } = situation.workload;
    return verdict("stale", about("Stale", rollout) + (blocker ? ` (${blocker})` : ""));
  }
  if (rollout.phase === "Running" || step.reason === "Overdue")
    return verdict("rolling", said(["Absorbed", "Evicting", "Overdue"], about("Rolling", rollout)));
  if (step.reason === "Cached") return verdict("stale", describeReason(step));
  // Only a step that was skipped leaves a change as it was.
  return change.phase === "None" ? undefined : verdict(change.phase === "Held" ? "held" : "pending", "");
}

/** Holds the pods' start times against each dependency that has no baseline, or one that was in doubt. */
async function fromPods(lookup: Lookup, { workload }: Subject, situation: Situation): Promise<Verdict> {
  const { tracked, unseen, state, evidence } = situation;
  const doubts = tracked.flatMap((dependency) => {
    const before = unseen.includes(dependency)
      ? dependency.writtenAt
      : baselineOf(state, dependency)?.doubtBefore;
    return before ? [{ source: dependency.source, before }] : [];
  });
  const pods = doubts.length > 0 ? (evidence.pods ?? (await readPods(lookup.context.api, workload))) : [];
  const older = (before: number): number =>
    pods.filter((pod) => pod.starts.some((start) => start < before)).length;
  const suspects = doubts.filter(({ before }) => older(before) > 0);
  if (suspects.length === 0) return { state: "fresh", estimate: unseen.length > 0, detail: "" };
  const count = older(Math.max(...suspects.map(({ before }) => before)));
  const detail = `${count} of ${pods.length} pods started before the last write to ${suspects.map(({ source }) => source).join(", ")}`;
  return { state: "possibly stale", estimate: true, detail };
}

/** Pass `preview` if there is one of the subject as opted in already. */
export async function statusOf(lookup: Lookup, subject: Subject, preview?: Preview): Promise<Status> {
  const names = { namespace: subject.workload.namespace, workload: workloadId(subject.workload) };
  try {
    const { snapshot, step } = preview ?? (await lookup.preview(asOptedIn(subject)));
    const situation = situationIn(snapshot);
    const verdict = fromState(situation, step) ?? (await fromPods(lookup, subject, situation));
    const skipped = ["BackingOff", "NewerFormat", "Deleting"].includes(step.reason)
      ? describeReason(step)
      : "";
    return { ...names, ...verdict, detail: [verdict.detail, skipped].filter(Boolean).join("; ") };
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return { ...names, state: "unknown", estimate: true, detail: describeError(error) };
  }
}

/** The status of each tracked workload. Where there is no key and none is tracked, of each that consumes a source. */
export async function statusReport(
  lookup: Lookup,
  subjects: Subject[],
  named: boolean,
): Promise<{ notes: string[]; workloads: Status[] }> {
  let chosen = named ? subjects : subjects.filter(({ optIn }) => optIn.enabled);
  const notes = lookup.noKey ? [`This is an estimate from pod start times, since ${lookup.noKey}.`] : [];
  if (lookup.noKey && chosen.length === 0) {
    chosen = subjects.filter(({ policy }) => !policy.optIn && policy.dependencies.some(isConsumed));
    if (chosen.length > 0) notes.push("No workload is opted in, so all that consume a source are shown.");
  } else {
    for (const { workload, optIn } of chosen)
      if (!optIn.enabled) notes.push(`${workloadId(workload)} is not opted in, so its state is an estimate.`);
  }
  return {
    notes,
    workloads: await pMap(chosen, (subject) => statusOf(lookup, subject), { concurrency: CONCURRENCY }),
  };
}
