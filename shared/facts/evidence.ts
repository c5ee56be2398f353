import { type Decision, decide } from "../decision/decide.ts";
import { type Facts, factsOf, timelineOf } from "../decision/facts.ts";
import type { GateSettings } from "../decision/gates/index.ts";
import type { AllEvidence, PodEvidence, PodHealth } from "../decision/inputs.ts";
import { type Inspection, orQuestion, type Question } from "../decision/questions.ts";
import { hasStatus } from "../kube/api-error.ts";
import { parseSelector } from "../policy/annotations.ts";
import type { Source } from "../sources/read.ts";
import { type SourceRef, sourceId } from "../sources/source.ts";
import { readRunningJobs } from "../workloads/jobs.ts";
import { CRON_JOB } from "../workloads/kinds.ts";
import type { Pod } from "../workloads/pods.ts";
import { readCheckFacts } from "./check-facts.ts";
import type { Cluster } from "./cluster.ts";
import { readCopySigns } from "./copy-signs.ts";
import { readFormerDependencies } from "./former.ts";
import { readHolders } from "./holders.ts";
import { readUndoTarget } from "./last-good.ts";
import { readUpstreams } from "./neighbours.ts";
import type { Observation } from "./observe.ts";
import { readRollbackTarget } from "./pin-facts.ts";
import { placed } from "./placement.ts";
import { podEvidence } from "./pod-facts.ts";
import { readAround, readQueues } from "./queue-facts.ts";
import type { Reads } from "./reads.ts";
import { reloadObstacle } from "./reload-check.ts";

/** Decides, adding to the snapshot whatever evidence that asks for. It stores nothing in the cluster. */
export function decideWithEvidence(
  cluster: Cluster,
  reads: Reads,
  observation: Observation,
): Promise<Decision> {
  return answering(cluster, reads, observation, () => decide(observation.snapshot));
}

/** The same for any part of the decision. */
export function withEvidence<T extends object>(
  cluster: Cluster,
  reads: Reads,
  observation: Observation,
  part: (facts: Facts<GateSettings>) => T,
): Promise<T> {
  return answering(cluster, reads, observation, () => orQuestion(() => part(factsOf(observation.snapshot))));
}

function isInspection(answer: object): answer is Inspection {
  return "action" in answer && answer.action === "inspect";
}

async function answering<T extends object>(
  cluster: Cluster,
  reads: Reads,
  observation: Observation,
  attempt: () => T | Inspection,
): Promise<T> {
  for (;;) {
    const answer = attempt();
    if (!isInspection(answer)) return answer;
    const found = await gather(cluster, reads, observation, answer);
    Object.assign(observation.snapshot.evidence, { [answer.evidence]: found });
  }
}

async function gather(
  cluster: Cluster,
  reads: Reads,
  observation: Observation,
  question: Question,
): Promise<AllEvidence[keyof AllEvidence]> {
  const { api, log, options } = cluster;
  const { snapshot, subject, pods: allPods } = observation;
  const { workload } = subject;
  // A missing permission must not stop a roll. Any other failure is retried, and never read as "none".
  const orNone = <T>(read: Promise<T>): Promise<T | null> =>
    read.catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      log.warn("Deciding with less evidence", { namespace: workload.namespace, error: error.message });
      return null;
    });
  switch (question.evidence) {
    case "pods": {
      const pods = await orNone(allPods());
      return pods && evidenceOf(reads, observation, pods);
    }
    case "formerDependencies":
      return (await orNone(readFormerDependencies(cluster, reads, subject, await allPods()))) ?? [];
    case "health":
      // How a Job ends says nothing of the roll that started it.
      return workload.kind === CRON_JOB ? [] : ((await orNone(allPods()))?.map(healthOf) ?? null);
    case "rollbackTarget": {
      const sources = subject.pinned.filter((each) => question.sources.includes(sourceId(each)));
      return orNone(readRollbackTarget(api, await reads.freshKey(), workload, question.template, sources));
    }
    case "undoTarget":
      return (await orNone(readUndoTarget(api, reads, subject, question.sources))) ?? { sources: [] };
    case "reloadAccess":
      // A command or a dry run goes by what the installation has found.
      if (options.inferAll || options.dryRun) return subject.memory?.status.reload?.problem ?? null;
      return (await reloadObstacle(cluster, reads, observation, question.reload)).problem ?? null;
    case "holders":
      return orNone(readHolders(cluster, reads, observation, question));
    case "copySigns":
      return readCopySigns(cluster, reads, observation, question.sources);
    case "releases": {
      if (options.resourcesToIgnore?.includes("Secret")) return null;
      const pending = question.releases.map(async (release) => {
        const revision = await reads.releases.pending(release);
        return revision ? [{ release, startedAt: revision.startedAt }] : [];
      });
      return (await orNone(Promise.all(pending)))?.flat() ?? null;
    }
    case "releasesWriting": {
      const writing = question.releases.map(async (release) => {
        const sources = snapshot.dependencies
          .filter((each) => !each.ignored && each.release === release)
          .flatMap(({ source }) => parseSelector(source) ?? []);
        const read = async (source: SourceRef): Promise<Source | undefined> =>
          (await reads.source(workload.namespace, source)).source;
        return (await reads.releases.isWriting(release, workload, sources, read)) ? [release] : [];
      });
      return (await orNone(Promise.all(writing)))?.flat() ?? [];
    }
    case "checks":
      return readCheckFacts(cluster, observation, question);
    case "jobs":
      return orNone(readRunningJobs(api, workload));
    case "namespace":
      return readAround(cluster, reads, subject);
    case "queues":
      return readQueues(cluster, reads, observation, question.sources);
    case "upstreams":
      return readUpstreams(cluster, reads, observation, question.sources);
  }
}

async function evidenceOf(
  reads: Reads,
  { snapshot, subject, read }: Observation,
  pods: Pod[],
): Promise<PodEvidence[]> {
  const { namespace, selector, kind } = subject.workload;
  const facts = factsOf(snapshot);
  const timelines = facts.tracked.map((each) => [each, timelineOf(facts, each)] as const);
  const listed = await Promise.all(pods.map((pod) => podEvidence(reads, namespace, pod, read)));
  const labelSelector = kind.ownsPods ? undefined : selector;
  return placed({ history: reads.history, namespace, labelSelector, now: facts.now }, listed, timelines);
}

function healthOf({
  name,
  uid,
  current,
  createdAt,
  goneBy,
  ready,
  readinessAt,
  starts,
  exits,
  restarts,
  starting,
  obstacle,
  scheduled,
  reloaded,
}: Pod): PodHealth {
  const running = starts.length > 0 ? "unready" : "unstarted";
  const state = goneBy ? "terminating" : ready ? "ready" : running;
  return {
    name,
    uid,
    current,
    createdAt,
    state,
    since: goneBy ?? Math.max(createdAt, readinessAt, ...starts),
    exits,
    ...(restarts > 0 && { restarts }),
    ...(starting && { starting }),
    obstacle,
    ...(!scheduled && { unscheduled: true }),
    reloaded,
  };
}
