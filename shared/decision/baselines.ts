import type { Baseline, Placeholder, State } from "../state/state.ts";
import type { Move } from "./change.ts";
import type { DependencyState } from "./facts.ts";
import { baselineFor, baselineOf, type Situation } from "./situation.ts";

/** Every dependency is indexed, and its baseline moves to the present content unless the pods have to wait for that. */
export function nextBaselines({ state, dependencies }: Situation, move: Move): State["baselines"] {
  const unmoved = move.kind === "wait" ? move.unmoved : [];
  const doubted = move.kind === "idle" && move.sight?.reason !== "FirstSight" ? move.sight?.dependencies : [];
  const next = (dependency: DependencyState): Baseline | Placeholder => {
    const { basis, label, missing, writtenAt } = dependency;
    if (dependency.ignored) return { basis, why: "ignored" };
    if (unmoved.includes(dependency))
      return state.baselines.get(label) ?? { basis, why: missing.length > 0 ? "missing" : "held" };
    const baseline = baselineOf(state, dependency);
    // Pods keep what they have of a source that is gone, until they are replaced.
    const kept = dependency.gone && (move.kind === "idle" || move.kind === "wait");
    if (baseline && (kept || baseline.digest === dependency.digest)) return baseline;
    return {
      ...baselineFor(dependency),
      doubtBefore: (doubted?.includes(dependency) && writtenAt) || undefined,
    };
  };
  return new Map(dependencies.map((dependency) => [dependency.label, next(dependency)]));
}
