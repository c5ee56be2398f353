import { STATE_OF } from "../../shared/decision/status.ts";
import { stateOf } from "../../shared/facts/tracked.ts";
import type { RecordedDependency } from "../../shared/record/record.ts";
import type { State } from "../../shared/record/state.ts";
import { hasPinOf } from "../undo/steps.ts";
import { offers } from "./actions.ts";
import { adviceForWorkload } from "./advice.ts";
import { checksOf } from "./checks.ts";
import { freezeButton } from "./freezes.ts";
import type { Mirror } from "./mirror.ts";
import { podsOf } from "./pods.ts";
import { workloadRow } from "./rows.ts";
import type { WorkloadView } from "./views.ts";

function standing(
  { source, ignored, owed }: RecordedDependency,
  { change, kept, rollout, health, proof }: State,
): string {
  if (ignored) return "ignored";
  if (kept.includes(source)) return "reverted";
  if (owed) return change.phase === "Held" ? "held" : "pending";
  if (rollout.phase !== "None" && rollout.causes.includes(source))
    return health.failure
      ? "failed"
      : { Running: "rolling", Stale: "stale", Reverted: "reverted" }[rollout.phase];
  return STATE_OF[proof.causes.includes(source) ? proof.has : "present"];
}

/** `undefined` if the workload has no record. */
export async function workloadView(
  mirror: Mirror,
  namespace: string,
  target: string,
): Promise<WorkloadView | undefined> {
  // The record of a workload that was made again can stand beside its predecessor's for a while.
  const [record] = [...mirror.records.values()]
    .filter(({ workload, metadata }) => workload === target && metadata.namespace === namespace)
    .sort((a, b) => b.metadata.creationTimestamp - a.metadata.creationTimestamp);
  if (!record) return undefined;
  const { dependencies = [], rolls = [], pinnedSince } = record.status ?? {};
  const [row, state] = [workloadRow(mirror, record), stateOf(record)];
  const { gate, pending } = state.change;
  const brought = rolls.find(({ changes }) => changes.length > 0)?.changes.map(({ source }) => source);
  return {
    ...row,
    ...(await podsOf(mirror, record)),
    dependencies: dependencies.map((each) => ({
      source: each.source,
      keys: Object.keys(each.keys ?? {}),
      state: standing(each, state),
      owed:
        each.owed &&
        [each.owed.keys ?? "some keys", each.owed.actor ?? each.owed.manager].filter(Boolean).join(" by "),
    })),
    pinnedSince,
    checks: checksOf(record),
    advice: adviceForWorkload(mirror, row),
    rolls: rolls.map(({ at, reason, reload, outcome, approvedBy, changes }) => ({
      ...{ at, outcome, approvedBy },
      reason: reload ? `${reason} (reload)` : reason,
      changes: changes.map(({ source, keys, actor, manager }) => ({
        source,
        keys,
        author: actor ?? manager,
      })),
    })),
    offers: await offers(mirror, [
      gate?.reason === "AwaitingApproval" && {
        verb: "approve",
        namespace,
        target,
        change: gate.content,
        label: "Approve",
        effect: `${target} may roll for the change to ${pending?.causes.join(", ")}.`,
      },
      brought?.some((source) => hasPinOf(record, source) && !state.kept.includes(source)) && {
        verb: "undo",
        namespace,
        target,
        label: "Undo",
        effect: `${target} goes back to its last good values of ${brought.join(", ")}, and that change is halted.`,
      },
      freezeButton(namespace, target, "Freeze"),
    ]),
  };
}
