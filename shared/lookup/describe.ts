import type { Decision } from "../decision/decision.ts";
import type { OptIn } from "../dependencies/policy.ts";
import { ENABLED } from "../names.ts";

/** Each reason in words. `…` stands for the decision's sources. */
const REASONS: Record<Decision["reason"], string> = {
  Changed: "… changed",
  ChangedBeforeFirstSight: "… changed after a new pod started, and before reroll saw it",
  WasPending: "a roll for … was waiting",
  StartedInBetween: "… changed back, but a container started in between",
  AbsorbUndone: "the release that carried … was undone",
  Forced: "asked for by reroll sync --force",
  Settling: "… changed, and is settling",
  Deferred: "… keeps changing",
  Missing: "… is missing, so new pods could not start",
  FirstSight: "first sight of …",
  PossiblyStale: "first sight of …, which is newer than some pods",
  Absorbed: "… changed, and the rollout under way brings it",
  ChangedBack: "… changed back",
  Resumed: "nothing is missing any more",
  Completed: "no older pod remains",
  Reverted: "the roll for … was undone",
  Reindexed: "its dependencies changed",
  OptedOut: "it is no longer opted in",
  Unchanged: "nothing changed",
  NotEnabled: "it is not opted in",
  Owned: "it has an owner, and no annotation of its own",
  Deleting: "it is being deleted",
  NamespaceUnreadable: "its namespace cannot be read",
  NewerFormat: "a newer reroll wrote its labels",
  AdmissionAltersTemplate: "an admission policy would change its template",
  BackingOff: "another writer keeps removing its labels",
  Rolling: "older pods remain after the change to …",
  Stale: "older pods stay after the change to …",
  StillReverted: "the roll for … was undone",
};

/** A time in UTC, to the second. */
export function isoSecond(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+/, "");
}

export function describeReason({ reason, sources }: Pick<Decision, "reason" | "sources">): string {
  const words = Object.hasOwn(REASONS, reason) ? REASONS[reason] : reason;
  return words.replace("…", () => sources.join(", ") || "its sources");
}

export function describeDecision(decision: Decision): string {
  const until = decision.action === "wait" && decision.until ? ` until ${isoSecond(decision.until)}` : "";
  return describeReason(decision) + until;
}

export function describeOptIn({ enabled, rule }: OptIn): string {
  if (enabled === null) return "its namespace cannot be read";
  return {
    workload: `${ENABLED}: "${enabled}" on the workload`,
    template: `${ENABLED}: "${enabled}" on the pod template`,
    namespace: `the label ${ENABLED}=${enabled} on its namespace`,
    all: "reroll runs with --all",
    owned: `it has a controller owner; ${ENABLED}: "true" on the workload adopts it`,
    default: `nothing opts it in; add the annotation ${ENABLED}: "true"`,
  }[rule];
}
