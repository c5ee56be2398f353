import type { Freeze } from "../../policy/freeze.ts";
import type { Failure, OpenRollout, Rollout } from "../../record/state.ts";
import type { WorkloadKind } from "../../workloads/kinds.ts";
import type { Effect } from "../effects.ts";
import type { Facts } from "../facts.ts";
import type { Closed } from "../gates/gate.ts";
import type { DependencyFacts, PodEvidence } from "../inputs.ts";

/** How far a roll has got. */
export interface Advance<Reason extends string = string> {
  /** `None` is the end. */
  phase: Rollout["phase"];
  /** reroll itself holds it up, so no deadline runs. */
  paused?: true;
  /** The pause is no part of the roll, so nobody waits for its end. */
  idle?: true;
  /** When it goes on after such a pause. */
  until?: number | undefined;
  /** What is frozen, if that holds it up. */
  frozen?: string | undefined;
  /** When to look again, for a wait that is too short to count as a pause. */
  due?: number;
  /** For a strategy that makes no new pods: when it last got further, and what has made it fail. */
  progressAt?: number;
  failure?: Failure | undefined;
  /** An older pod that keeps the controller from going on. */
  blockedBy?: string;
  /** What there is to do for it to go on. Only a `record` goes together with a change to the state. */
  next?: {
    action: "evict" | "reload" | "record";
    reason: Reason;
    effect: Effect;
    on?: string;
    due?: number;
  };
}

/** A way to roll. A new one is a file like the others, and a line in index.ts. */
export interface Strategy<Name extends string = string, Reason extends string = string> {
  /** As `reroll.dev/strategy` has it. */
  name: Name;
  fits(kind: WorkloadKind): boolean;
  /** As in "Restarting the pods because…", "rolls on a change to…", "Restarted deployment/api" and "would restart". */
  words: { doing: string; does: string; did: string; would: "restart" | "reload" };
  /** `…` stands for the sources, and `§` for the `on` of an advance. */
  reasons: Record<Reason, { words: string }>;
  /** reroll sees to the pods one by one. So it works where the controller would not, and has to keep looking. */
  actsOnPods?: true;
  /** The pods stay, so it is they that are judged. */
  keepsPods?: true;
  /**
   * For a strategy that stands in for the workload's own where it can. Whether it `takes` this roll, and if it was asked
   * for and does not, why. With `warns`, that is for the user to mend.
   */
  offer?(facts: Facts, owed: DependencyFacts[]): { takes: boolean; why?: string; warns?: boolean };
  /** Whether its open rollout cannot go on, so that the roll is owed again. */
  isAbandoned?(facts: Facts): boolean;
  /** It changes the pod template, so the new pods get pins of their own. */
  makesRevision?: true;
  /** The controller carries it out even while its own rollouts are paused. */
  ignoresPause?: true;
  /** The workload's status cannot show its end, so only `advance` does. */
  unseenByController?: true;
  /** For one that need not replace every pod: which ones a roll that starts now is about. */
  picks?(facts: Facts<Freeze>): Pick<OpenRollout, "skipped" | "forcedAt" | "passesFreeze">;
  /** Whether its open rollout is to replace a pod, whatever that has. */
  insistsOn?(pod: PodEvidence, rollout: Rollout): boolean;
  /** What there is to do at once, and when to go on. A roll that patches no template commits with its record. */
  start(facts: Facts, sources: string[]): { effects?: Effect[]; due?: number };
  advance(facts: Facts<Freeze>, rollout: OpenRollout): Advance<Reason>;
}

/** A freeze stops a strategy from touching further pods. */
export function pausedBy({
  reason,
  on,
  until,
}: Closed<string>): Pick<Advance, "paused" | "idle" | "until" | "frozen"> {
  const frozen = reason === "Frozen" ? on : undefined;
  return { paused: true, idle: true, until: Number.isFinite(until) ? until : undefined, frozen };
}

export const RESTARTS: Strategy["words"] = {
  doing: "Restarting the pods",
  does: "rolls",
  did: "Restarted",
  would: "restart",
};
