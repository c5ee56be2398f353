import pMap from "p-map";
import type { Decision } from "../../shared/decision/decide.ts";
import type { Facts } from "../../shared/decision/facts.ts";
import { describeOutcome, describeReason } from "../../shared/decision/reasons.ts";
import {
  failureNote,
  isSound,
  STATES,
  type Standing,
  standingAfter,
  unpinnedNote,
} from "../../shared/decision/status.ts";
import { describeError } from "../../shared/errors.ts";
import { OverLimit } from "../../shared/facts/limits.ts";
import type { Subject } from "../../shared/facts/subject.ts";
import { hasStatus, unless } from "../../shared/kube/api-error.ts";
import { ROLLED_AT } from "../../shared/names.ts";
import { parseSelector } from "../../shared/policy/annotations.ts";
import { type RecordStatus, stateIn, type WorkloadRecord } from "../../shared/record/record.ts";
import { isConsumed } from "../../shared/sources/dependency.ts";
import { MISSING } from "../../shared/sources/read.ts";
import { PROVIDER_CLASS, sourceId } from "../../shared/sources/source.ts";
import { isoSecond } from "../../shared/time.ts";
import { readAllPods } from "../../shared/workloads/pods.ts";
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
  /** It is what the workload's record says. No source was compared. */
  fromRecord?: true;
  detail: string;
  /** The sources that it follows, since when it has been in this state, and when it last rolled. */
  sources: string[];
  since?: string | undefined;
  lastRoll?: string | undefined;
  /** What it waits for, as a reason code. */
  reason?: string;
  /** When a pending roll is due. */
  until?: string;
  /** Only for a workload with pins: how many of its pods lack theirs, and which revision has which values. */
  unpinned?: number;
  revisions?: RevisionValues[];
}

type Verdict = Omit<Status, "namespace" | "workload" | "sources">;

/** The decision is only a preview, so a roll that it would make is still pending. */
function verdictOf({ workload }: Subject, facts: Facts, decision: Decision): Verdict {
  const { state, detail, reason: why } = standingAfter(facts, decision, workload.namespace);
  const { action, reason, until } = decision;
  if (action === "roll")
    return {
      state: state === "failed" ? state : "pending",
      estimate: false,
      detail: `${describeReason(decision)}; the roll is due`,
    };
  if (action === "wait")
    return {
      state,
      estimate: false,
      detail: describeOutcome(decision) + failureNote(decision.next),
      reason,
      ...(until && { until: isoSecond(until) }),
    };
  const next =
    reason === "Evicting"
      ? `. Next is pod/${decision.on}. If a disruption budget protects it, an EvictionRefused Event says so`
      : "";
  return {
    state,
    detail: detail + next,
    ...(why === "Refreshing" && { reason: why }),
    estimate: state === "possibly stale" || (state === "fresh" && facts.unseen.length > 0),
  };
}

/** What comparing the sources shows. */
async function compared(lookup: Lookup, subject: Subject, preview: Preview | undefined): Promise<Verdict> {
  const { facts, decision } = preview ?? (await lookup.preview(asOptedIn(subject)));
  const verdict = verdictOf(subject, facts, decision);
  const skipped = ["NewerFormat", "Deleting"].includes(decision.reason) ? describeReason(decision) : "";
  const revisions = await revisionValues(lookup, subject);
  const ofPins = revisions && (unpinnedNote(facts) || describeCurrent(revisions));
  return {
    ...verdict,
    ...(revisions && { unpinned: facts.workload.pins?.unpinned ?? 0, revisions }),
    detail: [...new Set([verdict.detail, skipped, ofPins])].filter(Boolean).join("; "),
  };
}

function recorded({ search }: Lookup, { state, reason, change, detail = "" }: RecordStatus): Verdict {
  const known = STATES.find((each) => each === state);
  const common = { estimate: false, fromRecord: true } as const;
  if (!known || (isSound(known) && search.installation?.ready === false))
    return { ...common, state: "unknown", detail: `it was ${state} when reroll last looked` };
  return { ...common, state: known, detail, ...(change?.pending && known !== "held" && { reason }) };
}

/** Whether a pod may have got what no version shows: a node's old copy, or an optional source that has come and gone. */
async function hasUncheckedPod(
  { context }: Lookup,
  { workload }: Subject,
  record: RecordStatus,
): Promise<boolean> {
  if (stateIn(record).nodeCopies.cached) return true;
  const checked = record.dependencies.flatMap(({ timeline }) => timeline?.checkedUntil ?? []);
  const pods = checked.length > 0 ? await unless([403], readAllPods(context.api, workload)) : [];
  return pods?.some(({ starts }) => Math.max(...starts) >= Math.min(...checked)) ?? false;
}

/** Whether the pod template, a source that the user may read, or such a pod is newer than the record. */
async function isOutrun(lookup: Lookup, subject: Subject, record: RecordStatus): Promise<boolean> {
  const [{ reads }, { workload, policy }] = [lookup, subject];
  const { sourceVersions = {}, proof, template } = record;
  if (template !== workload.template.fingerprint) return true;
  if (record.state === "fresh" && (await hasUncheckedPod(lookup, subject, record))) return true;
  const former = (proof?.former ?? []).flatMap((id) => parseSelector(id) ?? []);
  const edits = [...policy.dependencies, ...former]
    .filter((each) => each.kind !== PROVIDER_CLASS && sourceId(each) in sourceVersions)
    .map(async (each) => {
      const reading = await unless([403], reads.source(workload.namespace, each));
      return reading && (reading.version ?? MISSING) !== (sourceVersions[sourceId(each)] || MISSING);
    });
  return (await Promise.all(edits)).includes(true);
}

async function verdictFor(
  lookup: Lookup,
  subject: Subject,
  record: RecordStatus | undefined,
  preview?: Preview,
): Promise<Verdict> {
  // With no key, the record knows more than the pods' start times do, unless a source has been written since.
  const trusted =
    record && lookup.noKey && (!isSound(record.state) || !(await isOutrun(lookup, subject, record)));
  try {
    return trusted ? recorded(lookup, record) : await compared(lookup, subject, preview);
  } catch (error) {
    if (error instanceof OverLimit) return { state: "unknown", estimate: false, detail: error.message };
    if (!hasStatus(error, 403)) throw error;
    return record
      ? recorded(lookup, record)
      : { state: "unknown", estimate: true, detail: describeError(error) };
  }
}

/** Pass `preview` if there is one of the subject as opted in already. */
export async function statusOf(lookup: Lookup, subject: Subject, preview?: Preview): Promise<Status> {
  const { workload, policy } = subject;
  const record = subject.memory?.status.since ? subject.memory.status : undefined;
  const verdict = await verdictFor(lookup, subject, record, preview);
  const lastRoll =
    record?.rolls[0]?.at ?? Date.parse(workload.template.metadata.annotations[ROLLED_AT] ?? "");
  return {
    namespace: workload.namespace,
    workload: workloadId(workload),
    ...verdict,
    sources: policy.dependencies.filter(isConsumed).map(sourceId),
    since: record?.state === verdict.state ? isoSecond(record.since) : undefined,
    lastRoll: lastRoll ? isoSecond(lastRoll) : undefined,
  };
}

/** The same with nothing but its record. */
export function statusByRecord(lookup: Lookup, { metadata, workload, status }: WorkloadRecord): Status[] {
  if (!status) return [];
  const [lastRoll] = status.rolls;
  const sources = status.dependencies.map(({ source }) => source);
  return [
    {
      namespace: metadata.namespace,
      workload,
      ...recorded(lookup, status),
      sources,
      since: isoSecond(status.since),
      lastRoll: lastRoll && isoSecond(lastRoll.at),
    },
  ];
}

/** Says what the statuses rest on, unless it is the sources' digests. */
export function notesOn({ noKey, search }: Lookup, statuses: Pick<Status, "fromRecord">[]): string[] {
  const fromRecords = statuses.filter(({ fromRecord }) => fromRecord).length;
  const unseen = search.installation || search.problem ? "" : " You may not see whether reroll is running.";
  return [
    fromRecords > 0 &&
      `This is from the WorkloadRecords, as reroll last saw things, since ${noKey ?? "you may not read every source"}.${unseen}`,
    noKey &&
      (fromRecords === 0 || fromRecords < statuses.length) &&
      `${fromRecords > 0 ? "The rest" : "This"} is an estimate from pod start times, since ${noKey}.`,
  ].filter((line) => typeof line === "string");
}

/** The status of each tracked workload. Where there is no key and none is tracked, of each that consumes a source. */
export async function statusReport(
  lookup: Lookup,
  subjects: Subject[],
  named: boolean,
): Promise<{ notes: string[]; workloads: Status[] }> {
  let chosen = named ? subjects : subjects.filter(({ optIn }) => optIn.enabled);
  const notes: string[] = [];
  if (lookup.noKey && chosen.length === 0) {
    chosen = subjects.filter(({ policy }) => !policy.optIn && policy.dependencies.some(isConsumed));
    if (chosen.length > 0) notes.push("No workload is opted in, so all that consume a source are shown.");
  } else {
    for (const { workload, optIn } of chosen)
      if (!optIn.enabled) notes.push(`${workloadId(workload)} is not opted in, so its state is an estimate.`);
  }
  const workloads = await pMap(chosen, (subject) => statusOf(lookup, subject), { concurrency: CONCURRENCY });
  return { notes: [...notesOn(lookup, workloads), ...notes], workloads };
}
