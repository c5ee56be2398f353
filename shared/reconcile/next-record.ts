import type { Decision } from "../decision/decide.ts";
import type { Facts } from "../decision/facts.ts";
import { type Standing, unpinnedNote } from "../decision/status.ts";
import type { Observation } from "../facts/observe.ts";
import { parseSelector } from "../policy/annotations.ts";
import { indexLabel } from "../record/index-labels.ts";
import type { Condition } from "../record/record.ts";
import {
  conditionAfter,
  type Memory,
  RECORD_FORMAT,
  type RecordStatus,
  regionsOf,
} from "../record/record.ts";
import type { Draft } from "../record/store.ts";
import { MISSING } from "../sources/read.ts";
import { MINUTE } from "../time.ts";
import type { Acted } from "./act.ts";
import { nextDependencies } from "./next-dependencies.ts";
import { nextRolls } from "./next-rolls.ts";

const LONGEST_DETAIL = 1024;
/** Without a person, nothing will change these. */
const STALLED: Standing["state"][] = ["held", "failed", "reverted", "stale"];
const UNCERTAIN: Standing["state"][] = ["unproven", "possibly stale", "sent"];

/** `Ready` says that the workload is fresh. `Stalled` is there only while it is true. */
function conditionsOf(
  { state, reason, detail }: Standing,
  now: number,
  before: RecordStatus | undefined,
): RecordStatus["conditions"] {
  const message = detail.slice(0, LONGEST_DETAIL);
  const condition = (type: string, status: Condition["status"]): Condition =>
    conditionAfter(before?.conditions, { type, status, reason, message }, now);
  return [
    condition("Ready", state === "fresh" ? "True" : UNCERTAIN.includes(state) ? "Unknown" : "False"),
    ...(STALLED.includes(state) ? [condition("Stalled", "True")] : []),
  ];
}

/** An approval lasts while its roll waits, and a forced sync until its roll is made. */
function handledAfter(
  { spec, status }: Memory,
  { next, reason, caughtUp }: Decision,
): RecordStatus["handled"] {
  const stays = (name: string, at: number): boolean => {
    if (caughtUp) return ["resume", "vouch", "undo"].includes(name) || at > next.lastRollAt;
    if (name === "approval") return next.change.phase !== "None";
    return name === "sync" && spec.sync?.force === true && reason === "Settling";
  };
  const done = Object.entries(spec).flatMap(([name, request]) =>
    request && !stays(name, request.at) ? [[name, request.at]] : [],
  );
  return done.length > 0 ? { ...status.handled, ...Object.fromEntries(done) } : status.handled;
}

/** A workload that has only just been made has asked from its start. */
function pinnedSince({ workload, now }: Facts, before: RecordStatus | undefined): number {
  return before?.pinnedSince ?? (!before && now < workload.createdAt + MINUTE ? workload.createdAt : now);
}

/** The record that a decision leaves. */
export function nextRecord(
  { subject: { memory, brakes }, index, contents, reload, traces }: Observation,
  facts: Facts,
  { decision, workload }: Acted,
  standing: Standing,
): Draft {
  const before = memory?.status;
  const { state, reason, detail } = standing;
  const isUnfinished = decision.next.change.phase !== "None" || decision.next.rollout.phase !== "None";
  const former = (decision.next.proof.former ?? []).flatMap((id) => parseSelector(id) ?? []).map(indexLabel);
  return {
    index: [...index, ...former],
    spec: memory?.spec ?? {},
    status: {
      format: RECORD_FORMAT,
      state,
      reason,
      detail: [detail, unpinnedNote(facts)].filter(Boolean).join("; ").slice(0, LONGEST_DETAIL) || undefined,
      since: before?.state === state && before.reason === reason ? before.since : facts.now,
      conditions: conditionsOf(standing, facts.now, before),
      due: decision.due,
      trace: isUnfinished ? traces[0] : undefined,
      workloadVersion: workload.metadata.resourceVersion,
      sourceVersions: Object.fromEntries(
        [...(facts.evidence.formerDependencies ?? []), ...contents].map(({ source, version }) => [
          source,
          version ?? MISSING,
        ]),
      ),
      template: decision.caughtUp ? decision.next.template : workload.template.fingerprint,
      via: workload.via?.name,
      // A forced roll takes the number of pods as it is.
      podCount: workload.kind.ownsPods ? workload.progress[facts.forced ? "existing" : "desired"] : undefined,
      ...regionsOf(decision.next),
      brakes: brakes.length > 0 ? brakes : undefined,
      pinnedSince: facts.workload.pins && pinnedSince(facts, before),
      reload,
      dependencies: nextDependencies(facts, decision, contents, before?.dependencies ?? []),
      rolls: nextRolls(facts, decision, before?.rolls ?? []),
      handled: memory && handledAfter(memory, decision),
      outbox: before?.outbox,
    },
  };
}
