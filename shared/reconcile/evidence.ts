import type { AllEvidence } from "../decision/facts.ts";
import { readSchedule } from "../decision/pacing.ts";
import { NeedsEvidence, type Question } from "../decision/questions.ts";
import type { Situation } from "../decision/situation.ts";
import { step } from "../decision/step.ts";
import type { Step } from "../decision/step-result.ts";
import { strategyOf } from "../decision/strategies/index.ts";
import { hasStatus } from "../kube/api-error.ts";
import { readHolders, readPods } from "../workloads/pods.ts";
import type { Workload } from "../workloads/workload.ts";
import { wouldAlterTemplate } from "./apply.ts";
import type { Context } from "./context.ts";
import { readQueues, readUpstreams } from "./neighbours.ts";
import type { Observation } from "./observe.ts";
import type { Reads } from "./reads.ts";

/** Takes a step, adding to the snapshot whatever evidence that asks for. It stores nothing in the cluster. */
export async function stepWithEvidence(
  context: Context,
  reads: Reads,
  workload: Workload,
  { snapshot, situation }: Pick<Observation, "snapshot" | "situation">,
): Promise<Step> {
  for (;;) {
    const answer = step(situation.state, situation);
    if (!(answer instanceof NeedsEvidence)) return answer;
    const { question } = answer;
    const found = { [question.evidence]: await gather(context, reads, workload, situation, question) };
    for (const { evidence } of [snapshot, situation]) Object.assign(evidence, found);
  }
}

async function gather(
  context: Context,
  reads: Reads,
  workload: Workload,
  situation: Situation,
  question: Question,
): Promise<AllEvidence[keyof AllEvidence]> {
  const { api, log, options } = context;
  // A missing permission must not stop a roll. Any other failure is retried, and never read as "none".
  const orNone = <T>(read: Promise<T>): Promise<T | null> =>
    read.catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      log.warn("Deciding with less evidence", { namespace: workload.namespace, error: error.message });
      return null;
    });
  switch (question.evidence) {
    case "pods": {
      const pods = (await orNone(readPods(api, workload)))?.map(
        ({ name, uid, ready, mounts: _, ...times }) =>
          strategyOf(situation).removesPods ? { ...times, evictable: { name, uid, ready } } : times,
      );
      return pods ?? null;
    }
    case "holders":
      return orNone(readHolders(api, workload, question.sources));
    case "lastRollAt":
      return (
        (await reads.record(workload))?.status?.rolls.find(({ reason }) => reason !== "Absorbed")?.at ?? null
      );
    case "relabels":
      return (
        (await reads.record(workload))?.status?.relabels ??
        context.relabels.get(workload.metadata.uid) ??
        null
      );
    case "releases": {
      if (options.resourcesToIgnore?.includes("Secret")) return null;
      const pending = question.releases.map(async (release) => {
        const startedAt = await reads.pendingRelease(release);
        return startedAt ? [{ release, startedAt }] : [];
      });
      return (await orNone(Promise.all(pending)))?.flat() ?? null;
    }
    case "namespace": {
      const metadata = await reads.namespace(workload.namespace);
      return metadata ? readSchedule(metadata) : null;
    }
    case "queues":
      return readQueues(reads, workload, situation, question.sources);
    case "upstreams":
      return readUpstreams(context, reads, workload, situation, question.sources);
    case "fullPool":
      return options.dryRun ? null : reads.slots.fullPool(workload, question.pools);
    case "admissionAltersTemplate":
      // Asking needs the permission to patch, which a dry run should do without.
      return !options.dryRun && wouldAlterTemplate(api, workload, question.labels);
  }
}
