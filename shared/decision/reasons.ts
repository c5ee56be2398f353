import type { OptIn } from "../policy/policy.ts";
import { ENABLED, STRATEGY } from "../names.ts";
import { isoSecond } from "../time.ts";
import type { Decision } from "./decision.ts";

/** Each reason in words. `…` stands for the decision's sources, and `§` for what it waits on. */
const REASONS: Record<Decision["reason"], string> = {
  Changed: "… changed",
  ChangedBeforeFirstSight: "… changed after a new pod started, and before reroll saw it",
  WasPending: "a roll for … was waiting",
  StartedInBetween: "… changed back, but a container started in between",
  AbsorbUndone: "the release that carried … was undone",
  Forced: "asked for by reroll sync --force",
  Settling: "… changed, and is settling",
  Deferred: "… keeps changing",
  Halted: "… changed, but its rollout is halted, since § did not get healthy",
  Frozen: "… changed, but § is frozen",
  AwaitingApproval: "… changed, and awaits reroll approve",
  InvalidWindow: "… changed, but §",
  OutsideWindow: "… changed, and waits for the window §",
  CoolingDown: "… changed, and waits out the cooldown",
  Delayed: "… changed, and waits out the pause period",
  Suspended: "… changed, but the CronJob is suspended",
  JobRunning: "… changed, but a Job is running, and the CronJob forbids a second",
  Restarting: "setting the Rollout's restartAt after the change to …",
  JobStarted: "a Job was started for the change to …",
  OutOfScope: "its namespace is left out",
  Flapping: "… changes too often, so the circuit breaker holds it back",
  Cycle: "… changed, but reroll.dev/after goes round in a cycle: §",
  After: "… changed, and waits for § to have it and be healthy",
  Queued: "… changed, and waits its turn under the max-in-flight of §",
  Capped: "… changed, and waits for a slot under §",
  Evicting: "evicting the pod § after the change to …",
  Failed: "it did not get healthy in time after the change to …, which halts the other consumers",
  StillFailed: "it did not get healthy after the change to …, which halts the other consumers",
  Overdue: "it did not get healthy in time after the change to …, and gives up its slot",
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
  Cached: "… was immutable and has been replaced, but a node may keep giving pods its old copy",
  Stale: "older pods stay after the change to …",
  StillReverted: "the roll for … was undone",
};

export function describeReason(
  decision: Pick<Decision, "reason" | "sources"> & { on?: string; pod?: { name: string } },
): string {
  const { reason, sources, on, pod } = decision;
  const words = Object.hasOwn(REASONS, reason) ? REASONS[reason] : reason;
  return words.replace(/[…§]/g, (mark) =>
    mark === "…" ? sources.join(", ") || "its sources" : (on ?? pod?.name ?? ""),
  );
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
    reloader: enabled ? "Reloader's annotations" : "Reloader's auto annotation is not true",
    bundle: "a Bundle owns it",
    wave: "Wave's annotation",
    knative: "Knative owns it; opt its Service in",
    cronjob: `its next run reads fresh values; ${STRATEGY}: run-job starts a Job on each change`,
    scope: "--namespace-selector or --namespaces-to-ignore leaves its namespace out",
    all: "reroll runs with --all",
    owned: `it has a controller owner; ${ENABLED}: "true" on the workload adopts it`,
    default: `nothing opts it in; add the annotation ${ENABLED}: "true"`,
  }[rule];
}
