import type { LabelWrite } from "../state/encode.ts";
import type { State } from "../state/state.ts";
import type { Effect } from "./effects.ts";
import type { Outcome, SkipReason } from "./reasons.ts";

export interface Step extends Outcome {
  next: State;
  /** `next` as labels, unless nothing is to be written. */
  write?: LabelWrite | undefined;
  /** The labels were wiped, so their being as they were read does not show that nobody wrote in between. */
  wiped?: true;
  /** Another writer keeps removing the labels, so `next` goes into the record alone. */
  recordOnly?: true;
  effects: Effect[];
  /** When to look again, although no event comes. */
  requeueAt?: number | undefined;
}

export function skip(state: State, reason: SkipReason): Step {
  return { action: "skip", reason, sources: [], next: state, effects: [] };
}

/** Whether carrying a step out changes anything. */
export function hasWritten({ write, action, recordOnly }: Step): boolean {
  return (
    write !== undefined ||
    action === "evict" ||
    action === "reload" ||
    (recordOnly === true && (action === "record" || action === "hold"))
  );
}
