import type { DependencyState, WorkloadState } from "../decision/facts.ts";
import type { Pacing, Snapshot } from "../decision/snapshot.ts";
import { strategyOf } from "../decision/strategies/index.ts";
import type { StringMap } from "../kube/metadata.ts";
import { CONFIG_HASH, ROLLED_AT, ROLLOUT } from "../names.ts";
import type { Policy } from "../policy/policy.ts";
import { type SourcePolicy, sourcePolicy } from "../policy/source-policy.ts";
import {
  consumedEntries,
  type Dependency,
  isConsumed,
  missingParts,
  selectionOf,
} from "../sources/dependency.ts";
import { basisOf, digestOf } from "../sources/digest.ts";
import type { DigestKey } from "../sources/key.ts";
import { lastWrite } from "../sources/read.ts";
import { PROVIDER_CLASS, type SourceRef, sourceId } from "../sources/source.ts";
import { decodeBaseline, stateOf } from "../state/decode.ts";
import { indexLabel, patternLabel } from "../state/index-labels.ts";
import { storedLabels } from "../state/ownership.ts";
import type { Workload } from "../workloads/workload.ts";
import type { Context } from "./context.ts";
import { type Reading, readDependency } from "./readings.ts";
import type { Reads } from "./reads.ts";
import { readSubject, type Subject } from "./subject.ts";

export interface Observation {
  snapshot: Snapshot;
  /** The stored sources that the snapshot has digests of. */
  sources: SourceRef[];
  mistakes: string[];
}

export interface Circumstances extends Partial<Pick<Snapshot, "deferred" | "forced">> {
  /** What the workload asks for, if that is known already or is to be assumed. */
  subject?: Subject;
}

/** Reads a workload's sources and reduces them to a snapshot. No source value gets past this function. */
export async function observe(
  context: Context,
  reads: Reads,
  workload: Workload,
  { deferred = false, forced = false, subject }: Circumstances = {},
): Promise<Observation> {
  const { api, options } = context;
  const { policy, pacing, optIn } = subject ?? (await readSubject(context, reads, workload));
  const relevant = policy.dependencies.filter(
    (d) => isConsumed(d) || d.references.some((r) => r.required || r.unmounted),
  );
  const readings = await Promise.all(
    (optIn.enabled ? relevant : []).map((dependency) => readDependency(context, reads, workload, dependency)),
  );
  const consumed = readings
    .filter(({ dependency }) => isConsumed(dependency))
    .map((reading) => ({ ...reading, ...sourcePolicy(reading.dependency, reading.source, options) }));
  const key =
    consumed.length > 0
      ? await keyFor(
          context,
          reads,
          workload,
          consumed.map(({ dependency }) => dependency),
        )
      : undefined;
  const links = linksOf(workload, policy);
  // A command cannot know the installation's caps. Where the state says that one is reached, that stands.
  const capped = options.inferAll && stateOf(workload.metadata).change.gate?.reason === "Capped";
  return {
    snapshot: {
      now: api.now(),
      settle: options.settle,
      deferred,
      forced,
      keyCreatedAt: key?.createdAt ?? 0,
      optIn,
      workload: workloadState(workload, pacing),
      dependencies: key ? consumed.map((reading) => dependencyState(key, workload, reading)) : [],
      missingUntracked: readings
        .filter(({ dependency }) => !isConsumed(dependency))
        .flatMap(({ dependency, source }) => missingParts(dependency, source?.entries)),
      pacing: optIn.enabled ? { ...pacing, ...(capped && { maxInFlight: 0 }) } : undefined,
      ...(Object.keys(links).length > 0 && { signposts: links }),
      evidence: {},
    },
    sources: consumed
      .filter(({ dependency, refusal }) => !refusal && dependency.kind !== PROVIDER_CLASS)
      .map(({ dependency }) => dependency),
    mistakes: [...policy.mistakes, ...consumed.flatMap(({ refusal, mistakes }) => refusal ?? mistakes)],
  };
}

function linksOf({ via }: Workload, { patterns }: Policy): StringMap {
  const byPattern = patterns.map(({ kind }) => [patternLabel(kind), "true"]);
  return { ...Object.fromEntries(byPattern), ...(via && { [ROLLOUT]: via.name }) };
}

/** The cached key serves only where every label was made under it, so the cache decides nothing. */
async function keyFor(
  context: Context,
  reads: Reads,
  { metadata }: Workload,
  dependencies: Dependency[],
): Promise<DigestKey> {
  const cached = await context.keys.cached();
  const fits = dependencies.every((dependency) =>
    metadata.labels[indexLabel(dependency)]?.startsWith(
      `${basisOf(cached.bytes, metadata.uid, selectionOf(dependency))}.`,
    ),
  );
  return fits ? cached : reads.freshKey();
}

function dependencyState(
  key: DigestKey,
  { namespace, metadata }: Workload,
  reading: Reading & SourcePolicy,
): DependencyState {
  const { dependency, source, seenAt, earlierSeenAt, maxInFlight, delivered } = reading;
  const entries = consumedEntries(dependency, source?.entries ?? []);
  const keys = entries.map((entry) => entry.key);
  const identity = { kind: dependency.kind, name: dependency.name, namespace: dependency.from ?? namespace };
  const label = indexLabel(dependency);
  const basis = basisOf(key.bytes, metadata.uid, selectionOf(dependency));
  // Content that cannot be told counts as unchanged.
  const baseline = reading.unknown ? decodeBaseline(metadata.labels[label]) : undefined;
  const assumed = baseline?.basis === basis ? baseline.digest : undefined;
  const writtenAt = source && keys.length > 0 ? lastWrite(source, keys) : null;
  // That a source has come to match a pattern is no change. Only a later write is.
  const merelyMatched =
    writtenAt === source?.createdAt &&
    dependency.references.every(({ matched }) => matched) &&
    !(label in metadata.labels);
  return {
    source: sourceId(dependency),
    label,
    basis,
    digest: assumed ?? digestOf(key.bytes, identity, entries),
    keys: Object.fromEntries(
      entries.map((entry) => [entry.key, digestOf(key.bytes, identity, [entry]).slice(0, 16)]),
    ),
    ignored: Boolean(reading.ignored || reading.refusal || (reading.unknown && !assumed)),
    missing: missingParts(dependency, source?.entries),
    writtenAt: merelyMatched ? null : writtenAt,
    seenAt,
    earlierSeenAt,
    ...(maxInFlight && { maxInFlight }),
    ...(delivered && { delivered }),
    ...(source?.immutable && !dependency.from && { immutableSince: source.createdAt }),
  };
}

function workloadState({ metadata, template, progress }: Workload, pacing: Pacing): WorkloadState {
  const { annotations } = template.metadata;
  const at = Date.parse(annotations[ROLLED_AT] ?? "");
  const olderPods =
    progress.observedGeneration < metadata.generation ||
    progress.updated < progress.existing ||
    progress.unfinished === true;
  return {
    deleting: metadata.deletionTimestamp !== undefined,
    ...storedLabels(metadata),
    template: template.fingerprint,
    lastRoll: Number.isNaN(at) ? null : { at, configHash: annotations[CONFIG_HASH] ?? "" },
    olderPods,
    rolloutUnderWay: olderPods || progress.available < progress.desired,
    blocker: strategyOf({ pacing }).ignoresPause ? null : progress.blocker,
    ...(progress.stopsFirst && { stopsFirst: true }),
    ...(progress.restartAt && { restartAt: progress.restartAt }),
  };
}
