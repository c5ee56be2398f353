import pMap from "p-map";
import { allPods, hasOf } from "../../shared/decision/pods.ts";
import { worst } from "../../shared/decision/proof.ts";
import { RerollError } from "../../shared/errors.ts";
import { withEvidence } from "../../shared/facts/evidence.ts";
import { OverLimit } from "../../shared/facts/limits.ts";
import type { Subject } from "../../shared/facts/subject.ts";
import { hasStatus, unless } from "../../shared/kube/api-error.ts";
import { controllerOf } from "../../shared/kube/metadata.ts";
import { matchesLabels, type Requirement } from "../../shared/kube/selector.ts";
import { describeOptIn } from "../../shared/policy/policy.ts";
import type { RecordedChange } from "../../shared/record/record.ts";
import type { Has } from "../../shared/record/state.ts";
import { type Dependency, isConsumed, type SourceSelector } from "../../shared/sources/dependency.ts";
import { sourceId } from "../../shared/sources/source.ts";
import { type ListedPod, listPods, type Pod, podOf, readAllPods } from "../../shared/workloads/pods.ts";
import { CONCURRENCY, type Lookup } from "./lookup.ts";
import { count } from "./output.ts";
import { type Target, unfollowedHas } from "./readers.ts";
import { type Status, statusOf } from "./status.ts";

export interface ConsumerStatus extends Status {
  /** It is certain that every pod has the source's present value. */
  current: boolean;
  /** The pods of which that is not certain. */
  pods: string[];
}

export interface Consumers {
  /** The workloads that name the source, and each other pod that reads it. */
  workloads: ConsumerStatus[];
  /** From each workload whose last change was to the keys that are asked about: by when that was. */
  changedAt: number[];
}

const MOST_NAMED = 5;

/** What reroll's record of a workload shows. `has` is by pod, and empty for pods that cannot be seen. */
interface Followed {
  has: Map<string, Has>;
  /** A roll for the source is owed, under way or has failed. */
  isOpen: boolean;
  changedAt: number | undefined;
}

async function followed(
  lookup: Lookup,
  subject: Subject,
  { version, key }: Target,
  id: string,
): Promise<Followed | undefined> {
  const status = subject.memory?.status;
  const entry = status?.dependencies.find(({ source, ignored }) => source === id && !ignored);
  if (!subject.optIn.enabled || !status || !entry) return undefined;
  // A workload's other sources, and its pins, may be beyond the user's rights. Then only a record of this very version tells.
  const isVouched =
    status.state === "fresh" &&
    status.template === subject.workload.template.fingerprint &&
    status.sourceVersions?.[id] === version;
  const lastChange =
    entry.owed ?? status.rolls.flatMap(({ changes }) => changes).find(({ source }) => source === id);
  const isAbout = ({ keys }: Pick<RecordedChange, "keys">): boolean =>
    !key || [key, `+${key}`].some((each) => keys?.split(", ").includes(each));
  const changedAt = lastChange && isAbout(lastChange) ? entry.timeline?.since : undefined;
  const fromRecord = {
    has: new Map([["*", isVouched ? "present" : "unknown"] as const]),
    isOpen: status.state !== "fresh",
    changedAt,
  };
  try {
    const preview = await lookup.preview(subject);
    const { facts, decision } = preview;
    const dependency = facts.tracked.find(({ source }) => source === id);
    if (!dependency) return undefined;
    const has = await withEvidence(lookup.context, lookup.reads, preview, (all) =>
      allPods(all).map((pod) => [pod.uid || "*", hasOf(all, pod, dependency)] as const),
    );
    const pinsUnread = isVouched && dependency.pin === "unknown";
    const { rollout, change, nodeCopies } = decision.next;
    const parts = [rollout.phase === "None" ? undefined : rollout, change.pending, nodeCopies.cached];
    const isOpen = dependency.pin === "older" || parts.some((part) => part?.causes.includes(id));
    return pinsUnread ? fromRecord : { has: new Map(has), isOpen, changedAt };
  } catch (error) {
    if (hasStatus(error, 403) || error instanceof OverLimit) return fromRecord;
    throw error;
  }
}

function named(pods: string[]): string {
  const more = pods.length > MOST_NAMED ? ` and ${pods.length - MOST_NAMED} more` : "";
  return (
    pods
      .slice(0, MOST_NAMED)
      .map((name) => `pod/${name}`)
      .join(", ") + more
  );
}

async function workloadStatus(
  lookup: Lookup,
  subject: Subject,
  dependency: Dependency,
  target: Target,
): Promise<{ status: ConsumerStatus; pods: Pod[]; changedAt: number | undefined }> {
  const { workload, optIn } = subject;
  const id = sourceId(dependency);
  const [status, known] = [await statusOf(lookup, subject), await followed(lookup, subject, target, id)];
  const pods = await readAllPods(lookup.context.api, workload);
  const answers = await pMap(pods, async (pod) => {
    const own = known && (known.has.get(pod.uid) ?? known.has.get("*") ?? "unknown");
    const rest = await unfollowedHas(lookup, target, pod, dependency, Boolean(known));
    return { name: pod.name, has: worst([own ?? "present", rest ?? "present"]) };
  });
  const behind = answers.filter(({ has }) => has !== "present").map(({ name }) => name);
  const isUnseen =
    pods.length === 0 && workload.progress.available > 0 && (known?.has.get("*") ?? "unknown") !== "present";
  const current = behind.length === 0 && !isUnseen && !known?.isOpen;
  const result = { pods, changedAt: known?.changedAt };
  if (current) return { ...result, status: { ...status, current, pods: [] } };

  const why =
    known && isConsumed(dependency)
      ? ""
      : `, and ${optIn.enabled ? "reroll does not follow that for it" : describeOptIn(optIn)}`;
  const doubt = `${isUnseen ? "its pods" : count(behind.length, "pod")} may be older than the last write to ${id}${why}`;
  const explained =
    known && status.state !== "fresh"
      ? status
      : { ...status, state: "possibly stale" as const, estimate: true, detail: doubt };
  const detail = behind.length > 0 ? `${explained.detail}. Behind: ${named(behind)}` : explained.detail;
  return { ...result, status: { ...explained, detail, current, pods: behind } };
}

/** A pod that reads the source, and belongs to no workload that names it. */
async function podStatus(lookup: Lookup, target: Target, listed: ListedPod): Promise<ConsumerStatus[]> {
  const { name, namespace } = listed.metadata;
  const has = await unfollowedHas(lookup, target, podOf(listed, true));
  if (!has) return [];
  const id = sourceId(target.ref);
  const owner = controllerOf(listed.metadata);
  const whose = owner ? `It belongs to ${owner.kind.toLowerCase()}/${owner.name}` : "It has no owner";
  const words = {
    present: "",
    older: `its pin has older values of ${id}`,
    unknown: `it may be older than the last write to ${id}`,
  };
  const current = has === "present";
  const state = ({ present: "fresh", older: "stale", unknown: "possibly stale" } as const)[has];
  const detail = current ? "" : `${words[has]}. ${whose}`;
  return [
    {
      namespace,
      workload: `pod/${name}`,
      state,
      estimate: has !== "older",
      detail,
      sources: [id],
      current,
      pods: current ? [] : [name],
    },
  ];
}

/** Reads a source for `consumersOf`. It is an error if a named key is missing, and `undefined` if the user may not read it. */
export async function targetIn(
  lookup: Lookup,
  namespace: string,
  { key, ...ref }: SourceSelector,
): Promise<Target | undefined> {
  const reading = await unless([403], lookup.reads.source(namespace, ref));
  if (key && reading?.source?.entries.every((entry) => entry.key !== key))
    throw new RerollError(`${sourceId(ref)} in namespace ${namespace} has no key ${key}.`);
  return reading && { ...reading, namespace, ref, key };
}

/** The dependency of a workload that is on this source, or on one key of it. */
export function dependencyOn(
  { namespace, ref, key }: Pick<Target, "namespace" | "ref" | "key">,
  { workload, policy }: Subject,
): Dependency | undefined {
  return policy.dependencies.find(
    (each) =>
      each.kind === ref.kind &&
      each.name === ref.name &&
      (each.from ?? workload.namespace) === namespace &&
      each.references.some((reference) => !key || (reference.key ?? key) === key),
  );
}

/**
 * Judges every unfinished pod that reads a source or its pin, whoever owns it. `subjects` must have been read before the
 * source, and only those that `selector` matches are shown.
 */
export async function consumersOf(
  lookup: Lookup,
  subjects: Subject[],
  target: Target,
  selector?: Requirement[],
): Promise<Consumers> {
  const consumers = subjects.flatMap((subject) => {
    const dependency = dependencyOn(target, subject);
    return dependency ? { subject, dependency } : [];
  });
  // Before the workloads' own pods, so that no pod that is made in between passes for somebody else's.
  const all = await listPods(lookup.context.api, target.namespace);
  const judged = await pMap(
    consumers,
    ({ subject, dependency }) => workloadStatus(lookup, subject, dependency, target),
    { concurrency: CONCURRENCY },
  );
  const owned = new Set(judged.flatMap(({ pods }) => pods.map(({ uid }) => uid)));
  const others = all.filter(
    ({ metadata }) => !owned.has(metadata.uid) && matchesLabels(selector, metadata.labels),
  );
  const ofOthers = await pMap(others, (pod) => podStatus(lookup, target, pod), { concurrency: CONCURRENCY });
  const shown = judged.filter((_each, i) =>
    matchesLabels(selector, consumers[i]?.subject.workload.metadata.labels ?? {}),
  );
  return {
    workloads: [...shown.map(({ status }) => status), ...ofOthers.flat()],
    changedAt: judged.flatMap(({ changedAt }) => changedAt ?? []),
  };
}
