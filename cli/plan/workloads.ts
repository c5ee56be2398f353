import pMap from "p-map";
import * as z from "zod";
import { situationIn } from "../../shared/decision/decide.ts";
import { describeOutcome } from "../../shared/decision/reasons.ts";
import { baselineFor } from "../../shared/decision/situation.ts";
import { strategyFor } from "../../shared/decision/strategies/index.ts";
import { metadataSchema, type StringMap, stringMap } from "../../shared/kube/metadata.ts";
import { describeOptIn } from "../../shared/policy/policy.ts";
import { stepWithEvidence, withEvidence } from "../../shared/reconcile/evidence.ts";
import { observe } from "../../shared/reconcile/observe.ts";
import { Reads } from "../../shared/reconcile/reads.ts";
import type { Subject } from "../../shared/reconcile/subject.ts";
import { type Dependency, missingParts } from "../../shared/sources/dependency.ts";
import { digestOf } from "../../shared/sources/digest.ts";
import { describeKeys, type KeyChanges, keyChanges } from "../../shared/sources/key-changes.ts";
import { readSource, type Source, sourceEntries, sourceSettings } from "../../shared/sources/read.ts";
import { SOURCE_RESOURCES, sourceId } from "../../shared/sources/source.ts";
import { encodeState } from "../../shared/state/encode.ts";
import { UNTRACKED } from "../../shared/state/state.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import { applied, type SourceManifest } from "./applied.ts";
import { asOptedIn, CONCURRENCY, type Lookup } from "./lookup.ts";

export interface Manifests {
  sources: SourceManifest[];
  /** By `namespace/kind/name`, what the workloads among the manifests will consume. */
  workloads: Map<string, Dependency[]>;
}

export interface SourcePlan extends KeyChanges {
  namespace: string;
  source: string;
  change: "created" | "changed" | "unchanged" | "refused";
}

export interface WorkloadPlan {
  namespace: string;
  workload: string;
  /** `stale` means that its pods would keep the old values. */
  outcome: "restart" | "reload" | "wait" | "break" | "held" | "absorbed" | "stale";
  /** What it would wait for. */
  reason?: string;
  pods: number;
  detail: string;
}

export interface Plan {
  sources: SourcePlan[];
  workloads: WorkloadPlan[];
  summary: { restart: number; pods: number; break: number };
}

const liveSchema = z.object({
  metadata: metadataSchema,
  data: stringMap,
  binaryData: stringMap,
  immutable: z.boolean().optional(),
});

async function planSource(
  { context }: Lookup,
  manifest: SourceManifest,
): Promise<[SourcePlan, Source | undefined]> {
  const { kind, name, namespace } = manifest;
  const live = await context.api.get({ resource: SOURCE_RESOURCES[kind], namespace, name }, liveSchema);
  const result = applied(manifest, live);
  const { bytes } = await context.keys.cached();
  const digests = (content: Parameters<typeof sourceEntries>[1] | undefined): StringMap =>
    Object.fromEntries(
      (content ? sourceEntries(kind, content) : []).map((entry) => [
        entry.key,
        digestOf(bytes, manifest, [entry]),
      ]),
    );
  const changes = keyChanges(digests(live), digests(result));
  const differs = describeKeys(changes) !== "";
  const change = !live ? "created" : !differs ? "unchanged" : live.immutable ? "refused" : "changed";
  const source = {
    version: "planned",
    entries: sourceEntries(kind, result),
    labels: live?.metadata.labels ?? {},
    annotations: sourceSettings(result.annotations),
    createdAt: 0,
    writers: [],
  };
  return [
    { namespace, source: sourceId(manifest), change, ...changes },
    change === "refused" ? undefined : source,
  ];
}

async function planWorkload(
  lookup: Lookup,
  planned: Reads,
  subject: Subject,
  next: Dependency[],
): Promise<WorkloadPlan | undefined> {
  const { workload, policy, optIn } = subject;
  const { namespace, progress } = workload;
  const plan = (outcome: WorkloadPlan["outcome"], detail: string): WorkloadPlan => ({
    namespace,
    workload: workloadId(workload),
    outcome,
    pods: progress.existing,
    detail,
  });
  const missingIn = async (reads: Reads, dependencies: Dependency[]): Promise<string[]> =>
    (
      await Promise.all(
        dependencies
          .filter(({ references }) => references.some(({ required }) => required))
          .map(async (each) => missingParts(each, (await reads.source(namespace, each)).source?.entries)),
      )
    ).flat();

  const missingNow = await missingIn(lookup.reads, policy.dependencies);
  const lost = (await missingIn(planned, next)).filter((part) => !missingNow.includes(part));
  if (lost.length > 0)
    return plan("break", `${lost.join(", ")} would be missing, so new pods could not start`);

  const circumstances = { subject: asOptedIn(subject) };
  const before = (await observe(lookup.context, lookup.reads, workload, circumstances)).snapshot.dependencies;
  const { snapshot, situation, contents, pinned } = await observe(
    lookup.context,
    planned,
    workload,
    circumstances,
  );
  const changes = snapshot.dependencies.flatMap(({ source, keys, ignored }, index) => {
    const text = describeKeys(keyChanges(before[index]?.keys ?? {}, keys));
    return text && !ignored ? [`${source} (${text})`] : [];
  });
  if (changes.length === 0) return undefined;
  const detail = changes.join(", ");
  if (
    next !== policy.dependencies &&
    snapshot.dependencies.some((each) => each.missing.some((part) => !missingNow.includes(part)))
  ) {
    return plan("restart", `${detail}; by its own new manifest`);
  }
  if (!optIn.enabled) return plan("stale", `${detail}; ${describeOptIn(optIn)}`);

  // The baselines are the sources as they are now, so that the plan shows what these manifests alone would do.
  const complete = before.filter((each) => each.missing.length === 0);
  const baselines = new Map(complete.map((each) => [each.label, baselineFor(each)]));
  const { health, slot, recentRolls, strikes } = situation.state;
  const { labels } = encodeState(
    { ...UNTRACKED, baselines, health, slot, recentRolls, strikes },
    { labels: {}, foreign: {} },
  );
  const supposed = {
    ...snapshot,
    settle: 0,
    record: undefined,
    workload: { ...snapshot.workload, labels, foreign: {} },
  };
  const observation = { snapshot: supposed, situation: situationIn(supposed), contents, pinned };
  const step = await stepWithEvidence(lookup.context, planned, workload, observation);
  if (step.action === "wait" && step.reason !== "Halted" && step.reason !== "Queued")
    return { ...plan("wait", `${detail}; ${describeOutcome(step)}`), reason: step.reason };
  // A new value ends a halt, so all that a queue does to this change is to pace it.
  if (step.action === "roll" || step.action === "wait") {
    const { strategy, why } = await withEvidence(lookup.context, planned, workload, observation, (all) =>
      strategyFor(
        all,
        all.tracked.filter(({ source }) => step.sources.includes(source)),
      ),
    );
    if (progress.blocker && !strategy.actsOnPods)
      return plan("stale", `${detail}; it is ${progress.blocker}`);
    const paced = snapshot.dependencies.flatMap(({ source, maxInFlight, sharedCap }) =>
      (maxInFlight || sharedCap) && step.sources.includes(source)
        ? `the consumers of ${source} go ${maxInFlight || sharedCap} at a time`
        : [],
    );
    return plan(
      strategy.words.would,
      [detail, ...(why ? [`no reload, since ${why}`] : []), ...paced].join("; "),
    );
  }
  return plan(step.action === "hold" ? "held" : "absorbed", describeOutcome(step));
}

/** What applying the manifests would restart and break. It only reads. */
export async function plan(lookup: Lookup, manifests: Manifests): Promise<Plan> {
  const results = await pMap(manifests.sources, (manifest) => planSource(lookup, manifest), {
    concurrency: CONCURRENCY,
  });
  const future = new Map(
    results.map(([{ namespace, source }, content]) => [`${namespace}/${source}`, content]),
  );
  const planned = new Reads(
    lookup.context,
    undefined,
    async (api, namespace, ref) =>
      future.get(`${ref.from ?? namespace}/${sourceId({ ...ref, from: undefined })}`) ??
      readSource(api, namespace, ref),
  );

  const workloads: WorkloadPlan[] = [];
  for (const namespace of new Set(manifests.sources.map((manifest) => manifest.namespace))) {
    const consider = async (subject: Subject): Promise<WorkloadPlan[]> => {
      const present = subject.policy.dependencies;
      const next = manifests.workloads.get(`${namespace}/${workloadId(subject.workload)}`) ?? present;
      const touched = [...present, ...next].some((dependency) =>
        future.has(`${namespace}/${sourceId(dependency)}`),
      );
      const result = touched ? await planWorkload(lookup, planned, subject, next) : undefined;
      return result ? [result] : [];
    };
    workloads.push(
      ...(await pMap(await lookup.list(namespace), consider, { concurrency: CONCURRENCY })).flat(),
    );
  }
  const restarts = workloads.filter(({ outcome }) => outcome === "restart");
  const summary = {
    restart: restarts.length,
    pods: restarts.reduce((sum, { pods }) => sum + pods, 0),
    break: workloads.filter(({ outcome }) => outcome === "break").length,
  };
  return { sources: results.map(([source]) => source), workloads, summary };
}
