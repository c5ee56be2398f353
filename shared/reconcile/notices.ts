import { changesOf, describeChanges } from "../decision/changes.ts";
import type { Decision } from "../decision/decide.ts";
import { type Facts, factsOf } from "../decision/facts.ts";
import { beginsHold, failureOf, gateReached } from "../decision/milestones.ts";
import { describeOutcome } from "../decision/reasons.ts";
import { followerOf, strategyFor, strategyOf } from "../decision/strategies/index.ts";
import type { Observation } from "../facts/observe.ts";
import { canonical } from "../fingerprint.ts";
import { controllerOf } from "../kube/metadata.ts";
import { FIELD_MANAGER } from "../names.ts";
import { describeOptIn } from "../policy/policy.ts";
import { lastRolled } from "../record/record.ts";
import type { Blocker } from "../workloads/progress.ts";
import type { Workload } from "../workloads/workload.ts";
import type { Notice } from "./workload-events.ts";

const BLOCKED: Partial<Record<Blocker, string>> = {
  Paused: "the rollout is paused. Resume it",
  OnDelete: "the update strategy is OnDelete. Delete the older pods",
  Partitioned: "the update is partitioned. Lower the partition",
  InPlace:
    "an in-place update copies an annotation to them, and restarts nothing. Set reroll.dev/strategy: evict, or delete them",
  NoTrigger:
    "it has no ConfigChange trigger, so an annotation restarts nothing. Add one, or run oc rollout latest",
  Pinned: "traffic is pinned to a revision by name. Move it to the new one",
};

const KEEPS_OLDER =
  "The pods keep the older values of pinned sources until the source changes, or you run reroll resume or sync --force.";

export function standingWarning(reason: string, message: string): Notice {
  return { type: "Warning", reason, message, occasion: message, standing: true };
}

/** Our best guess at who undid a roll. A removal leaves no trace, so it can only be a guess. */
function suspect({ metadata }: Workload): string {
  const [latest] = metadata.managedFields
    .filter((entry) => entry.manager !== FIELD_MANAGER && !entry.subresource)
    .sort((a, b) => (b.time ?? 0) - (a.time ?? 0));
  const owner = controllerOf(metadata);
  const manager = `the field manager ${JSON.stringify(latest?.manager ?? "unknown")}`;
  return owner ? `${manager}, for its owner ${owner.kind}/${owner.name}` : manager;
}

/** Why a roll restarts pods that were to be reloaded, if it does. */
function declinedReload(
  facts: Facts,
  { action, sources, caughtUp }: Decision,
): { why?: string | undefined; warns?: boolean | undefined } {
  const owed = facts.tracked.filter(({ source }) => sources.includes(source));
  return action === "roll" && !caughtUp ? strategyFor(facts, owed) : {};
}

/** The Events that a decision leaves on its workload. */
export function noticesFor({ subject, snapshot, index }: Observation, decision: Decision): Notice[] {
  const { workload, record } = subject;
  const facts = factsOf(snapshot);
  // Only one decision is ever stored on each version of a record.
  const occasion = record?.metadata.resourceVersion ?? workload.metadata.resourceVersion;
  const notices = [noticeFor(workload, facts, decision, occasion)].filter((notice) => notice !== undefined);
  const { why, warns } = declinedReload(facts, decision);
  if (warns)
    notices.push({
      type: "Warning",
      reason: "CannotReload",
      occasion,
      message: `The pods are restarted in place of a reload, since ${why}.`,
    });
  const failure = failureOf(facts, decision.next);
  if (failure)
    notices.push({
      type: "Warning",
      reason: "Failed",
      occasion,
      message: `Failed: ${failure.detail}.${describeChanges(failure.changes)}`,
    });
  if (facts.state.health.failure && decision.next.rollout.phase === "None" && facts.pacing.available > 0)
    notices.push({
      type: "Normal",
      reason: "Recovered",
      occasion,
      message: "The roll has succeeded after all.",
    });
  const { checks, obstacle } = decision.next.health;
  if (checks?.unanswered && checks.open !== facts.state.health.checks?.open)
    notices.push({
      type: "Warning",
      reason: "CannotCheck",
      occasion,
      message: `The roll cannot be judged, since ${checks.open}. The next wave waits, unless you run reroll promote.`,
    });
  if (checks?.blind && checks.blind !== facts.state.health.checks?.blind)
    notices.push({
      type: "Warning",
      reason: "Unchecked",
      occasion,
      message: `The checks may miss a bad value, since ${checks.blind}.`,
    });
  if (
    obstacle &&
    decision.next.slot.phase !== "None" &&
    decision.next.slot.idle &&
    !Object(facts.state.slot).idle
  )
    notices.push({
      type: "Warning",
      reason: "CannotStart",
      occasion,
      message: `A new pod cannot start: ${obstacle}. The value is not blamed, and no other workload waits for this one.`,
    });
  if (facts.tracked.some(({ rekeyed }) => rekeyed))
    notices.push({
      type: "Warning",
      reason: "KeyChanged",
      occasion: facts.keyCreatedAt,
      message: "reroll's key has been replaced. Any source that was written meanwhile counts as changed.",
    });
  const wasNamed = (source: string): boolean =>
    Boolean(lastRolled(record?.status?.rolls ?? [], source)?.actor);
  for (const { source } of facts.tracked.filter(
    (each) => each.disputed && !each.values && wasNamed(each.source),
  ))
    notices.push({
      type: "Normal",
      reason: "AuthorUnknown",
      occasion: `${occasion} ${source}`,
      message: `The user who was named for the last change to ${source} may not have made it. A late audit record of another user fits it as well.`,
    });
  const gate = gateReached(facts.state, decision.next);
  if (gate) {
    const { reason } = decision;
    const message = `${describeOutcome(decision)}.${describeChanges(changesOf(facts, decision.sources))}`;
    notices.push({ type: gate.warning ? "Warning" : "Normal", reason, occasion, message });
  }
  if (decision.next.template && index.some((label) => !(label in (record?.metadata.labels ?? {})))) {
    const { length } = facts.dependencies;
    const count = length === 1 ? "1 dependency" : `${length} dependencies`;
    notices.push({
      type: "Normal",
      reason: "Tracking",
      occasion: index.join(),
      message: `Tracking ${count}.`,
    });
  }
  return notices;
}

function noticeFor(
  workload: Workload,
  facts: Facts,
  decision: Decision,
  thisWrite: string,
): Notice | undefined {
  const { rollout } = decision.next;
  const strategy = decision.action === "roll" ? followerOf(rollout) : strategyOf(facts);
  const blocker = strategy.actsOnPods ? null : facts.workload.blocker;
  const blocked = blocker && BLOCKED[blocker];
  const sources = decision.sources.join(", ") || "a source";
  const by = describeChanges(changesOf(facts, decision.sources));
  const thisRoll = rollout.phase === "None" ? thisWrite : rollout.at;
  const stale: Notice | null = !blocked
    ? null
    : {
        type: "Warning",
        reason: "Stale",
        occasion: thisRoll,
        message: `${sources} changed, but pods stay stale because ${blocked} to finish.${by}`,
      };

  if (decision.action === "roll") {
    const why =
      decision.reason === "Forced"
        ? "on request, by reroll sync --force"
        : `because ${decision.reason === "OlderPin" ? describeOutcome(decision) : `${sources} changed`}`;
    const declined = declinedReload(facts, decision).why;
    const message = `${strategy.words.doing} ${why}.${declined ? ` They are not reloaded, since ${declined}.` : ""}${by}`;
    const rolled: Notice = { type: "Normal", reason: "Rolled", occasion: thisRoll, message };
    return { ...(stale ?? rolled), rolledAt: new Date(Number(thisRoll)).toISOString() };
  }
  switch (decision.reason) {
    case "Missing": {
      if (!beginsHold(facts.state, decision.next)) return undefined;
      const message = `No restart while ${sources} is missing, since new pods could not start. Restore it, or mark it optional.${by}`;
      return { type: "Warning", reason: "Held", occasion: thisWrite, message };
    }
    case "Unblocking": {
      const message = `Deleted the pod ${decision.on}, which was not ready and so blocked the rollout for ${sources}.`;
      return { type: "Normal", reason: decision.reason, occasion: `${thisRoll} ${decision.on}`, message };
    }
    case "Absorbed": {
      const message = `${sources} changed, and ${facts.workload.rolloutUnderWay ? "the rollout under way brings" : "the pods already have"} the new values.${by}`;
      return { type: "Normal", reason: "Absorbed", occasion: thisWrite, message };
    }
    case "RolledBack": {
      const message = `The roll for ${sources} has failed, and is undone. ${KEEPS_OLDER}${by}`;
      return { type: "Warning", reason: decision.reason, occasion: thisRoll, message };
    }
    case "Undone": {
      const who = facts.requests.undo?.by ?? "Somebody";
      const message = `${who} has taken back the change to ${sources}. ${KEEPS_OLDER}`;
      return {
        type: "Warning",
        reason: decision.reason,
        occasion: facts.requests.undo?.at ?? thisWrite,
        message,
      };
    }
    case "Reverted": {
      const rest = facts.workload.pins ? KEEPS_OLDER : "It is not repeated, so older pods stay stale.";
      const message = `The restart for ${sources} was undone, probably by ${suspect(workload)}. ${rest}${by}`;
      return { type: "Warning", reason: "Reverted", occasion: thisRoll, message };
    }
    case "FirstSight":
      return blocker === "InPlace" || blocker === "NoTrigger"
        ? standingWarning(
            "RestartsNothing",
            `After a change, pods will stay stale because ${blocked} to finish.`,
          )
        : undefined;
    case "PossiblyStale": {
      const message = `Pods started before the last write to ${sources} and may be stale. reroll did not see what it held before, so they are left alone.`;
      return {
        type: "Normal",
        reason: "PossiblyStale",
        occasion: canonical([decision.next.baselines, decision.next.proof.causes]),
        message,
      };
    }
    case "OptedOut": {
      const owed = facts.state.change.pending
        ? ` The roll for ${facts.state.change.pending.causes.join(", ")} is dropped.`
        : "";
      const message = `reroll no longer tracks this workload: ${describeOptIn(facts.optIn)}.${owed}`;
      return { type: owed ? "Warning" : "Normal", reason: "OptedOut", occasion: thisWrite, message };
    }
    case "Stale":
      return stale ? { ...stale, standing: true } : undefined;
    case "Cached":
      return standingWarning(
        decision.reason,
        `${sources} was immutable and has been replaced or deleted. A node keeps its old copy while any pod there uses it, so these pods may have the old values even after a restart. ` +
          `Give the source a new name. Or stop every pod that uses it (scale to zero, or give a DaemonSet a nodeSelector that no node has), and start them again once reroll status no longer says stale. ` +
          `If you have checked that the pods have the new values, run reroll vouch ${decision.sources[0]}.`,
      );
    case "NewerFormat":
      return standingWarning(
        decision.reason,
        "Skipped: its record comes from a newer reroll. Upgrade this one.",
      );
    default:
      return undefined;
  }
}
