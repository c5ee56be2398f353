import { decide } from "../decision/decide.ts";
import { type Decision, type Inspection, isInspection } from "../decision/decision.ts";
import type { Snapshot } from "../decision/snapshot.ts";
import { hasStatus } from "../kube/api-error.ts";
import { readSchedule } from "../pacing/settings.ts";
import { readHolders, readPods } from "../workloads/pods.ts";
import type { Workload } from "../workloads/workload.ts";
import type { EventContext } from "./context.ts";
import { readQueues, readUpstreams } from "./neighbours.ts";
import type { Round } from "./reads.ts";
import { readLastRoll, readRelabels } from "./workload-events.ts";

/** Decides, adding to the snapshot whatever evidence `decide` asks for. It stores nothing in the cluster. */
export async function assess(
  context: EventContext,
  round: Round,
  workload: Workload,
  snapshot: Snapshot,
): Promise<Decision> {
  let decision = decide(snapshot);
  while (isInspection(decision)) {
    Object.assign(snapshot.evidence, await gather(context, round, workload, snapshot, decision));
    decision = decide(snapshot);
  }
  return decision;
}

async function gather(
  context: EventContext,
  round: Round,
  workload: Workload,
  snapshot: Snapshot,
  inspection: Inspection,
): Promise<Snapshot["evidence"]> {
  const { api, log, workloads, options } = context;
  // A missing permission must not stop a roll. Any other failure is retried, and never read as "none".
  const orNone = <T>(read: Promise<T>): Promise<T | null> =>
    read.catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      log.warn("Deciding with less evidence", { namespace: workload.namespace, error: error.message });
      return null;
    });
  switch (inspection.evidence) {
    case "pods": {
      const toEvict = snapshot.pacing?.strategy === "evict";
      const pods = (await orNone(readPods(api, workload)))?.map(
        ({ name, uid, ready, mounts: _, ...times }) =>
          toEvict ? { ...times, evictable: { name, uid, ready } } : times,
      );
      return { pods: pods ?? null };
    }
    case "holders":
      return { holders: await orNone(readHolders(api, workload, inspection.sources)) };
    case "lastRollAt":
      return { lastRollAt: await orNone(readLastRoll(api, workload)) };
    case "relabels": {
      const labels = snapshot.dependencies.map((dependency) => dependency.label);
      return { relabels: await orNone(readRelabels(api, workload, labels)) };
    }
    case "namespace": {
      const metadata = await round.namespace(workload.namespace);
      return { namespace: metadata ? readSchedule(metadata) : null };
    }
    case "queues":
      return { queues: await readQueues(round, workload, snapshot, inspection.sources) };
    case "upstreams":
      return { upstreams: await readUpstreams(context, round, workload, snapshot, inspection.sources) };
    case "fullPool":
      return { fullPool: options.dryRun ? null : await round.slots.fullPool(workload, inspection.pools) };
    case "admissionAltersTemplate":
      return { admissionAltersTemplate: await workloads.wouldAlterTemplate(workload, inspection) };
  }
}
