import pMap from "p-map";
import { describeError } from "../errors.ts";
import type { Workload, WorkloadRef } from "../workloads/workload.ts";
import type { EventContext } from "./context.ts";
import { fieldsOf } from "./report.ts";

const CONCURRENCY = 16;

/** A workload on its way through one request. */
export interface Job {
  ref: WorkloadRef;
  races: number;
  /** How often its sources had moved by the time that we had written. */
  moves: number;
  forced?: boolean | undefined;
}

export interface Visit extends Job {
  workload: Workload;
}

/** The context of one request, with the failures that it has met. */
export interface RequestContext extends EventContext {
  failures: unknown[];
}

export function visitOf(workload: Workload): Visit {
  const { kind, namespace, name } = workload;
  return { ref: { kind, namespace, name }, races: 0, moves: 0, workload };
}

/** A failure is noted, and the others go on. */
export async function forEachJob<T extends Job>(
  { log, failures }: RequestContext,
  jobs: T[],
  work: (job: T) => Promise<void>,
  concurrency = CONCURRENCY,
): Promise<void> {
  const attempt = (job: T): Promise<void> =>
    work(job).catch((error: unknown) => {
      log.error("Could not check a workload", { ...fieldsOf(job.ref), error: describeError(error) });
      failures.push(error);
    });
  await pMap(jobs, attempt, { concurrency });
}
