import type { Before, OpenRollout } from "../state/state.ts";
import { SECOND, wholeSecond } from "../time.ts";
import type { PodHealth } from "./facts.ts";
import { ask } from "./questions.ts";
import type { Situation } from "./situation.ts";

/** One exit may be bad luck, and only starts the soak again. */
const EXITS_OF_A_CRASH = 2;

/** Empty where reroll may not list the pods, and for a snapshot that knows of no soak. */
export function healthOf(situation: Situation): PodHealth[] {
  return situation.pacing.soak === undefined ? [] : (ask(situation, { evidence: "health" }) ?? []);
}

/** The pods that were made after the roll, and so have its values. With `byTemplate`, those of its template count too. */
export function newPodsOf(
  situation: Situation,
  { at }: Pick<OpenRollout, "at">,
  byTemplate: boolean,
): PodHealth[] {
  return healthOf(situation).filter(
    (pod) => pod.state !== "terminating" && (pod.createdAt > wholeSecond(at) || (byTemplate && pod.current)),
  );
}

/** When a pod that is up `since` then will have stayed up for the soak. That time can be up to a second early. */
export function soakedAt({ pacing: { soak } }: Situation, since: number): number {
  return soak ? since + SECOND + soak : since;
}

/** A pod in a crash loop is ready for a moment after each restart, unless it has a probe. */
export function isCrashing(situation: Situation, pod: PodHealth): boolean {
  const steady = pod.state === "ready" && situation.now >= soakedAt(situation, pod.since);
  return (pod.exits?.count ?? 0) >= EXITS_OF_A_CRASH && !steady;
}

export function troubleOf(situation: Situation, pods: PodHealth[]): Pick<Before, "broken" | "crashing"> {
  const crashing = pods.filter((pod) => pod.state !== "terminating" && isCrashing(situation, pod));
  const unready = pods.filter((pod) => pod.state === "unready" && !crashing.includes(pod));
  return { broken: crashing.length + unready.length, crashing: crashing.length };
}

/** Whether more of these pods are broken than were before the roll, or more of them crash. */
export function isWorse(situation: Situation, pods: PodHealth[]): boolean {
  const { before } = situation.state.health;
  const { broken, crashing } = troubleOf(situation, pods);
  return broken > before.broken || crashing > before.crashing;
}
