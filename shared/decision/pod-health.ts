import type { Health, OpenRollout } from "../record/state.ts";
import { SECOND, wholeSecond } from "../time.ts";
import type { Facts } from "./facts.ts";
import type { PodHealth } from "./inputs.ts";
import { podTag } from "./proof.ts";
import { ask } from "./questions.ts";

/** One exit may be bad luck, and only starts the soak again. */
const EXITS_OF_A_CRASH = 2;
/** Some apps exit at every start, until a sidecar is up. So the older pods' restarts do not count, up to this many. */
const MOST_USUAL_RESTARTS = 5;

/** Empty where reroll may not list the pods. */
export function healthOf(facts: Facts): PodHealth[] {
  return ask(facts, { evidence: "health" }) ?? [];
}

/** The pods that have a roll's values: it has skipped them, or they were made after it. With `byTemplate`, those of its template count too. */
export function newPodsOf(
  facts: Facts,
  { at, skipped }: Pick<OpenRollout, "at" | "skipped">,
  byTemplate: boolean,
): PodHealth[] {
  const isNew = (pod: PodHealth): boolean =>
    pod.createdAt > wholeSecond(at) || skipped?.includes(podTag(pod)) || (byTemplate && pod.current);
  return healthOf(facts).filter((pod) => pod.state !== "terminating" && isNew(pod));
}

/** When a pod that is up `since` then will have stayed up for the soak. That time can be up to a second early. */
export function soakedAt({ pacing: { soak } }: Facts, since: number): number {
  return soak ? since + SECOND + soak : since;
}

/** A pod in a crash loop is ready for a moment after each restart, unless it has a probe. */
export function isCrashing(facts: Facts, pod: PodHealth): boolean {
  const steady = pod.state === "ready" && facts.now >= soakedAt(facts, pod.since);
  const usual = facts.state.health.before.restarts ?? 0;
  return (pod.exits?.count ?? 0) >= usual + EXITS_OF_A_CRASH && !steady;
}

/** Something that has nothing to do with the value keeps it from starting. */
export function isKeptOut({ obstacle }: PodHealth): boolean {
  return obstacle?.byValue === false;
}

const MOST_PREFIXES = 5;

/** What the new pods are to be compared with, from the pods that were there `at` the roll. */
export function usualOf(
  { pacing }: Facts,
  pods: PodHealth[],
  at: number,
): Pick<Health["before"], "restarts" | "checked"> {
  const up = pods.filter(({ state }) => state === "ready" || state === "terminating");
  const prefixes = [...new Set(pods.map(({ name }) => name.replace(/[^-]*$/, "")))].slice(0, MOST_PREFIXES);
  return {
    restarts: Math.min(MOST_USUAL_RESTARTS, Math.max(0, ...up.map(({ restarts = 0 }) => restarts))),
    ...(pacing.checks && { checked: { at, pods: prefixes } }),
  };
}

export function troubleOf(facts: Facts, pods: PodHealth[]): Pick<Health["before"], "broken" | "crashing"> {
  const crashing = pods.filter((pod) => pod.state !== "terminating" && isCrashing(facts, pod));
  const unready = pods.filter((pod) => pod.state === "unready" && !isKeptOut(pod) && !crashing.includes(pod));
  return { broken: crashing.length + unready.length, crashing: crashing.length };
}

/** Whether more of these pods are broken than were before the roll, or more of them crash. */
export function isWorse(facts: Facts, pods: PodHealth[]): boolean {
  const { before } = facts.state.health;
  const { broken, crashing } = troubleOf(facts, pods);
  return broken > before.broken || crashing > before.crashing;
}
