import pMap from "p-map";
import { baselineOf, causesOf, compare, sourcesOf } from "../../shared/decision/compare.ts";
import type { Decision } from "../../shared/decision/decision.ts";
import { describeDecision, describeReason } from "../../shared/decision/reasons.ts";
import { settledAt } from "../../shared/decision/settle.ts";
import type { Snapshot } from "../../shared/decision/snapshot.ts";
import { isConsumed } from "../../shared/sources/dependency.ts";
import { describeError } from "../../shared/errors.ts";
import { hasStatus } from "../../shared/kube/api-error.ts";
import type { Subject } from "../../shared/reconcile/subject.ts";
import { isoSecond } from "../../shared/time.ts";
import { readPods } from "../../shared/workloads/pods.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import { type Assessment, asOptedIn, CONCURRENCY, type Lookup } from "./lookup.ts";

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

const STATES: Partial<Record<Decision["reason"], State>> = {
  Missing: "held",
  Absorbed: "rolling",
  Rolling: "rolling",
  Evicting: "rolling",
  Overdue: "rolling",
  Failed: "failed",
  StillFailed: "failed",
  Stale: "stale",
  Cached: "stale",
  Reverted: "reverted",
  StillReverted: "reverted",
};

/** The state that a decision shows, if it shows unfinished work. */
function fromDecision(snapshot: Snapshot, decision: Decision): Verdict | undefined {
  const state = compare(snapshot);
  const detail = describeReason(decision);
  if (decision.action === "roll")
    return { state: "pending", estimate: false, detail: `${detail}; the roll is due` };
  if (decision.action === "wait" && decision.reason !== "Settling") {
    const { reason, until } = decision;
    return {
      state: "pending",
      estimate: false,
      detail: describeDecision(decision),
      reason,
      ...(until && { until: isoSecond(until) }),
    };
  }
  if (decision.action === "wait") {
    // The decision's own `until` can be a mere look in between.
    const until = isoSecond(
      settledAt(
        state,
        state.tracked.filter((d) => decision.sources.includes(d.source)),
      ),
    );
    return {
      state: "pending",
      estimate: false,
      detail: `${detail} until ${until}`,
      reason: decision.reason,
      until,
    };
  }
  const shown = STATES[decision.reason];
  if (shown)
    return {
      state: shown,
      estimate: false,
      detail:
        shown === "stale" && snapshot.workload.blocker ? `${detail} (${snapshot.workload.blocker})` : detail,
    };
  // A first sight hides the follow-through, which the marker still shows.
  if (
    !state.rolling ||
    (!snapshot.workload.olderPods && state.rolling.after !== "revert") ||
    decision.reason === "Completed"
  )
    return undefined;
  const reason =
    state.rolling.after === "revert" ? "StillReverted" : snapshot.workload.blocker ? "Stale" : "Rolling";
  return fromDecision(snapshot, {
    action: "skip",
    reason,
    sources: sourcesOf(causesOf(state, state.rolling)),
    labels: {},
  });
}

/** Holds the pods' start times against each dependency that has no baseline, or one that was in doubt. */
async function fromPods(lookup: Lookup, { workload }: Subject, snapshot: Snapshot): Promise<Verdict> {
  const { tracked, unseen } = compare(snapshot);
  const doubts = tracked.flatMap((dependency) => {
    const before = unseen.includes(dependency)
      ? dependency.writtenAt
      : baselineOf(snapshot, dependency)?.doubtBefore;
    return before ? [{ source: dependency.source, before }] : [];
  });
  const pods =
    doubts.length > 0 ? (snapshot.evidence.pods ?? (await readPods(lookup.context.api, workload))) : [];
  const older = (before: number): number =>
    pods.filter((pod) => pod.starts.some((start) => start < before)).length;
  const suspects = doubts.filter(({ before }) => older(before) > 0);
  if (suspects.length === 0) return { state: "fresh", estimate: unseen.length > 0, detail: "" };
  const count = older(Math.max(...suspects.map(({ before }) => before)));
  const detail = `${count} of ${pods.length} pods started before the last write to ${suspects.map(({ source }) => source).join(", ")}`;
  return { state: "possibly stale", estimate: true, detail };
}

/** Pass `assessed` if the subject has been assessed as opted in already. */
export async function statusOf(lookup: Lookup, subject: Subject, assessed?: Assessment): Promise<Status> {
  const names = { namespace: subject.workload.namespace, workload: workloadId(subject.workload) };
  try {
    const { snapshot, decision } = assessed ?? (await lookup.assess(asOptedIn(subject)));
    const verdict = fromDecision(snapshot, decision) ?? (await fromPods(lookup, subject, snapshot));
    const skipped = ["BackingOff", "NewerFormat", "Deleting"].includes(decision.reason)
      ? describeReason(decision)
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
