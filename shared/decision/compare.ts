import { fingerprint } from "../fingerprint.ts";
import type { StringMap } from "../kube/metadata.ts";
import { type Baseline, formatBaseline, formatPlaceholder, parseBaseline } from "../state/index-labels.ts";
import { isCause, type Pending, parsePending, parseRolling, type Rolling } from "../state/causes.ts";
import {
  type Flight,
  type History,
  parseFlight,
  parseHistory,
  parseWaiting,
  type Waiting,
} from "../labels/pacing.ts";
import { HISTORY, IN_FLIGHT, PENDING, ROLLING, WAITING } from "../names.ts";
import type { DependencyState, Snapshot } from "./snapshot.ts";

/** A snapshot, with its dependencies set against their baselines. Ignored sources are in no list. */
export interface Comparison extends Snapshot {
  tracked: DependencyState[];
  /** Same basis, other digest. */
  changed: DependencyState[];
  /** No baseline to compare with. */
  unseen: DependencyState[];
  pending: Pending | undefined;
  rolling: Rolling | undefined;
  waiting: Waiting | undefined;
  flight: Flight | undefined;
  history: History | undefined;
}

/** A label's value, unless somebody else wrote it, as happens when live YAML is exported to Git. */
export function ownLabel({ workload }: Snapshot, key: string): string | undefined {
  return key in workload.foreign ? undefined : workload.labels[key];
}

export function baselineOf(snapshot: Snapshot, dependency: DependencyState): Baseline | undefined {
  const baseline = parseBaseline(ownLabel(snapshot, dependency.label));
  return baseline?.basis === dependency.basis ? baseline : undefined;
}

/** The baseline of pods that have the present content. */
export function baselineFor({ basis, digest, keys }: DependencyState): Baseline {
  return { basis, digest, keyCount: Object.keys(keys).length };
}

export function compare(snapshot: Snapshot): Comparison {
  const tracked = snapshot.dependencies.filter((dependency) => !dependency.ignored);
  return {
    ...snapshot,
    tracked,
    changed: tracked.filter(
      (d) => !d.delivered && (baselineOf(snapshot, d)?.digest ?? d.digest) !== d.digest,
    ),
    unseen: tracked.filter((d) => !baselineOf(snapshot, d)),
    pending: parsePending(ownLabel(snapshot, PENDING)),
    rolling: parseRolling(ownLabel(snapshot, ROLLING)),
    waiting: parseWaiting(ownLabel(snapshot, WAITING)),
    flight: parseFlight(ownLabel(snapshot, IN_FLIGHT)),
    history: parseHistory(ownLabel(snapshot, HISTORY)),
  };
}

/** The dependencies that a marker label names. */
export function causesOf(state: Comparison, marker: { causes: string } | undefined): DependencyState[] {
  return marker ? state.tracked.filter((dependency) => isCause(marker.causes, dependency.source)) : [];
}

export function sourcesOf(dependencies: DependencyState[]): string[] {
  return dependencies.map((dependency) => dependency.source);
}

/** One value for all that the pods get. It is made from keyed digests, so it gives nothing away. */
export function configHash({ tracked }: Comparison): string {
  return fingerprint(
    tracked.map(({ source, digest }) => [source, digest]),
    32,
  );
}

/** The same for the dependencies that a roll is owed for. It is of no use on another workload. */
export function contentOf(owed: DependencyState[]): string {
  return fingerprint(
    owed.map(({ basis, digest }) => [basis, digest]),
    10,
  );
}

/**
 * The index labels, with every baseline moved to the present content except those in `unmoved`.
 * Those in `doubted` note that older pods may not have it.
 */
export function indexLabels(
  state: Comparison,
  { unmoved = [], doubted = [] }: Partial<Record<"unmoved" | "doubted", DependencyState[]>> = {},
): StringMap {
  const labelValue = (dependency: DependencyState): string => {
    const { basis, label } = dependency;
    const own = ownLabel(state, label);
    const present = state.workload.labels[label];
    if (dependency.ignored) return formatPlaceholder(basis, "ignored");
    if (unmoved.includes(dependency)) {
      const kept = parseBaseline(own) ? own : undefined;
      return kept ?? formatPlaceholder(basis, dependency.missing.length > 0 ? "missing" : "held");
    }
    if (own && baselineOf(state, dependency)?.digest === dependency.digest) return own;
    const doubt = doubted.includes(dependency) ? dependency.writtenAt : null;
    return formatBaseline({ ...baselineFor(dependency), doubtBefore: doubt ?? undefined }, present);
  };
  const index = state.dependencies.map((dependency) => [dependency.label, labelValue(dependency)]);
  return { ...Object.fromEntries(index), ...state.signposts };
}

/** Those of the labels that reroll itself wrote, as they are. */
export function kept(state: Snapshot, ...keys: string[]): StringMap {
  return Object.fromEntries(
    keys.flatMap((key) => {
      const value = ownLabel(state, key);
      return value ? [[key, value]] : [];
    }),
  );
}

/**
 * The second of the write that made a dependency differ, or `null` without good evidence: a source
 * that is gone has no time, and removing a key leaves an old one.
 */
export function changedAt(state: Comparison, dependency: DependencyState): number | null {
  return baselineFor(dependency).keyCount < (baselineOf(state, dependency)?.keyCount ?? 0)
    ? null
    : dependency.writtenAt;
}
