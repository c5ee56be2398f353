import type { Reload } from "../policy/reload-setting.ts";
import type { Health } from "../record/state.ts";
import type { AllEvidence, Inputs } from "./inputs.ts";

export type Question =
  | { evidence: "pods" | "formerDependencies" | "health" | "namespace" | "jobs" }
  | { evidence: "queues" | "upstreams" | "undoTarget" | "copySigns"; sources: string[] }
  | { evidence: "holders"; sources: string[]; unseen: string[] }
  | { evidence: "releases" | "releasesWriting"; releases: string[] }
  | { evidence: "rollbackTarget"; template: string; sources: string[] }
  | { evidence: "checks"; pods: string[]; since: number; before: Health["before"]; rolledAt: number }
  | { evidence: "reloadAccess"; reload: Reload };

/** No decision yet: add this evidence to the snapshot, and ask again. */
export type Inspection = { action: "inspect"; reason: "NeedsEvidence" } & Question;

class NeedsEvidence {
  readonly question: Question;

  constructor(question: Question) {
    this.question = question;
  }
}

/** The evidence that answers a question. Where the facts lack it, this ends the decision, which returns the question. */
export function ask<Q extends Question>(facts: Inputs, question: Q): AllEvidence[Q["evidence"]] {
  const answer = facts.evidence[question.evidence];
  if (answer === undefined) throw new NeedsEvidence(question);
  return answer as AllEvidence[Q["evidence"]];
}

/** What `decide` comes to, or else the question that ended it. */
export function orQuestion<T>(decide: () => T): T | Inspection {
  try {
    return decide();
  } catch (thrown) {
    if (thrown instanceof NeedsEvidence)
      return { action: "inspect", reason: "NeedsEvidence", ...thrown.question };
    throw thrown;
  }
}

/** Without those that are being deleted. `null` where reroll may not list them. */
export function podsOf(facts: Inputs): AllEvidence["pods"] {
  return ask(facts, { evidence: "pods" })?.filter(({ leaving }) => !leaving) ?? null;
}
