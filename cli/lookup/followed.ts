import { timelineOf } from "../../shared/decision/facts.ts";
import { allPods } from "../../shared/decision/pods.ts";
import { isInDoubt, podHas, worst } from "../../shared/decision/proof.ts";
import { isSound } from "../../shared/decision/status.ts";
import { ofDatedKey } from "../../shared/decision/timeline.ts";
import { withEvidence } from "../../shared/facts/evidence.ts";
import { OverLimit } from "../../shared/facts/limits.ts";
import type { Subject } from "../../shared/facts/subject.ts";
import { hasStatus } from "../../shared/kube/api-error.ts";
import { type RecordedDependency, type RecordStatus, stateIn } from "../../shared/record/record.ts";
import type { Has } from "../../shared/record/state.ts";
import { lastedUntil } from "../../shared/record/timeline.ts";
import { isApplied } from "../../shared/sources/read.ts";
import type { Lookup } from "./lookup.ts";
import type { Target } from "./target.ts";

/** From when and up to when the target had the value before a workload's last change. */
export interface LastChange {
  from: number;
  until: number;
}

/** What reroll's record of a workload shows. */
export interface Followed {
  /** By pod. `*` stands for pods that cannot be seen. */
  has: Map<string, Has>;
  /** A roll for the target is owed, under way or has failed. */
  isOpen: boolean;
  /** A node may keep an earlier source with this name, so the dates in the present one prove nothing. */
  mayBeCopied: boolean;
  lastChange: LastChange | undefined;
}

function lastChangeOf(
  { rolls }: RecordStatus,
  entry: RecordedDependency,
  { key, version }: Pick<Target, "key" | "version">,
): LastChange | undefined {
  const { owed, timeline, digest } = entry;
  // A write that the record has yet to see may have put the value back.
  if (!timeline || timeline.version !== version) return undefined;
  const [rolled] = rolls.flatMap((roll) =>
    roll.changes.filter(({ source }) => source === entry.source).map(({ keys }) => ({ ...roll, keys })),
  );
  // `owed` can be about an earlier value, as while the source is away.
  const isOwed = owed?.digest === timeline.digest;
  const open = isOwed ? { ...owed, unchangedUntil: lastedUntil(timeline, digest) } : undefined;
  const last = timeline.digest === digest ? rolled : open;
  const isAbout = !key || [key, `+${key}`].some((each) => last?.keys?.split(", ").includes(each));
  return last && isAbout
    ? { from: last.unchangedSince || Infinity, until: last.unchangedUntil ?? 0 }
    : undefined;
}

/** It is `undefined` if reroll does not follow the source `id` for this workload. */
export async function followed(
  lookup: Lookup,
  subject: Subject,
  { source, version, key }: Target,
  id: string,
): Promise<Followed | undefined> {
  const status = subject.memory?.status;
  const entry = status?.dependencies.find((each) => each.source === id && !each.ignored);
  if (!subject.optIn.enabled || !status || !entry) return undefined;
  // A workload's other sources, and its pins, may be beyond the user's rights. Then only a record of this very version tells.
  const isVouched =
    isSound(status.state) &&
    !status.proof?.causes.includes(id) &&
    status.template === subject.workload.template.fingerprint &&
    status.sourceVersions?.[id] === version;
  const lastChange = lastChangeOf(status, entry, { key, version });
  const fromRecord = {
    has: new Map([["*", isVouched ? "present" : "unknown"] as const]),
    isOpen: !isSound(status.state),
    mayBeCopied: stateIn(status).nodeCopies.unproven?.causes.includes(id) === true,
    lastChange,
  };
  try {
    const preview = await lookup.preview(subject);
    const { facts, decision } = preview;
    const dependency = facts.tracked.find((each) => each.source === id);
    if (!dependency) return undefined;
    if (isVouched && (dependency.pin ?? (entry.pinned && "unknown")) === "unknown") return fromRecord;

    const { rollout, change, nodeCopies } = decision.next;
    const isUnderWay = [rollout.phase === "None" ? undefined : rollout, nodeCopies.cached].some((part) =>
      part?.causes.includes(id),
    );
    // Where only other keys have changed, the content before has the present value of this one.
    const isSpared =
      key !== null &&
      dependency.changes &&
      !dependency.pin &&
      !Object.values(dependency.changes).flat().includes(key);
    // With no pins, whatever pod comes next gets the present value. So the pods decide, if there are none or a gate keeps them.
    const { desired, available } = facts.pacing;
    // A node's copy of an immutable source is noted only with the roll.
    const isKeptAtGate = change.gate && available >= desired && !nodeCopies.immutable?.includes(id);
    const goesByPods = !facts.workload.pins && (desired === 0 || isKeptAtGate);
    const isOwed = change.pending?.causes.includes(id) && !goesByPods;
    const mayBeCopied = nodeCopies.unproven?.causes.includes(id) === true;
    const isCached = decision.reason === "Cached" && decision.sources.includes(id);
    const ofNode = isCached ? "unknown" : mayBeCopied ? "unproven" : "present";
    const isDated = key !== null && source !== undefined && !isApplied(source, key);
    const has = await withEvidence(lookup.context, lookup.reads, preview, (all) => {
      const timeline = isDated ? ofDatedKey(timelineOf(all, dependency)) : timelineOf(all, dependency);
      return allPods(all).map((pod) => {
        const hasEarlier =
          isSpared && podHas(pod, { ...dependency, digest: entry.digest }, timeline, all.now);
        const hasNow = dependency.gone ? "present" : podHas(pod, dependency, timeline, all.now);
        return [
          pod.uid || "*",
          worst([hasEarlier && !isInDoubt(hasEarlier) ? hasEarlier : hasNow, ofNode]),
        ] as const;
      });
    });
    const isOpen = dependency.pin === "older" || isUnderWay || Boolean(isOwed && !isSpared);
    return { has: new Map(has), isOpen, mayBeCopied, lastChange };
  } catch (error) {
    if (hasStatus(error, 403) || error instanceof OverLimit) return fromRecord;
    throw error;
  }
}
