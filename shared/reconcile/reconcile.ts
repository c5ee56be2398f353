import { ownLabel } from "../decision/compare.ts";
import type { Decision } from "../decision/decision.ts";
import { writes } from "../decision/guards.ts";
import type { Snapshot } from "../decision/snapshot.ts";
import { describeError } from "../errors.ts";
import { SOURCE_CHANGED } from "./event.ts";
import { type DecisionRecord, recordOf } from "../journal/record.ts";
import { ApiError, hasStatus } from "../kube/api-error.ts";
import { isIndexLabel } from "../state/index-labels.ts";
import { parseFlight } from "../labels/pacing.ts";
import { CACHED, IN_FLIGHT, WAITING } from "../names.ts";
import type { Lease } from "./leases.ts";
import type { SourceRef } from "../sources/source.ts";
import { SECOND, wholeSecond } from "../time.ts";
import type { Workload } from "../workloads/workload.ts";
import { assess } from "./evidence.ts";
import type { EventContext } from "./context.ts";
import { predecessors } from "./neighbours.ts";
import { type Circumstances, observe } from "./observe.ts";
import { report, warnAbout } from "./report.ts";
import type { Round } from "./reads.ts";

export interface Evaluation {
  decision: Decision;
  /** The sources that a write relied on. Empty when nothing was written. */
  reliedOn: SourceRef[];
  /** When this request should look again. The end of a wait at a gate is left to the feeds. */
  revisitAt: number | undefined;
  /** Its flight ended, failed or was retried, which concerns those that are queued behind it. */
  movedQueue: boolean;
  /** Logs it and leaves its Events. That can wait until the round's other workloads have had their writes. */
  announce?: () => Promise<void>;
}

/** The steps that need a permission of their own, and that the cluster may turn down for a while. */
const REFUSALS: Partial<Record<Decision["reason"], { reason: string; statuses: number[]; value: string }>> = {
  Evicting: { reason: "EvictionRefused", statuses: [403, 429, 500], value: "evict.enabled" },
  JobStarted: { reason: "JobRefused", statuses: [403], value: "runJob.enabled" },
};

/** Reads, decides and writes at most once, for one workload. */
export async function evaluate(
  context: EventContext,
  round: Round,
  workload: Workload,
  circumstances: Circumstances,
): Promise<Evaluation> {
  // A change to a source mostly ends in a roll, which needs the namespace. So that is read beside the sources.
  if (context.event.type === SOURCE_CHANGED && !(WAITING in workload.metadata.labels))
    round.namespace(workload.namespace).catch(() => undefined);
  const { snapshot, sources, mistakes } = await observe(context, round, workload, circumstances);
  if (snapshot.pacing?.after.length)
    mistakes.push(...(await predecessors(context, round, workload)).mistakes);
  for (const mistake of mistakes) await warnAbout(context, workload, "InvalidAnnotation", mistake);
  const { decision, lease } = await decideAndClaim(context, round, workload, snapshot);
  const record = (write: DecisionRecord["write"]): void =>
    context.journal(recordOf(workload, { trigger: context.event, snapshot, decision, write }));

  const { workloads } = context;
  const write = writes(snapshot, decision);
  try {
    if (decision.reason === "Evicting") await workloads.evict(workload, decision.pod);
    if (decision.reason === "Restarting") await workloads.restart(workload, decision.restartAt);
    if (decision.reason === "JobStarted") await workloads.startJob(workload, decision.job);
    if (write) await workloads.write(workload, decision, lease?.usableUntil);
  } catch (error) {
    const lostRace = error instanceof ApiError && error.lostRace;
    record(lostRace ? { result: "lost-race" } : { result: "failed", error: writeFailure(error) });
    // After any other failure the write may have landed, so its Lease is left to expire.
    if (lease && error instanceof ApiError && error.status >= 400 && error.status < 500)
      await round.slots.withdraw(lease);
    const refusal = REFUSALS[decision.reason];
    if (!refusal || !hasStatus(error, ...refusal.statuses)) throw error;
    const advice = error.lacksPermission ? `In the chart, set ${refusal.value}.` : "It is tried again.";
    await warnAbout(context, workload, refusal.reason, `${error.message} ${advice}`);
    return { decision, reliedOn: [], revisitAt: undefined, movedQueue: false };
  }
  const acted = write || decision.action === "evict";
  record({ result: acted ? (context.options.dryRun ? "dry-run" : "written") : "none" });

  const before = parseFlight(ownLabel(snapshot, IN_FLIGHT));
  const after = parseFlight(decision.labels[IN_FLIGHT]);
  const movedQueue = before !== undefined && before.state !== after?.state && !context.options.dryRun;
  const announce = (): Promise<void> => report(context, workload, snapshot, decision);
  if (movedQueue && (!after || after.state === "failed")) await round.slots.release(workload, before.at);
  // Ending a follow-through moves no baseline, so a change to a source cannot have been lost to it.
  const reliedOn =
    write && (decision.reason !== "Completed" || movesIndex(snapshot, decision)) ? sources : [];
  return { decision, reliedOn, revisitAt: revisitAt(snapshot, decision), movedQueue, announce };
}

/** A roll that is beaten to the last slot is decided again, with that in its snapshot. */
async function decideAndClaim(
  context: EventContext,
  round: Round,
  workload: Workload,
  snapshot: Snapshot,
): Promise<{ decision: Decision; lease?: Lease }> {
  const decision = await assess(context, round, workload, snapshot);
  if (decision.action !== "roll" || !decision.pools || context.options.dryRun) return { decision };
  const { lease, fullPool } = await round.slots.claim(workload, decision.pools, snapshot.now);
  if (lease) return { decision, lease };
  snapshot.evidence.fullPool = fullPool;
  return { decision: await assess(context, round, workload, snapshot) };
}

function movesIndex({ workload }: Snapshot, { labels }: Decision): boolean {
  return Object.keys(labels).some((key) => isIndexLabel(key) && labels[key] !== workload.labels[key]);
}

function revisitAt({ pacing, now, evidence }: Snapshot, decision: Decision): number | undefined {
  if (decision.action === "roll" && pacing?.strategy === "evict") return wholeSecond(now) + SECOND;
  if (decision.action === "roll" && pacing?.strategy !== "rollout") return now;
  if (decision.reason === "Settling") return decision.until ?? undefined;
  // A pod's end changes nothing on its workload, so no event would tell that a node has dropped its copy.
  if (CACHED in decision.labels && evidence.holders?.every(({ terminating }) => terminating))
    return now + SECOND;
  return "recheckAt" in decision ? decision.recheckAt : undefined;
}

/** Admission's own words can quote the pod template, and so a literal `env` value. They stay out of the journal. */
function writeFailure(error: unknown): string {
  const quotes = error instanceof ApiError && error.status > 0 && !error.lacksPermission;
  return quotes ? `The API server answered ${error.status}.` : describeError(error);
}
