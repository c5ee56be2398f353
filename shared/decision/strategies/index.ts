import type { Rollout } from "../../state/state.ts";
import { evict } from "./evict.ts";
import { restart } from "./restart.ts";
import { rollout } from "./rollout.ts";
import { runJob } from "./run-job.ts";
import type { Strategy } from "./strategy.ts";

export const STRATEGIES = [rollout, evict, restart, runJob] as const;

type Listed = (typeof STRATEGIES)[number];
type ReasonOf<Each> = Each extends { reasons: infer Reasons } ? keyof Reasons : never;
export type StrategyName = Listed["name"];
export type StrategyReason = ReasonOf<Listed>;
type AnyStrategy = Omit<Strategy<StrategyName, StrategyReason>, "reasons">;

export const STRATEGY_REASONS: Record<StrategyReason, { words: string }> = Object.assign(
  {},
  ...STRATEGIES.map((strategy) => strategy.reasons),
);

/** The strategy that a roll would use now. */
export function strategyOf({
  pacing,
}: {
  pacing?: { strategy: string | undefined } | undefined;
}): AnyStrategy {
  return STRATEGIES.find(({ name }) => name === pacing?.strategy) ?? rollout;
}

/** The strategy that follows a rollout. Whatever is absorbed or undone is followed by its template. */
export function followerOf(open: Rollout): AnyStrategy {
  return STRATEGIES.find(({ marker }) => open.phase !== "None" && marker === open.by) ?? rollout;
}
