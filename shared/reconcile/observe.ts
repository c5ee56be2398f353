import type { DependencyState, Pacing, Snapshot, WorkloadState } from "../decision/snapshot.ts";
import { parseBoolean } from "../dependencies/annotations.ts";
import {
  consumedEntries,
  type Dependency,
  isConsumed,
  missingParts,
  selectionOf,
} from "../dependencies/dependency.ts";
import { inheritedOptIn, type OptIn, type Policy, policyOf } from "../dependencies/policy.ts";
import { basisOf, digestOf } from "../digest/digest.ts";
import type { DigestKey } from "../digest/key.ts";
import type { StringMap } from "../kube/metadata.ts";
import { indexLabel } from "../labels/baseline.ts";
import { foreignLabels, stateLabels } from "../labels/ownership.ts";
import { parseWaiting } from "../labels/pacing.ts";
import { CONFIG_HASH, IGNORE, MAX_IN_FLIGHT, ROLLED_AT, WAITING } from "../names.ts";
import { inFlightLimit } from "../pacing/settings.ts";
import { lastWrite } from "../sources/read.ts";
import { type SourceRef, sourceId } from "../sources/source.ts";
import { MINUTE } from "../time.ts";
import type { Workload } from "../workloads/workload.ts";
import type { Context } from "./context.ts";
import type { Round, SourceReading } from "./round.ts";

/** As for a Deployment. */
const DEFAULT_PROGRESS_DEADLINE = 10 * MINUTE;

export interface Observation {
  snapshot: Snapshot;
  /** The sources that the snapshot has digests of. */
  sources: SourceRef[];
  mistakes: string[];
}

export interface Circumstances extends Partial<Pick<Snapshot, "deferred" | "forced">> {
  /** Observe the workload as if this were its opt-in. */
  optIn?: OptIn;
}

/** The rule that opts a workload in or out. */
export async function optInOf(
  { options }: Context,
  round: Round,
  workload: Workload,
  policy: Policy,
): Promise<OptIn> {
  const all = options.all || (options.inferAll === true && isLabelled(workload));
  return policy.optIn ?? inheritedOptIn(workload, await round.namespaceOptIn(workload.namespace), all);
}

/** Whether some reroll tracks the workload. */
export function isLabelled({ metadata }: Workload): boolean {
  const foreign = foreignLabels(metadata);
  return Object.keys(stateLabels(metadata.labels)).some((key) => !(key in foreign));
}

/** Reads a workload's sources and reduces them to a snapshot. No source value gets past this function. */
export async function observe(
  context: Context,
  round: Round,
  workload: Workload,
  { deferred = false, forced = false, optIn: assumed }: Circumstances = {},
): Promise<Observation> {
  const { api, options } = context;
  const policy = policyOf(workload);
  const optIn = assumed ?? (await optInOf(context, round, workload, policy));
  const relevant = policy.dependencies.filter((d) => isConsumed(d) || d.references.some((r) => r.required));
  const readings = await Promise.all(
    (optIn.enabled ? relevant : []).map(async (dependency) => ({
      dependency,
      ...(await round.source(workload.namespace, dependency)),
    })),
  );
  const consumed = readings.filter(({ dependency }) => isConsumed(dependency));
  const sources = consumed.map(({ dependency }) => dependency);
  const key = consumed.length > 0 ? await keyFor(context, round, workload, sources) : undefined;
  const mistyped = consumed.flatMap(({ dependency, source }) =>
    sourceMistakes(sourceId(dependency), source?.settings ?? {}),
  );
  return {
    snapshot: {
      now: api.now(),
      settle: options.settle,
      deferred,
      forced,
      keyCreatedAt: key?.createdAt ?? 0,
      optIn,
      workload: workloadState(workload),
      dependencies: key
        ? consumed.map((reading) => dependencyState(key, workload, reading.dependency, reading))
        : [],
      missingUntracked: readings
        .filter(({ dependency }) => !isConsumed(dependency))
        .flatMap(({ dependency, source }) => missingParts(dependency, source?.entries)),
      pacing: optIn.enabled ? pacingOf(context, workload, policy) : undefined,
      evidence: {},
    },
    sources,
    mistakes: [...policy.mistakes, ...mistyped],
  };
}

/** A source's annotation is never quoted: somebody may have put a value there. */
function sourceMistakes(source: string, settings: StringMap): string[] {
  const { [IGNORE]: ignore, [MAX_IN_FLIGHT]: limit } = settings;
  const mistakes: string[] = [];
  if (ignore !== undefined && parseBoolean(ignore) === undefined)
    mistakes.push(`${IGNORE} on ${source} has no effect. Write "true" or "false".`);
  if (limit && !inFlightLimit(limit, 1))
    mistakes.push(
      `${MAX_IN_FLIGHT} on ${source} counts as "1". Write a number above 0, or a share such as "25%".`,
    );
  return mistakes;
}

function pacingOf({ options }: Context, { metadata, progress }: Workload, { pacing }: Policy): Pacing {
  // A command cannot know the installation's caps. Where the label says that one is reached, that stands.
  const capped = options.inferAll && parseWaiting(metadata.labels[WAITING])?.reason === "Capped";
  return {
    ...pacing,
    progressDeadline: pacing.progressDeadline ?? progress.deadline ?? DEFAULT_PROGRESS_DEADLINE,
    circuitBreaker: pacing.circuitBreaker ?? options.circuitBreaker ?? true,
    strategy: pacing.strategy ?? "rollout",
    maxInFlight: capped ? 0 : options.maxInFlight || null,
    maxInFlightPerNamespace: options.maxInFlightPerNamespace || null,
    desired: progress.desired,
    available: progress.available,
  };
}

/** The cached key serves only where every label was made under it, so the cache decides nothing. */
async function keyFor(
  context: Context,
  round: Round,
  { metadata }: Workload,
  dependencies: Dependency[],
): Promise<DigestKey> {
  const cached = await context.keys.cached();
  const fits = dependencies.every((dependency) =>
    metadata.labels[indexLabel(dependency)]?.startsWith(
      `${basisOf(cached.bytes, metadata.uid, selectionOf(dependency))}.`,
    ),
  );
  return fits ? cached : round.freshKey();
}

function dependencyState(
  key: DigestKey,
  { namespace, metadata }: Workload,
  dependency: Dependency,
  { source, seenAt, earlierSeenAt }: SourceReading,
): DependencyState {
  const entries = consumedEntries(dependency, source?.entries ?? []);
  const keys = entries.map((entry) => entry.key);
  const limit = source?.settings[MAX_IN_FLIGHT];
  const identity = { kind: dependency.kind, name: dependency.name, namespace };
  return {
    source: sourceId(dependency),
    label: indexLabel(dependency),
    basis: basisOf(key.bytes, metadata.uid, selectionOf(dependency)),
    digest: digestOf(key.bytes, identity, entries),
    keys: Object.fromEntries(
      entries.map((entry) => [entry.key, digestOf(key.bytes, identity, [entry]).slice(0, 16)]),
    ),
    ignored: parseBoolean(source?.settings[IGNORE]) === true,
    missing: missingParts(dependency, source?.entries),
    writtenAt: source && keys.length > 0 ? lastWrite(source, keys) : null,
    seenAt,
    earlierSeenAt,
    ...(limit && { maxInFlight: inFlightLimit(limit, 1) ? limit.trim() : "1" }),
  };
}

function workloadState({ metadata, template, progress }: Workload): WorkloadState {
  const { annotations } = template.metadata;
  const at = Date.parse(annotations[ROLLED_AT] ?? "");
  const olderPods = progress.observedGeneration < metadata.generation || progress.updated < progress.existing;
  return {
    deleting: metadata.deletionTimestamp !== undefined,
    labels: stateLabels(metadata.labels),
    foreign: foreignLabels(metadata),
    template: template.fingerprint,
    lastRoll: Number.isNaN(at) ? null : { at, configHash: annotations[CONFIG_HASH] ?? "" },
    olderPods,
    rolloutUnderWay: olderPods || progress.available < progress.desired,
    blocker: progress.blocker,
  };
}
