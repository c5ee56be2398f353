import { decide } from "../decision/decide.ts";
import { type Decision, type Inspection, isInspection } from "../decision/decision.ts";
import { writes } from "../decision/guards.ts";
import type { Evidence, Snapshot } from "../decision/snapshot.ts";
import { hasStatus } from "../kube/api-error.ts";
import type { SourceRef } from "../sources/source.ts";
import { readPods } from "../workloads/pods.ts";
import type { Workload } from "../workloads/workload.ts";
import type { EventContext } from "./context.ts";
import { observe } from "./observe.ts";
import { report, warnAbout } from "./report.ts";
import type { Round } from "./round.ts";
import { readLastRoll, readRelabels } from "./workload-events.ts";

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
  deferred: boolean,
): Promise<Evaluation> {
  const { snapshot, sources, mistakes } = await observe(context, round, workload, deferred);
  for (const mistake of mistakes) await warnAbout(context, workload, "InvalidAnnotation", mistake);

  let decision = decide(snapshot);
  while (isInspection(decision)) {
    Object.assign(snapshot.evidence, await gather(context, workload, snapshot, decision));
    decision = decide(snapshot);
  }

  const write = writes(snapshot, decision);
  if (write) await context.workloads.write(workload, decision);
  await report(context, workload, snapshot, decision);
  return { decision, reliedOn: write ? sources : [] };
}

async function gather(
  { api, log, workloads }: EventContext,
  workload: Workload,
  snapshot: Snapshot,
  inspection: Inspection,
): Promise<Partial<Evidence>> {
  // A missing permission must not stop a roll. Any other failure is retried, and never read as "none".
  const orNone = <T>(read: Promise<T>): Promise<T | null> =>
    read.catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      log.warn("Deciding with less evidence", { namespace: workload.namespace, error: error.message });
      return null;
    });
  switch (inspection.evidence) {
    case "pods":
      return { pods: await orNone(readPods(api, workload)) };
    case "lastRollAt":
      return { lastRollAt: await orNone(readLastRoll(api, workload)) };
    case "relabels": {
      const labels = snapshot.dependencies.map((dependency) => dependency.label);
      return { relabels: await orNone(readRelabels(api, workload, labels)) };
    }
    case "admissionAltersTemplate":
      return { admissionAltersTemplate: await workloads.wouldAlterTemplate(workload, inspection) };
  }
}
