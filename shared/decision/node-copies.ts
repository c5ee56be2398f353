import type { StringMap } from "../kube/metadata.ts";
import { parseBaseline } from "../state/index-labels.ts";
import { isCause, packCauses } from "../state/causes.ts";
import { sameLabels } from "../state/ownership.ts";
import { CACHED, IMMUTABLE } from "../names.ts";
import { type Comparison, compare, ownLabel, sourcesOf } from "./compare.ts";
import { type Decision, type Inspection, inspect, isInspection } from "./decision.ts";
import type { DependencyState, Holder, Snapshot } from "./snapshot.ts";

// The kubelet stops watching an immutable source, and serves its copy for as long as any pod on the node names
// that source. So once the source is replaced, a new pod on such a node still gets the old values.

/** These say less than that the pods may be stale. */
const QUIET: Decision["reason"][] = [
  "Unchanged",
  "Reindexed",
  "Completed",
  "FirstSight",
  "PossiblyStale",
  "Resumed",
  "ChangedBack",
];

/** Adds to what `track` decides: which sources are immutable, and which nodes may keep a replaced one. */
export function withNodeCopies(
  snapshot: Snapshot,
  track: (state: Comparison) => Decision | Inspection,
): Decision | Inspection {
  const { [IMMUTABLE]: _immutable, [CACHED]: _cached, ...others } = snapshot.workload.labels;
  const state = compare({ ...snapshot, workload: { ...snapshot.workload, labels: others } });
  const decision = track(state);
  if (isInspection(decision)) return decision;

  const wasImmutable = ({ source }: DependencyState): boolean =>
    isCause(ownLabel(snapshot, IMMUTABLE) ?? "", source);
  const isCurrent = (dependency: DependencyState): boolean =>
    parseBaseline(decision.labels[dependency.label])?.digest === dependency.digest;
  const moved = state.changed.filter(isCurrent);
  // A node does not start to watch again when the same content comes back in a mutable source.
  const immutable = state.tracked.filter(
    (each) =>
      (each.immutableSince !== undefined && isCurrent(each)) || (wasImmutable(each) && !moved.includes(each)),
  );

  const [causes = "", nodes = ""] = ownLabel(snapshot, CACHED)?.split(".") ?? [];
  const noted = state.tracked.filter(({ source }) => isCause(causes, source));
  const replaced = moved.filter(wasImmutable);
  const unseen = state.unseen.filter((each) => each.immutableSince !== undefined && isCurrent(each));
  const suspects = [...new Set([...noted, ...replaced, ...unseen])];
  const { holders } = snapshot.evidence;
  if (suspects.length > 0 && holders === undefined)
    return inspect({ evidence: "holders", sources: sourcesOf(suspects) });

  const stopsFirst = decision.action === "roll" && snapshot.workload.stopsFirst;
  const keeps = (holder: Holder, dependency: DependencyState): boolean => {
    if (!holder.sources.includes(dependency.source)) return false;
    if (noted.includes(dependency) && isCause(nodes, holder.node)) return true;
    const predates = holder.starts.some((start) => start < (dependency.immutableSince ?? 0));
    return (
      !(holder.own && stopsFirst) &&
      (replaced.includes(dependency) || (unseen.includes(dependency) && predates))
    );
  };
  const keeping = (holders ?? []).filter((holder) => suspects.some((each) => keeps(holder, each)));
  // Without access to pods, any node may.
  const cached = suspects.filter((each) =>
    holders ? keeping.some((holder) => keeps(holder, each)) : !unseen.includes(each),
  );
  const stale = holders?.some(({ own, node }) => own && keeping.some((each) => each.node === node)) ?? true;

  const labels: StringMap = { ...decision.labels };
  if (immutable.length > 0) labels[IMMUTABLE] = packCauses(sourcesOf(immutable));
  if (cached.length > 0)
    labels[CACHED] =
      `${packCauses(sourcesOf(cached))}.${packCauses([...new Set(keeping.map(({ node }) => node))])}`;
  const action = sameLabels(labels, snapshot.workload.labels) ? "skip" : "record";
  if (cached.length > 0 && stale && QUIET.includes(decision.reason))
    return { action, reason: "Cached", sources: sourcesOf(cached), labels };
  if (decision.action === "skip" && action === "record")
    return { action, reason: "Reindexed", sources: [], labels };
  return { ...decision, labels };
}
