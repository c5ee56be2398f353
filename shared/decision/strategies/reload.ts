import { fingerprint } from "../../fingerprint.ts";
import type { Failure, OpenRollout } from "../../record/state.ts";
import { SECOND, wholeSecond } from "../../time.ts";
import { UNREACHABLE } from "../../workloads/reload-mark.ts";
import { causesOf, type Facts } from "../facts.ts";
import { freeze } from "../gates/freeze.ts";
import type { DependencyFacts } from "../inputs.ts";
import { healthOf, troubleOf } from "../pod-health.ts";
import { KUBELET_DELAY } from "../proof.ts";
import { ask } from "../questions.ts";
import type { Marked } from "./reload-budget.ts";
import { roomFor } from "./reload-budget.ts";
import { type Advance, pausedBy, type Strategy } from "./strategy.ts";

const PODS_AT_ONCE = 10;
/** A hurried kubelet takes about 0.1 s, so the first call comes after this long. */
const SOON = SECOND / 2;
/** After this long, whoever was calling a pod counts as dead. */
const SILENCE = 3 * SECOND;
/** An app may be busy, so only this many answers in a row count. They take 7 s. */
const TRIES = 4;
const LONGEST_RETRY = 30 * SECOND;
/** Until the files have surely arrived, a call is repeated at least this often. */
const LONGEST_REPEAT = 10 * SECOND;

function whyRestart(facts: Facts, owed: DependencyFacts[]): string | undefined {
  const { rollout, health, nodeCopies } = facts.state;
  const because = owed.find(({ restartsBecause }) => restartsBecause)?.restartsBecause;
  if (because) return because;
  const replaced = owed.find(
    ({ source }) => nodeCopies.immutable?.includes(source) || nodeCopies.cached?.causes.includes(source),
  );
  if (replaced) return `${replaced.source} was immutable`;
  const restarting = rollout.phase !== "None" && rollout.by !== reload.name && health.phase !== "Soaking";
  return restarting ? "an earlier restart has not succeeded yet" : undefined;
}

/** A refusal before the file has surely arrived may be about the broken file of the roll before. */
function failureAmong(
  { state, pacing, now }: Facts,
  { at: startedAt }: OpenRollout,
  marked: Marked[],
): Failure | undefined {
  const at = (stage: string): Marked[] => marked.filter(({ mark }) => mark?.stage === stage);
  const lasts = ({ mark }: Marked): boolean => (mark?.tries ?? 0) >= TRIES;
  const failure = (kind: Failure["kind"], pods: Marked[]): Failure | undefined =>
    pods[0] && {
      kind,
      count: pods.length,
      total: marked.length,
      exitCode: pods[0].mark?.code ?? 0,
      excused: kind !== "refused",
    };
  const isWrongCall = (each: Marked): boolean => lasts(each) && !UNREACHABLE.includes(each.mark?.code ?? 0);
  return (
    failure(
      "refused",
      at("refused").filter((each) => lasts(each) && (each.mark?.certain || !state.health.before.failed)),
    ) ??
    failure("nokill", at("nokill")) ??
    failure(
      "unreached",
      at("missed").filter((each) => isWrongCall(each) || now >= startedAt + pacing.progressDeadline),
    )
  );
}

/** When a pod is to be seen to next. `repeats` says whether a call that may have come too early is worth repeating soon. */
function dueAt({ mark }: Marked, certainFrom: number, repeats: boolean): number {
  if (!mark) return 0;
  const { stage, at, first, tries } = mark;
  if (stage === "hurried") return at + SOON;
  if (stage === "calling") return at + SILENCE;
  if (stage === "nokill") return at + KUBELET_DELAY;
  if (stage !== "called") return at + Math.min(SECOND * 2 ** (tries - 1), LONGEST_RETRY);
  return repeats
    ? Math.min(at + Math.min(Math.max(at - first, SECOND), LONGEST_REPEAT), certainFrom)
    : certainFrom;
}

function advance(facts: Parameters<Strategy["advance"]>[0], open: OpenRollout): Advance<"Reloading"> {
  const { pacing, state, now } = facts;
  if (!pacing.reload) return { phase: state.health.phase === "Soaking" ? "None" : "Running" };
  const delay = pacing.kubeletDelay ?? KUBELET_DELAY;
  const id = fingerprint([open.at, pacing.reload], 10);
  const all = healthOf(facts).filter((pod) => pod.state !== "terminating");
  // A pod that came to its node after the change has started with the new files.
  const marked = all
    .filter((pod) => pod.createdAt <= wholeSecond(open.at) && !pod.unscheduled)
    .map((pod): Marked => ({ pod, mark: pod.reloaded?.id === id ? pod.reloaded : undefined }));
  const left = marked.filter(({ mark }) => mark?.stage !== "done");
  if (left.length === 0 && all.length >= pacing.available) return { phase: "None" };

  const reached = marked.filter(({ mark }) => mark?.stage === "called" || mark?.stage === "done");
  const progressAt = Math.max(0, ...reached.map(({ mark }) => mark?.at ?? 0));
  const standing = { phase: "Running", progressAt, failure: failureAmong(facts, open, marked) } as const;
  const frozen = freeze.check(facts, causesOf(facts, open));
  if (frozen) return { ...standing, ...pausedBy(frozen) };
  const touched = reached.map(({ pod }) => pod);
  if (troubleOf(facts, touched).crashing > state.health.before.crashing) return standing;

  // While one pod is being called, or refuses, the others are left alone. Those that were hurried come before the rest.
  const at = (...stages: string[]): Marked[] => left.filter(({ mark }) => stages.includes(mark?.stage ?? ""));
  const group = [at("calling"), at("refused", "nokill"), at("hurried")].find((each) => each.length > 0);
  const { room, budget, disrupts, restsUntil } = roomFor(facts, all, marked);
  const isCounted = ({ pod, mark }: Marked): boolean =>
    !group && pod.state === "ready" && (!mark?.first || disrupts);
  const repeats = pacing.reload.how !== "watch" && !disrupts;
  const candidates = (group ?? left)
    .filter(
      (each) =>
        each.pod.state !== "unstarted" &&
        !(disrupts && each.mark?.stage === "called" && each.pod.state !== "ready"),
    )
    .map((each) => ({ ...each, due: dueAt(each, open.at + delay, repeats) }))
    .sort((a, b) => a.due - b.due || (a.pod.name < b.pod.name ? -1 : 1));
  const ripe = candidates.filter((each) => each.due <= now);
  const admitted = ripe.filter(isCounted).slice(0, Math.max(0, room));
  // The first goes alone, so that only one pod meets a broken file.
  const due = ripe
    .filter((each) => !isCounted(each) || admitted.includes(each))
    .slice(0, reached.length > 0 ? Math.min(PODS_AT_ONCE, budget) : 1);
  if (due.length === 0) {
    const next = candidates.find((each) => each.due > now);
    const stage = next?.mark?.stage;
    // While pods are down or cannot be reached, the deadline runs.
    if (ripe.length > 0 || !next || !["called", "refused", "nokill"].includes(stage ?? ""))
      return { ...standing, due: Math.min(restsUntil, next?.due ?? restsUntil) };
    return { ...standing, paused: true, until: next.due };
  }
  const pods = due.map(({ pod }) => pod.name);
  const effect = { type: "ReloadPods", id, pods, certainFrom: open.at + delay } as const;
  const next = due.every(({ mark }) => !mark) ? now + SOON : now;
  return {
    ...standing,
    next: { action: "reload", reason: "Reloading", effect, on: pods.join(", "), due: next },
  };
}

/**
 * Leaves the pods running, and has each reload its files. An annotation on each pod is its only further state, so it goes on
 * after any crash, and instances that race can only repeat a reload.
 */
export const reload: Strategy<"reload", "Reloading"> = {
  name: "reload",
  fits: () => true,
  words: { doing: "Reloading the pods", does: "reloads", did: "Reloaded", would: "reload" },
  reasons: { Reloading: { words: "reloading § after the change to …" } },
  actsOnPods: true,
  keepsPods: true,
  unseenByController: true,
  offer(facts, owed) {
    const { pacing, forced } = facts;
    if (!pacing.reload || forced) return { takes: false };
    const why = whyRestart(facts, owed);
    if (why) return { takes: false, why };
    const lacking =
      ask(facts, { evidence: "reloadAccess", reload: pacing.reload }) ??
      (healthOf(facts).length === 0 && pacing.available > 0 ? "reroll cannot see its pods" : undefined);
    return lacking ? { takes: false, why: lacking, warns: true } : { takes: true };
  },
  // A restart would take down an app that has refused the file.
  isAbandoned: ({ pacing, state: { health } }) =>
    !pacing.reload && health.phase !== "Soaking" && health.failure?.kind !== "refused",
  start: ({ now }) => ({ due: now }),
  advance,
};
