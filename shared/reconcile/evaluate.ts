import type { Decision } from "../decision/decision.ts";
import { writes } from "../decision/guards.ts";
import { describeError } from "../errors.ts";
import { type DecisionRecord, recordOf } from "../journal/record.ts";
import { ApiError } from "../kube/api-error.ts";
import type { SourceRef } from "../sources/source.ts";
import type { Workload } from "../workloads/workload.ts";
import { assess } from "./assess.ts";
import type { EventContext } from "./context.ts";
import { type Circumstances, observe } from "./observe.ts";
import { report, warnAbout } from "./report.ts";
import type { Round } from "./round.ts";

export interface Evaluation {
  decision: Decision;
  /** The sources that a write relied on. Empty when nothing was written. */
  reliedOn: SourceRef[];
}

/** Reads, decides, writes at most once and reports, for one workload. */
export async function evaluate(
  context: EventContext,
  round: Round,
  workload: Workload,
  circumstances: Circumstances,
): Promise<Evaluation> {
  const { snapshot, sources, mistakes } = await observe(context, round, workload, circumstances);
  for (const mistake of mistakes) await warnAbout(context, workload, "InvalidAnnotation", mistake);
  const decision = await assess(context, workload, snapshot);
  const record = (write: DecisionRecord["write"]): void =>
    context.journal(recordOf(workload, { trigger: context.event, snapshot, decision, write }));

  const write = writes(snapshot, decision);
  try {
    if (write) await context.workloads.write(workload, decision);
  } catch (error) {
    record(
      error instanceof ApiError && error.lostRace
        ? { result: "lost-race" }
        : { result: "failed", error: writeFailure(error) },
    );
    throw error;
  }
  record({ result: write ? (context.options.dryRun ? "dry-run" : "written") : "none" });
  await report(context, workload, snapshot, decision);
  return { decision, reliedOn: write ? sources : [] };
}

/** Admission's own words can quote the pod template, and so a literal `env` value. They stay out of the journal. */
function writeFailure(error: unknown): string {
  const quotes = error instanceof ApiError && error.status > 0 && !error.lacksPermission;
  return quotes ? `The API server answered ${error.status}.` : describeError(error);
}
