import { isoSecond } from "../time.ts";
import { GATE_REASONS, type GateReason } from "./gates/index.ts";
import { STRATEGY_REASONS, type StrategyReason } from "./strategies/index.ts";

// Each reason in words, where `…` stands for the sources. The gates and the strategies have their own.

const TO_ROLL = {
  Changed: "… changed",
  ChangedBeforeFirstSight: "… changed after a new pod started, and before reroll saw it",
  WasPending: "a roll for … was waiting",
  StartedInBetween: "… changed back, but a container started in between",
  AbsorbUndone: "the release that carried … was undone",
  OlderPin: "its present revision has older values of …",
  Forced: "asked for by reroll sync --force",
};

const TO_WAIT = {
  Settling: "… changed, and is settling",
  Missing: "… is missing, so new pods could not start",
};

/** How an open rollout stands. The decision that first finds it so may have to record that. */
const UNDER_WAY = {
  Rolling: "the rollout after the change to … is not done",
  Stale: "older pods stay after the change to …",
  Soaking: "the pods are up after the change to …, and have to stay up",
  StillFailed: "it did not get healthy after the change to …",
};

const TO_RECORD = {
  ...UNDER_WAY,
  FirstSight: "first sight of …",
  PossiblyStale: "some pods are older than the last write to …",
  Unproven: "nothing proves that every pod has the present values of …",
  UnprovenCopy: "a node may keep an earlier, immutable …, which reroll did not see go",
  Refreshing: "mounted files may hold a value that … has had in between",
  Sent: "the pods were sent …, and nothing confirms that the app took it",
  Absorbed: "… changed, and the rollout under way brings it",
  ChangedBack: "… changed back",
  Resumed: "nothing is missing any more",
  Completed: "no older pod remains",
  Reverted: "the roll for … was undone",
  RolledBack: "the roll for … has failed, and is undone",
  Undone: "the change to … is taken back, as reroll undo has asked",
  Failed: UNDER_WAY.StillFailed,
  Checked: "what its pods have has changed",
  Reindexed: "its dependencies changed",
  OptedOut: "it is no longer opted in",
  Cached: "… was immutable and has been replaced or deleted, but a node may keep giving pods its old copy",
};

const TO_SKIP = {
  Unchanged: "nothing changed",
  NotEnabled: "it is not opted in",
  OutOfScope: "its namespace is left out",
  Owned: "it has an owner, and no annotation of its own",
  Deleting: "it is being deleted",
  NamespaceUnreadable: "its namespace cannot be read",
  NewerFormat: "a newer reroll wrote its record",
  ...UNDER_WAY,
  StillReverted: "the roll for … was undone",
  Cached: TO_RECORD.Cached,
};

export type RollReason = keyof typeof TO_ROLL;
export type RecordReason = keyof typeof TO_RECORD;
export type SkipReason = keyof typeof TO_SKIP;

/** What a decision does, and why. */
export interface Outcome {
  action: "skip" | "record" | "hold" | "wait" | "roll" | "evict" | "reload";
  reason: RollReason | RecordReason | SkipReason | keyof typeof TO_WAIT | GateReason | StrategyReason;
  /** The sources that it is about, such as `secret/db`. For a hold, what is missing. */
  sources: string[];
  /** What it waits for, works on or has failed by, in words. */
  on?: string | undefined;
  /** When time will end a wait. */
  until?: number | undefined;
}

const REASONS_BY_ACTION: Record<Outcome["action"], string[]> = {
  roll: Object.keys(TO_ROLL),
  wait: ["Settling", ...Object.keys(GATE_REASONS)],
  hold: ["Missing"],
  record: [...Object.keys(TO_RECORD), "JobStarted", "Restarting"],
  skip: Object.keys(TO_SKIP),
  evict: ["Evicting", "Unblocking"],
  reload: ["Reloading"],
};

/** Each action with each of its reasons. */
export const OUTCOMES = Object.entries(REASONS_BY_ACTION).flatMap(([action, reasons]) =>
  reasons.map((reason) => ({ action, reason })),
);

const WORDS = new Map([
  ...Object.entries({ ...TO_ROLL, ...TO_WAIT, ...TO_RECORD, ...TO_SKIP }),
  ...Object.entries({ ...GATE_REASONS, ...STRATEGY_REASONS }).map(
    ([reason, { words }]) => [reason, words] as const,
  ),
]);

/** A reason that this reroll does not know, as a journal can have, is its own words. */
export function describeReason(outcome: Pick<Outcome, "sources" | "on"> & { reason: string }): string {
  const { reason, sources, on } = outcome;
  const words = WORDS.get(reason) ?? reason;
  return (on && !words.includes("§") ? `${words}: §` : words).replace(/[…§]/g, (mark) =>
    mark === "…" ? sources.join(", ") || "its sources" : (on ?? ""),
  );
}

export function describeOutcome(outcome: Omit<Outcome, "action" | "reason"> & { reason: string }): string {
  return describeReason(outcome) + (outcome.until ? ` until ${isoSecond(outcome.until)}` : "");
}
