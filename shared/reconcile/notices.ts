import type { Decision } from "../decision/decision.ts";
import { describeDecision } from "../decision/reasons.ts";
import { beginsHold, haltOf, reachesGate } from "../decision/milestones.ts";
import type { Snapshot } from "../decision/snapshot.ts";
import { type RerollEvent, SOURCE_CHANGED } from "./event.ts";
import { controllerOf } from "../kube/metadata.ts";
import { parseRolling } from "../state/causes.ts";
import { likelyWriter } from "../state/ownership.ts";
import { CACHED, ROLLING } from "../names.ts";
import { sourceId } from "../sources/source.ts";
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

export function standingWarning(reason: string, message: string): Notice {
  return { type: "Warning", reason, message, occasion: message, standing: true };
}

function suspect({ metadata }: Workload): string {
  const owner = controllerOf(metadata);
  const manager = `the field manager ${JSON.stringify(likelyWriter(metadata))}`;
  return owner ? `${manager}, for its owner ${owner.kind}/${owner.name}` : manager;
}

/** Who made the change, if the event says so and is about one of the decision's sources. */
function author(event: RerollEvent, { sources }: Decision): string {
  if (event.type !== SOURCE_CHANGED || !event.actor) return "";
  const source = sourceId(event.data);
  return sources.some((each) => each.split(":")[0] === source)
    ? ` ${source} was written by ${event.actor}.`
    : "";
}

const WORRYING_GATES: Decision["reason"][] = ["Halted", "InvalidWindow", "Flapping", "Cycle"];

/** The Events that a decision leaves on its workload. */
export function noticesFor(
  workload: Workload,
  snapshot: Snapshot,
  decision: Decision,
  event: RerollEvent,
): Notice[] {
  const occasion = workload.metadata.resourceVersion;
  const halt = haltOf(snapshot, decision);
  const notices = [noticeFor(workload, snapshot, decision, event)].filter((notice) => notice !== undefined);
  if (halt) notices.push({ type: "Warning", reason: "Halted", occasion, message: `Halted: ${halt.detail}.` });
  if (reachesGate(snapshot, decision)) {
    const { reason } = decision;
    const message = `${describeDecision(decision)}.${author(event, decision)}`;
    notices.push({ type: WORRYING_GATES.includes(reason) ? "Warning" : "Normal", reason, occasion, message });
  }
  return notices;
}

function noticeFor(
  workload: Workload,
  snapshot: Snapshot,
  decision: Decision,
  event: RerollEvent,
): Notice | undefined {
  const blocker = snapshot.pacing?.strategy === "evict" ? null : snapshot.workload.blocker;
  const blocked = blocker && BLOCKED[blocker];
  const sources = decision.sources.join(", ") || "a source";
  const by = author(event, decision);
  const thisWrite = workload.metadata.resourceVersion;
  const thisRoll = parseRolling(decision.labels[ROLLING])?.at ?? snapshot.evidence.lastRollAt ?? thisWrite;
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
      decision.reason === "Forced" ? "on request, by reroll sync --force" : `because ${sources} changed`;
    const message = `${snapshot.pacing?.strategy === "run-job" ? "Starting a Job" : "Restarting the pods"} ${why}.${by}`;
    const rolled: Notice = { type: "Normal", reason: "Rolled", occasion: thisRoll, message };
    return { ...(stale ?? rolled), rolledAt: new Date(snapshot.now).toISOString() };
  }
  switch (decision.reason) {
    case "Missing": {
      if (!beginsHold(snapshot, decision)) return undefined;
      const message = `No restart while ${sources} is missing, since new pods could not start. Restore it, or mark it optional.${by}`;
      return { type: "Warning", reason: "Held", occasion: thisWrite, message };
    }
    case "Absorbed": {
      const message = `${sources} changed, and the rollout under way brings the new values.${by}`;
      return { type: "Normal", reason: "Absorbed", occasion: thisWrite, message };
    }
    case "Reverted": {
      const message = `The restart for ${sources} was undone, probably by ${suspect(workload)}. It is not repeated, so older pods stay stale.`;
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
      const message = `Pods started before the last write to ${sources} and may be stale. There was no baseline to tell by, so they are left alone.`;
      return { type: "Normal", reason: "PossiblyStale", occasion: JSON.stringify(decision.labels), message };
    }
    case "Overdue":
      return {
        type: "Warning",
        reason: "Overdue",
        occasion: thisWrite,
        message: `Overdue: ${describeDecision(decision)}.`,
      };
    case "Stale":
      return stale ? { ...stale, standing: true } : undefined;
    case "Cached":
      return standingWarning(
        decision.reason,
        `${sources} was immutable and has been replaced. A node keeps its old copy while any pod there uses it, so these pods may have the old values even after a restart. ` +
          `Give the source a new name. Or stop every pod that uses it (scale to zero, or give a DaemonSet a nodeSelector that no node has), and start them again once the label ${CACHED} has gone. ` +
          "If you have checked that the pods have the new values, remove that label.",
      );
    case "BackingOff":
      return standingWarning(
        decision.reason,
        `reroll's labels keep being removed or overwritten, probably by ${suspect(workload)}. Changes can be missed until it leaves the reroll.dev labels alone.`,
      );
    case "AdmissionAltersTemplate":
      return standingWarning(
        decision.reason,
        "Skipped: an admission policy would change the pod template on any write, which restarts the pods. Deploy the workload again, or exempt reroll from the policy.",
      );
    case "NewerFormat":
      return standingWarning(
        decision.reason,
        "Skipped: its labels come from a newer reroll. Upgrade this one.",
      );
    default:
      return undefined;
  }
}
