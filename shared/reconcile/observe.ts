import type { DependencyState, Snapshot, WorkloadState } from "../decision/snapshot.ts";
import { parseBoolean } from "../dependencies/annotations.ts";
import {
  consumedEntries,
  type Dependency,
  isConsumed,
  missingParts,
  selectionOf,
} from "../dependencies/dependency.ts";
import { inheritedOptIn, policyOf } from "../dependencies/policy.ts";
import { basisOf, digestOf } from "../digest/digest.ts";
import type { DigestKey } from "../digest/key.ts";
import { indexLabel } from "../labels/baseline.ts";
import { foreignLabels, stateLabels } from "../labels/ownership.ts";
import { CONFIG_HASH, IGNORE, ROLLED_AT } from "../names.ts";
import { lastWrite } from "../sources/read.ts";
import { type SourceRef, sourceId } from "../sources/source.ts";
import type { Workload } from "../workloads/workload.ts";
import type { Context } from "./context.ts";
import type { Round, SourceReading } from "./round.ts";

export interface Observation {
  snapshot: Snapshot;
  /** The sources that the snapshot has digests of. */
  sources: SourceRef[];
  mistakes: string[];
}

/** Reads a workload's sources and reduces them to a snapshot. No source value gets past this function. */
export async function observe(
  context: Context,
  round: Round,
  workload: Workload,
  deferred: boolean,
): Promise<Observation> {
  const { api, options } = context;
  const policy = policyOf(workload);
  const optIn =
    policy.optIn ?? inheritedOptIn(workload, await round.namespaceOptIn(workload.namespace), options.all);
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
  const mistyped = consumed
    .filter(({ source }) => source?.ignore !== undefined && parseBoolean(source.ignore) === undefined)
    .map(({ dependency }) => `${IGNORE} on ${sourceId(dependency)} has no effect. Write "true" or "false".`);
  return {
    snapshot: {
      now: api.now(),
      settle: options.settle,
      deferred,
      keyCreatedAt: key?.createdAt ?? 0,
      optIn,
      workload: workloadState(workload),
      dependencies: key
        ? consumed.map((reading) => dependencyState(key, workload, reading.dependency, reading))
        : [],
      missingUntracked: readings
        .filter(({ dependency }) => !isConsumed(dependency))
        .flatMap(({ dependency, source }) => missingParts(dependency, source?.entries)),
      evidence: {},
    },
    sources,
    mistakes: [...policy.mistakes, ...mistyped],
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
  return {
    source: sourceId(dependency),
    label: indexLabel(dependency),
    basis: basisOf(key.bytes, metadata.uid, selectionOf(dependency)),
    digest: digestOf(key.bytes, { kind: dependency.kind, name: dependency.name, namespace }, entries),
    keyCount: entries.length,
    ignored: parseBoolean(source?.ignore) === true,
    missing: missingParts(dependency, source?.entries),
    writtenAt: source && keys.length > 0 ? lastWrite(source, keys) : null,
    seenAt,
    earlierSeenAt,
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
