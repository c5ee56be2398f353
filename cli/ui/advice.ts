import { SHARED, type SourceStatus } from "../../shared/record/source-record.ts";
import { count } from "../lookup/output.ts";
import { rerollFlags } from "./actions.ts";
import { shellLine } from "./command-line.ts";
import type { Mirror } from "./mirror.ts";
import type { Advice, ChangeRow, WorkloadRow } from "./views.ts";
import { canGoBack, type Member } from "./waves.ts";

const HAVE_OWN_ADVICE = ["AwaitingApproval", "AwaitingCluster", "CannotCompare", "Halted"];
const FORCE = ["sync", "--force"];
const MEND: [string, string[]] = ["Waiting will not help. Mend what the detail names.", ["explain"]];

/** By a workload's reason, or else its state: what to do, and the command for it. docs/runbook.md says the same at length. */
const FOR_A_WORKLOAD: Record<string, [text: string, command?: string[]]> = {
  AwaitingApproval: ["Review the changed keys, and approve the roll."],
  Frozen: ["The roll goes ahead when the freeze ends."],
  Halted: ["Another consumer has failed on this value. Fix the value or, if it is right, resume the change."],
  AwaitingWave: ["An earlier wave has to soak first. If the old value no longer works, promote the change."],
  AwaitingCluster: ["The change has to pass in another cluster first. To go on without that, promote it."],
  CannotCompare: [
    "The change waits for a cluster that it cannot be compared with. Mend that, or promote it.",
  ],
  Malformed: ["A value does not parse. Fix it or, if it is right, resume the change."],
  Flapping: ["Find out what keeps changing the source. The latest value goes out after a delay."],
  Cached: [
    "A restart does not help. Give the source a new name, use pins, or stop every pod that names it on those nodes.",
  ],
  UnprovenCopy: [
    "A restart does not help. If the source has not replaced an immutable one, say so with reroll vouch. Otherwise give it a new name.",
  ],
  Refreshing: ["This ends by itself, once the kubelet must have refreshed the files."],
  ReloadRefused: ["The app has refused a file. Fix that, and it is reloaded."],
  ...Object.fromEntries(["InvalidWindow", "Cycle", "Unreadable", "Refused"].map((reason) => [reason, MEND])),
  failed: [
    "Put a working value into the source, and reroll brings it here first. If the value is not blamed, look for another cause.",
    ["explain"],
  ],
  held: [
    "A new pod could not start, so do not scale up or drain nodes. Put back what is missing.",
    ["explain"],
  ],
  pending: ["Most gates open by themselves. If the change cannot wait, roll now, past every gate.", FORCE],
  stale: ["The workload keeps its older pods. Resume its rollout, or delete those pods.", ["explain"]],
  reverted: ["Somebody undid the roll. Find out why. To try the new values again, roll once more.", FORCE],
  unproven: ["Nothing shows that the pods lack a value. Their next restart proves it.", FORCE],
  "possibly stale": ["The pods may have an older value. Roll them when it suits you.", FORCE],
};

export function adviceForWorkload(
  mirror: Mirror,
  { namespace, workload, state, reason }: WorkloadRow,
): Advice[] {
  const [text, [verb, ...more] = []] =
    (state !== "failed" && FOR_A_WORKLOAD[reason]) || FOR_A_WORKLOAD[state] || [];
  const command =
    verb && shellLine(["reroll", verb, workload, "-n", namespace, ...more, ...rerollFlags(mirror)]);
  return text ? [{ text, command }] : [];
}

export function adviceForChange(
  mirror: Mirror,
  change: ChangeRow,
  { after }: SourceStatus,
  members: Member[],
): Advice[] {
  const { state, source, namespace, waitsFor, unapproved, gates } = change;
  const isStopped = state === "halted" || state === "failed";
  const wait = shellLine(["reroll", "wait", source, "-n", namespace, ...rerollFlags(mirror)]);
  const others = gates.filter((reason) => !HAVE_OWN_ADVICE.includes(reason));
  const pinned = members.some((each) => canGoBack(each, source));
  const hasFailed = members.some(({ lane }) => lane.standing === "failed");
  const all: (Advice | false | undefined | "")[] = [
    isStopped && {
      text: `Put a working value into ${source}. It goes out in waves${hasFailed ? ", to the failed workload first" : ""}.`,
    },
    isStopped &&
      pinned && {
        text: "Until you have one, undo the change: the workloads with pins go back to their last good values.",
      },
    state === "halted" && {
      text: `If the value is right${hasFailed ? ", and the failure has another cause" : ""}, resume the change.`,
    },
    waitsFor && {
      text: `It waits for cluster ${[waitsFor, after?.why].filter(Boolean).join(", ")}. ${after?.trouble ? "Waiting will not help. Mend that, or promote" : "To go on without that cluster, promote"} the change.`,
    },
    state !== "done" &&
      source.startsWith(SHARED) && {
        text: "This stands for the copies in all namespaces. The buttons are on the page of each copy.",
      },
    unapproved > 0 && {
      text: `Review the changed keys, and approve the change for ${count(unapproved, "workload")}.`,
    },
    others.length > 0 && {
      text: `Some consumers are held up as ${others.join(", ")}. Open one in the timeline to see why, and what to do.`,
    },
    state === "rolling" && {
      text: "The waves go on by themselves. If the old value no longer works, promote the change to skip the rest of them.",
    },
    state === "done" &&
      !source.startsWith(SHARED) && {
        text: "Before you revoke the old value, have reroll prove that no pod still has it.",
        command: wait,
      },
  ];
  return all.flatMap((each) => each || []);
}
