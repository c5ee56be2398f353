import { fingerprint } from "../../fingerprint.ts";
import { isCause } from "../../state/causes.ts";
import type { Failure, OpenRollout } from "../../state/state.ts";
import { MINUTE, SECOND, wholeSecond } from "../../time.ts";
import type { DependencyState, PodHealth } from "../facts.ts";
import { freeze } from "../gates/freeze.ts";
import { healthOf, troubleOf } from "../pod-health.ts";
import { ask } from "../questions.ts";
import { causesOf, type Situation } from "../situation.ts";
import type { Advance, Strategy } from "./strategy.ts";

/** The kubelet syncs a pod every 60 to 90 s, and its cache of a source may be a little behind. */
export const KUBELET_DELAY = 2 * MINUTE;
const PODS_AT_ONCE = 10;
const SILENCE = 3 * SECOND;

function whyRestart(situation: Situation, owed: DependencyState[]): string | undefined {
  const { rollout, health, nodeCopies } = situation.state;
  const because = owed.find(({ restartsBecause }) => restartsBecause)?.restartsBecause;
  if (because) return because;
  const replaced = owed.find(
    ({ source }) => isCause(nodeCopies.immutable, source) || isCause(nodeCopies.cached?.causes, source),
  );
  if (replaced) return `${replaced.source} was immutable`;
  const restarting = rollout.phase !== "None" && rollout.by !== reload.marker && health.phase !== "Soaking";
  return restarting ? "an earlier restart has not succeeded yet" : undefined;
}

/** A refusal before the file has surely arrived may be about the broken file of the roll before. */
function failureAmong({ state }: Situation, marked: Marked[]): Failure | undefined {
  const at = (stage: string): Marked[] => marked.filter(({ mark }) => mark?.stage === stage);
  const refused = at("refused").filter(({ mark }) => mark?.certain || !state.health.before.failed);
  const total = marked.length;
  if (refused.length > 0)
    return {
      kind: "refused",
      count: refused.length,
      total,
      exitCode: refused[0]?.mark?.code ?? 0,
      excused: false,
    };
  return at("nokill").length > 0
    ? { kind: "nokill", count: at("nokill").length, total, exitCode: 0, excused: true }
    : undefined;
}

interface Marked {
  pod: PodHealth;
  mark: PodHealth["reloaded"];
}

/** When a pod is to be seen to next. A refusal is asked about again now and then, since its cause may pass. */
function dueAt({ mark }: Marked, { at }: OpenRollout, delay: number): number {
  if (!mark || mark.stage === "hurried") return 0;
  if (mark.stage === "missed") return mark.at + SECOND;
  return mark.certain || mark.stage === "nokill" ? mark.at + delay : at + delay;
}

function advance(situation: Parameters<Strategy["advance"]>[0], open: OpenRollout): Advance<"Reloading"> {
  const { pacing, state, now } = situation;
  if (!pacing.reload) return { phase: state.health.phase === "Soaking" ? "None" : "Running" };
  const delay = pacing.kubeletDelay ?? KUBELET_DELAY;
  const id = fingerprint([open.at, pacing.reload], 10);
  const all = healthOf(situation).filter((pod) => pod.state !== "terminating");
  // A pod that came to its node after the change has started with the new files.
  const marked = all
    .filter((pod) => pod.createdAt <= wholeSecond(open.at) && !pod.unscheduled)
    .map((pod): Marked => ({ pod, mark: pod.reloaded?.id === id ? pod.reloaded : undefined }));
  const left = marked.filter(({ mark }) => mark?.stage !== "done");
  if (left.length === 0 && all.length >= pacing.available) return { phase: "None" };

  const reached = marked.filter(({ mark }) => mark?.stage === "called" || mark?.stage === "done");
  const progressAt = Math.max(0, ...reached.map(({ mark }) => mark?.at ?? 0));
  const standing = { phase: "Running", progressAt, failure: failureAmong(situation, marked) } as const;
  if (freeze.check(situation, causesOf(situation, open))) return { ...standing, paused: true };
  const touched = reached.map(({ pod }) => pod);
  if (troubleOf(situation, touched).crashing > state.health.before.crashing) return standing;

  // Another look is at work on them, unless its marks have stopped coming.
  const lastMark = Math.max(0, ...marked.map(({ mark }) => mark?.at ?? 0));
  if (left.some(({ mark }) => mark?.stage === "hurried") && now < lastMark + SILENCE) return standing;
  // While one pod refuses, the others are left alone.
  const refusing = left.filter(({ mark }) => mark?.stage === "refused" || mark?.stage === "nokill");
  const candidates = (refusing.length > 0 ? refusing : left)
    .filter(({ pod }) => pod.state !== "unstarted")
    .map((each) => ({ ...each, due: dueAt(each, open, delay) }))
    .sort((a, b) => a.due - b.due || (a.pod.name < b.pod.name ? -1 : 1));
  // The first goes alone, so that only one pod meets a broken file.
  const due = candidates.filter((each) => each.due <= now).slice(0, reached.length > 0 ? PODS_AT_ONCE : 1);
  if (due.length === 0) {
    const [first] = candidates;
    return first && first.mark?.stage !== "missed"
      ? { ...standing, paused: true, until: first.due }
      : standing;
  }
  const pods = due.map(({ pod }) => pod.name);
  const effect = { type: "ReloadPods", id, pods, certainFrom: open.at + delay } as const;
  // A pod that was missed is left to a timer, or it could keep one request busy for good.
  const goesOn = due.some(({ mark }) => mark?.stage !== "missed");
  return {
    ...standing,
    next: {
      action: "reload",
      reason: "Reloading",
      effect,
      on: pods.join(", "),
      ...(goesOn && { requeueAt: now }),
    },
  };
}

/**
 * Leaves the pods running, and has each reload its files. An annotation on each pod is its only further state, so it goes on
 * after any crash, and instances that race can only repeat a reload.
 */
export const reload: Strategy<"reload", "Reloading"> = {
  name: "reload",
  marker: "reload",
  fits: () => true,
  words: { doing: "Reloading the pods", does: "reloads", did: "Reloaded", would: "reload" },
  reasons: { Reloading: { words: "reloading § after the change to …" } },
  actsOnPods: true,
  keepsPods: true,
  unseenByController: true,
  offer(situation, owed) {
    const { pacing, forced } = situation;
    if (!pacing.reload || forced) return { takes: false };
    const why = whyRestart(situation, owed);
    if (why) return { takes: false, why };
    const lacking =
      ask(situation, { evidence: "reloadAccess", how: pacing.reload.how }) ??
      (healthOf(situation).length === 0 && pacing.available > 0 ? "reroll cannot see its pods" : undefined);
    return lacking ? { takes: false, why: lacking, warns: true } : { takes: true };
  },
  // A restart would take down an app that has refused the file.
  isAbandoned: ({ pacing, state: { health } }) =>
    !pacing.reload && health.phase !== "Soaking" && health.failure?.kind !== "refused",
  start: ({ now }) => ({ patch: { type: "PatchWorkload", annotations: {} }, requeueAt: now }),
  advance,
};
