import pMap from "p-map";
import { describeOutcome, describeReason } from "../../shared/decision/reasons.ts";
import { settledAt } from "../../shared/decision/settle.ts";
import type { Situation } from "../../shared/decision/situation.ts";
import {
  doubtsIn,
  failureNote,
  type Standing,
  standingByPods,
  unfinishedAfter,
  unpinnedNote,
} from "../../shared/decision/status.ts";
import type { Step } from "../../shared/decision/step-result.ts";
import { describeError } from "../../shared/errors.ts";
import { hasStatus } from "../../shared/kube/api-error.ts";
import type { Subject } from "../../shared/reconcile/subject.ts";
import { isConsumed } from "../../shared/sources/dependency.ts";
import { isoSecond } from "../../shared/time.ts";
import { readPods } from "../../shared/workloads/pods.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import { asOptedIn, CONCURRENCY, type Lookup, type Preview } from "./lookup.ts";
import { describeCurrent, type RevisionValues, revisionValues } from "./revisions.ts";

export type State = Standing["state"] | "unknown";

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
  /** Only for a workload with pins: how many of its pods lack theirs, and which revision has which values. */
  unpinned?: number;
  revisions?: RevisionValues[];
}

type Verdict = Omit<Status, "namespace" | "workload">;

/** The step is only a preview, so a roll that it would make is still pending. */
async function verdictOf(
  lookup: Lookup,
  { workload }: Subject,
  situation: Situation,
  step: Step,
): Promise<Verdict> {
  if (step.action === "roll")
    return { state: "pending", estimate: false, detail: `${describeReason(step)}; the roll is due` };
  if (step.action === "wait") {
    // A settling step's own `until` can be a mere look in between.
    const owed = situation.tracked.filter(({ source }) => step.sources.includes(source));
    const until =
      step.reason === "Settling" ? Math.max(settledAt(situation, owed), step.until ?? 0) : step.until;
    const detail = describeOutcome({ ...step, until }) + failureNote(step.next);
    return {
      state: "pending",
      estimate: false,
      detail,
      reason: step.reason,
      ...(until && { until: isoSecond(until) }),
    };
  }
  const unfinished = unfinishedAfter(situation, step, workload.namespace);
  if (unfinished) return { state: unfinished.state, estimate: false, detail: unfinished.detail };
  const doubts = doubtsIn(situation, situation.state);
  const pods =
    doubts.length > 0 ? (situation.evidence.pods ?? (await readPods(lookup.context.api, workload))) : [];
  const { state, detail } = standingByPods(doubts, pods);
  return { state, estimate: state !== "fresh" || situation.unseen.length > 0, detail };
}

/** Pass `preview` if there is one of the subject as opted in already. */
export async function statusOf(lookup: Lookup, subject: Subject, preview?: Preview): Promise<Status> {
  const names = { namespace: subject.workload.namespace, workload: workloadId(subject.workload) };
  try {
    const { situation, step } = preview ?? (await lookup.preview(asOptedIn(subject)));
    const verdict = await verdictOf(lookup, subject, situation, step);
    const skipped = ["BackingOff", "NewerFormat", "Deleting"].includes(step.reason)
      ? describeReason(step)
      : "";
    const revisions = await revisionValues(lookup, subject);
    const ofPins = revisions && (unpinnedNote(situation) || describeCurrent(revisions));
    return {
      ...names,
      ...verdict,
      ...(revisions && { unpinned: situation.workload.pins?.unpinned ?? 0, revisions }),
      detail: [...new Set([verdict.detail, skipped, ofPins])].filter(Boolean).join("; "),
    };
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
