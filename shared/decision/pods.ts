import {
  ABSORB,
  areValuesWithheld,
  type Has,
  halts,
  keptAfterRoll,
  PROVEN,
  type Proof,
  type State,
} from "../record/state.ts";
import { pollAt, SECOND, wholeSecond } from "../time.ts";
import { causesOf, type Facts, sinceOf, sourcesOf, templateBefore, timelineOf } from "./facts.ts";
import { halt } from "./gates/halt.ts";
import type { DependencyFacts, PodEvidence } from "./inputs.ts";
import { isInDoubt, podHas, refreshedBy, worst } from "./proof.ts";
import { ask, podsOf } from "./questions.ts";
import { followerOf, strategyOf } from "./strategies/index.ts";
import { runJob } from "./strategies/run-job.ts";
import { firstTimeline } from "./timeline.ts";

// What follows for a workload from what its pods have. It is fresh if all have the present content. A pod that has an
// older one and will stay calls for a roll. A roll is needless if every pod that will stay has the present content.

/** Stands for pods that cannot be seen. They are no older than the workload or its last roll, and may have started at any time since. */
function unseenPods({ workload, state, pacing, tracked }: Facts): PodEvidence[] {
  const madeAt = Math.max(workload.createdAt, workload.olderPods ? 0 : state.lastRollAt);
  const uses = Object.fromEntries(tracked.map(({ source }) => [source, { live: "both" as const }]));
  const pod = { name: "", uid: "", version: 0, current: true, scheduled: true, ready: true, starts: [] };
  return pacing.existing > 0 ? [{ ...pod, createdAt: madeAt, madeAt, uses }] : [];
}

/** Every unfinished pod, of whichever revision. */
export function allPods(facts: Facts): PodEvidence[] {
  const pods = ask(facts, { evidence: "pods" });
  return !pods || (pods.length === 0 && facts.pacing.available > 0) ? unseenPods(facts) : pods;
}

export function hasOf(facts: Facts, pod: PodEvidence, dependency: DependencyFacts): Has {
  // Pods keep what they have of a source that is gone.
  return dependency.gone ? "present" : podHas(pod, dependency, timelineOf(facts, dependency), facts.now);
}

/** The pods that no rollout is going to replace. */
function staying(facts: Facts): PodEvidence[] {
  const { olderPods, blocker } = facts.workload;
  return allPods(facts).filter((pod) => !pod.leaving && (pod.current || !olderPods || blocker));
}

/** The dependencies of which a pod may have another content than the present one. Only for those are the pods listed. */
function inDoubt(facts: Facts): DependencyFacts[] {
  return facts.tracked.filter((each) => {
    const { past, checkedUntil } = timelineOf(facts, each);
    return facts.workload.pins || past.length > 0 || checkedUntil !== undefined;
  });
}

/** The dependencies of which a pod that will stay has an older content, and for which no roll has been made. */
export function olderInPods(facts: Facts): DependencyFacts[] {
  // A further Job replaces no pod.
  if (strategyOf(facts).name === runJob.name) return [];
  const { rollout } = facts.state;
  const rolledAt = rollout.phase === "None" || rollout.by === ABSORB ? -1 : rollout.at;
  // A new template does nothing for a pod that has not even got the present one. Nor can a pod be evicted unseen.
  const reached = (pod: PodEvidence): boolean =>
    !pod.spared && (strategyOf(facts).actsOnPods ? pod.name !== "" : pod.current);
  return inDoubt(facts).filter(
    (each) =>
      !each.pin &&
      sinceOf(facts, each) > rolledAt &&
      (facts.workload.pins || timelineOf(facts, each).past.some(({ digest }) => digest !== each.digest)) &&
      staying(facts).some((pod) => reached(pod) && hasOf(facts, pod, each) === "older"),
  );
}

/** Whether the pods are worth a list although a digest has moved. In the plain case they are not, and the roll is made. */
export function mayBeNeedless(facts: Facts, owed: DependencyFacts[]): boolean {
  const { state, workload, settle } = facts;
  const mayHave = (each: DependencyFacts): boolean => {
    const { past, since, seenAt } = timelineOf(facts, each);
    const hadIt = past.some(({ digest, until }) => digest === each.digest && until <= since);
    // The delay counts up to when the change was seen, not up to now. Otherwise the late patches of a large fan-out would each list pods.
    return Boolean(each.pin) || hadIt || (!state.change.gate && seenAt - since > settle + 2 * SECOND);
  };
  const released = state.template !== "" && templateBefore(facts) !== workload.template;
  return workload.rolloutUnderWay || released || state.change.phase === "Held" || owed.every(mayHave);
}

/** Whether every pod that will stay has the present content. In doubt the answer is no: an extra restart is better than a stale pod. */
export function isNeedless(facts: Facts, owed: DependencyFacts[]): boolean {
  const { blocker, rolloutUnderWay, noneUpdated, olderPods, template } = facts.workload;
  const { rollout, slot } = facts.state;
  // The revision's later pods get its pin too.
  if (owed.some(({ pin }) => pin && pin !== "present") || !podsOf(facts)) return false;
  // What was rolled back together with one of these sources is tried again, also if that one has only been put back.
  // A pin that is yet to be made would get the older values too.
  const stillKept = keptAfterRoll(facts.state, sourcesOf(owed));
  const isRetried = ({ source, pin }: DependencyFacts): boolean =>
    pin !== "present" && facts.state.kept.includes(source) && !stillKept.includes(source);
  if (facts.tracked.some(isRetried)) return false;
  const pods = staying(facts);
  if (pods.some((pod) => followerOf(rollout).insistsOn?.(pod, rollout))) return false;
  // A release gets the last good values in place of bad ones, and only its pods will show that.
  const awaitsPins = facts.workload.pins && pods.length === 0 && !owed.every(({ pin }) => pin);
  if (awaitsPins && (areValuesWithheld(facts.state) || halt.check(facts, owed))) return false;
  // So is what has failed together with one, and is not in the pods. Otherwise its halt would outlast the failure.
  const together = causesOf(facts, rollout.phase === "Reverted" ? rollout : halts(slot) ? slot : undefined);
  const wanted = owed.some((each) => together.includes(each)) ? [...owed, ...together] : owed;
  if (pods.length > 0)
    return pods.every((pod) => wanted.every((each) => !isInDoubt(hasOf(facts, pod, each))));
  // As between the two halves of a `Recreate`, where every pod that will stay is still to be made.
  const releasedAtGate =
    olderPods && facts.state.change.gate !== undefined && templateBefore(facts) !== template;
  return (
    owed.every(({ pin }) => pin) ||
    (!blocker && ((noneUpdated === true && rolloutUnderWay) || releasedAtGate))
  );
}

/** How the pods stand once nothing is owed or under way. Their nodes may have any copy of the `unproven` sources. */
export function nextProof(
  facts: Facts,
  next: State,
  unproven: string[],
): { proof: Proof; due?: number | undefined } {
  const { state, workload, now } = facts;
  const atRest = ({ change, rollout }: State): boolean => change.phase === "None" && rollout.phase === "None";
  if (!atRest(next)) return { proof: PROVEN };
  const released = state.template !== workload.template;
  const doubted = inDoubt(facts);
  const mayDiffer = workload.olderPods || released || state.rollout.phase !== "None" || state.proof.since > 0;
  if (doubted.length + unproven.length === 0 && !mayDiffer) return { proof: PROVEN };

  const pods = allPods(facts);
  // A pod of an earlier revision can read what the template no longer names. Only the source itself tells of that.
  const former = pods.some(({ current }) => !current) ? ask(facts, { evidence: "formerDependencies" }) : [];
  const answers = pods.map((pod) => ({
    pod,
    has: [
      ...doubted.map((each) => ({ source: each.source, has: hasOf(facts, pod, each) })),
      ...unproven.map((source) => ({ source, has: "unproven" as const })),
      ...former.flatMap((each) =>
        each.pods
          .filter(({ uid }) => uid === pod.uid)
          .map((reader) => ({ source: each.source, has: podHas(reader, each, firstTimeline(each), now) })),
      ),
    ],
  }));
  const those = (test: (has: Has) => boolean): typeof answers =>
    answers
      .map(({ pod, has }) => ({ pod, has: has.filter((each) => test(each.has)) }))
      .filter(({ has }) => has.length > 0);
  const doubtful = those(isInDoubt);
  const lacking = doubtful.length > 0 ? doubtful : those((has) => has === "unproven");
  const stay = lacking.filter(({ pod }) => !pod.leaving);
  const counted = stay.length > 0 && doubtful.length > 0 ? stay : lacking;
  const told = counted.flatMap(({ has }) => has);
  // Keep looking until a release's pods have started, so that the record shows what the sources held at that time.
  const starting =
    (released || state.proof.starting === true) &&
    (workload.rolloutUnderWay ||
      pods.some(({ starts }) => starts.some((start) => start >= wholeSecond(now))));
  if (lacking.length === 0 && former.length === 0 && !starting) return { proof: PROVEN };

  const has = worst(told.map((each) => each.has));
  const since = (!released && state.proof.since) || now;
  const leaving = lacking.length > 0 && stay.length === 0;
  const isReloaded = ({ source }: { source: string }): boolean =>
    Boolean(state.timelines[source]?.reloadedAt);
  const sent =
    has === "unknown" && stay.length > 0 && stay.every((each) => each.pod.sent && each.has.every(isReloaded));
  const refreshed = Math.max(
    0,
    ...doubted.flatMap((each) => {
      const timeline = timelineOf(facts, each);
      return each.gone ? [] : pods.map((pod) => refreshedBy(pod, each, timeline, now));
    }),
  );
  return {
    proof: {
      has,
      since,
      causes: [...new Set(told.map(({ source }) => source))].sort(),
      count: counted.length,
      total: pods.filter(({ name }) => name).length,
      ...(leaving && { leaving }),
      ...(sent && { sent }),
      ...(refreshed > 0 && { refreshedBy: refreshed }),
      ...(starting && { starting }),
      ...(former.length > 0 && { former: [...new Set(sourcesOf(former))] }),
    },
    // The end of a pod that is terminating shows nowhere on its workload.
    due:
      (has === "unknown" || has === "unproven") && !leaving && !starting && former.length === 0
        ? refreshed || undefined
        : Math.min(pollAt(now, leaving && !state.proof.leaving ? now : since), refreshed || Infinity),
  };
}
