import type { Failure, OpenRollout, Rollout } from "../../state/state.ts";
import type { WorkloadKind } from "../../workloads/kinds.ts";
import type { Effect } from "../effects.ts";
import type { DependencyState } from "../facts.ts";
import type { GateSettings } from "../gates/index.ts";
import type { Situation } from "../situation.ts";

/** How far a roll has got. */
export interface Advance<Reason extends string = string> {
  /** `None` is the end. */
  phase: Rollout["phase"];
  /** reroll itself holds it up, so no deadline runs. */
  paused?: true;
  /** When it goes on after such a pause. */
  until?: number;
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
    requeueAt?: number;
  };
}

/** A way to roll. A new one is a file like the others, and a line in index.ts. */
export interface Strategy<Name extends string = string, Reason extends string = string> {
  /** As `reroll.dev/strategy` has it. */
  name: Name;
  /** As the state has it. */
  marker: string;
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
  offer?(situation: Situation, owed: DependencyState[]): { takes: boolean; why?: string; warns?: boolean };
  /** Whether its open rollout cannot go on, so that the roll is owed again. */
  isAbandoned?(situation: Situation): boolean;
  /** It changes the pod template, so the new pods get pins of their own. */
  makesRevision?: true;
  /** The controller carries it out even while its own rollouts are paused. */
  ignoresPause?: true;
  /** The workload's status cannot show its end, so only `advance` does. */
  unseenByController?: true;
  /** What the conditional write sets beside the state, and when to look again. */
  start(
    situation: Situation,
    sources: string[],
  ): { patch: Extract<Effect, { type: "PatchWorkload" }>; requeueAt?: number };
  advance(situation: Situation<GateSettings>, rollout: OpenRollout): Advance<Reason>;
}

export const RESTARTS: Strategy["words"] = {
  doing: "Restarting the pods",
  does: "rolls",
  did: "Restarted",
  would: "restart",
};
