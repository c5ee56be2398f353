import type { Failure, OpenRollout } from "../record/state.ts";
import { wholeSecond } from "../time.ts";
import type { Facts } from "./facts.ts";
import type { PodHealth } from "./inputs.ts";
import { healthOf, isCrashing, isWorse } from "./pod-health.ts";
import type { Advance } from "./strategies/strategy.ts";

// What makes a roll fail, and how that reads.

const WORDS: Record<Failure["kind"], (failure: Failure) => string> = {
  exit: ({ count, total, exitCode }) => `${count} of ${total} new pods exit with code ${exitCode}`,
  oom: ({ count, total }) => `${count} of ${total} new pods run out of memory`,
  unready: ({ count, total }) => `${count} of ${total} new pods were not ready by the progress deadline`,
  waiting: ({ count, total }) => `${count} of ${total} new pods had not started by the progress deadline`,
  stuck: ({ count }) =>
    `${count === 1 ? "a pod was" : `${count} pods were`} still terminating at the progress deadline, as on a dead node`,
  blocked: () => "an older pod that is not ready blocked the rollout until the progress deadline",
  stalled: () => "the rollout made no progress until its progress deadline",
  aborted: () => "Argo aborted the rollout",
  check: ({ detail }) => detail ?? "a check has failed",
  refused: ({ count, total, exitCode }) =>
    `${count} of ${total} pods keep refusing their files with HTTP ${exitCode}, and run on their old config`,
  unreached: ({ count, total, exitCode }) =>
    `the call to reload does not work for ${count} of ${total} pods (${exitCode ? `HTTP ${exitCode}` : "no answer, or no new files"}), and is tried again`,
  nokill: () =>
    "a pod could not be signalled, as happens if its image has neither sh nor kill, or no process handles the signal. Use reroll.dev/reload: http or watch, or remove that annotation to restart the pods",
};

export function describeFailure(failure: Failure): string {
  return (
    WORDS[failure.kind](failure) +
    (failure.detail && failure.kind !== "check" ? ` (${failure.detail})` : "") +
    (failure.excused && failure.kind !== "nokill" ? ", for which the value is not blamed" : "")
  );
}

function failure(kind: Failure["kind"], of: PodHealth[], pods: PodHealth[], excused: boolean): Failure {
  return { kind, count: of.length, total: pods.length, exitCode: of[0]?.exits?.code ?? 0, excused };
}

/** A failure that needs no deadline. `pods` are the new ones. */
export function plainFailure(facts: Facts, pods: PodHealth[]): Failure | undefined {
  const { state, pacing, workload } = facts;
  const { before } = state.health;
  const rolledAt = state.rollout.phase === "None" ? 0 : wholeSecond(state.rollout.at);
  // A pod that has been up since before the roll may have crashed only on an earlier value.
  const crashing = pods.filter(
    (pod) => isCrashing(facts, pod) && !(pod.state === "ready" && pod.since <= rolledAt),
  );
  const excused = crashing.length <= before.crashing;
  // Where some pods were sound before, the others may yet show that the value works.
  if (crashing.length > 0 && (!excused || before.down >= pacing.desired))
    return failure(crashing[0]?.exits?.outOfMemory ? "oom" : "exit", crashing, pods, excused);
  return workload.verdict === "Aborted" ? failure("aborted", [], pods, false) : undefined;
}

/** When a rollout last got further. A pod that is made, or first gets ready, is progress. */
export function lastProgress(
  rollout: OpenRollout,
  advance: Advance,
  pods: PodHealth[],
  resumedAt: number,
): number {
  const steps = pods.map((pod) => (pod.state === "ready" && !pod.exits ? pod.since : pod.createdAt));
  return Math.max(wholeSecond(rollout.at), resumedAt, advance.progressAt ?? 0, ...steps);
}

/** The failure of a rollout whose progress deadline has passed. */
export function overdueFailure(
  facts: Facts,
  advance: Advance,
  pods: PodHealth[],
  progressAt: number,
): Failure | undefined {
  const { state, pacing, workload, now } = facts;
  if (now < progressAt + pacing.progressDeadline && workload.verdict !== "Overdue") return undefined;

  const excused = state.health.before.down > 0 && !isWorse(facts, pods);
  const inState = (wanted: PodHealth["state"], among = pods): PodHealth[] =>
    among.filter((pod) => pod.state === wanted);
  const unready = inState("unready").filter(({ obstacle }) => !obstacle);
  if (unready.length > 0) return failure("unready", unready, pods, excused);
  const unstarted = pods.filter(({ state, obstacle }) => state === "unstarted" || obstacle);
  const obstacles = unstarted.flatMap(({ obstacle }) => obstacle ?? []);
  const refusal = obstacles.find(({ byValue }) => byValue);
  if (unstarted.length > 0)
    return {
      ...failure("waiting", unstarted, pods, excused || !refusal),
      detail: (refusal ?? obstacles[0])?.said,
    };
  const stuck = inState("terminating", healthOf(facts)).filter(({ since }) => since < now);
  if (stuck.length > 0) return failure("stuck", stuck, pods, true);
  // Where the pods cannot be seen, the workload's own counts are all the evidence that there is.
  const seen = healthOf(facts).length > 0 || pacing.existing === 0;
  return advance.blockedBy
    ? failure("blocked", [], pods, true)
    : failure("stalled", [], pods, excused || seen);
}

/** Whether all that holds a rollout up is within the time that its pod's own spec allows: a startup probe, or a grace period. */
export function isSlow(facts: Facts, pods: PodHealth[]): boolean {
  const behind = pods.filter(({ state }) => state !== "ready");
  return behind.length > 0
    ? behind.every(({ starting }) => starting)
    : healthOf(facts).some(({ state, since }) => state === "terminating" && since > facts.now);
}
