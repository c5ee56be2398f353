import pMap from "p-map";
import { worst } from "../../shared/decision/proof.ts";
import { isSound, STATE_OF } from "../../shared/decision/status.ts";
import type { Subject } from "../../shared/facts/subject.ts";
import { controllerOf } from "../../shared/kube/metadata.ts";
import { matchesLabels, type Requirement } from "../../shared/kube/selector.ts";
import { describeOptIn } from "../../shared/policy/policy.ts";
import { stateIn } from "../../shared/record/record.ts";
import type { Has } from "../../shared/record/state.ts";
import { type Dependency, isConsumed } from "../../shared/sources/dependency.ts";
import { isApplied } from "../../shared/sources/read.ts";
import { sourceId } from "../../shared/sources/source.ts";
import {
  debuggersOf,
  type ListedPod,
  listPods,
  type Pod,
  podOf,
  readAllPods,
} from "../../shared/workloads/pods.ts";
import { followed, type LastChange } from "./followed.ts";
import { CONCURRENCY, type Lookup } from "./lookup.ts";
import { count } from "./output.ts";
import { declaredBy, mayBeCopied, unfollowedHas } from "./readers.ts";
import { type Status, statusOf } from "./status.ts";
import { dependencyOn, type Target } from "./target.ts";

export interface ConsumerStatus extends Status {
  /** It is certain that every pod has the source's present value. */
  current: boolean;
  /** The pods of which that is not certain. */
  pods: string[];
}

export interface Consumers {
  /** The workloads that name the source, and each other pod that reads it. */
  workloads: ConsumerStatus[];
  /** From each workload whose last change was to the keys that are asked about. */
  changes: LastChange[];
  /** When the oldest consumer was made that keeps no revisions. */
  firstMade: number;
}

const MOST_NAMED = 5;

/** Why pods may lack the present value, although nothing says that they do. */
function doubtAbout({ ref, source, key }: Target, has: Has, isCopied: boolean): string {
  const id = sourceId(ref);
  if (isCopied)
    return `may be older than the last write to ${id}, or have a node's copy of an earlier one (if no immutable one had that name, run reroll vouch ${id})`;
  if (has !== "unproven") return `may be older than the last write to ${id}`;
  const hasDatedKey = !key && source?.entries.some((entry) => !isApplied(source, entry.key));
  const advice = hasDatedKey ? `name the key, as in ${id}:KEY, or restart` : "restart";
  return `may have missed a write to ${id} that left no date (to rule that out, ${advice} and ask again within five minutes)`;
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
): Promise<{ status: ConsumerStatus; pods: Pod[]; lastChange: LastChange | undefined }> {
  const { workload, optIn } = subject;
  const id = sourceId(dependency);
  const [status, known] = [await statusOf(lookup, subject), await followed(lookup, subject, target, id)];
  const pods = await readAllPods(lookup.context.api, workload);
  const answers = await pMap(pods, async (pod): Promise<{ name: string; has: Has }> => {
    const own = known && (known.has.get(pod.uid) ?? known.has.get("*") ?? "unknown");
    const rest = await unfollowedHas(lookup, target, pod, dependency, Boolean(known));
    // A key's own date can prove what a record of the whole source leaves open.
    const isOpen = target.key && !known?.mayBeCopied && (own === "unproven" || own === "unknown");
    const isProven = isOpen && (await unfollowedHas(lookup, target, pod, dependency)) === "present";
    return { name: pod.name, has: isProven ? "present" : worst([own ?? "present", rest ?? "present"]) };
  });
  const behind = answers.filter(({ has }) => has !== "present").map(({ name }) => name);
  const isUnseen =
    pods.length === 0 && workload.progress.available > 0 && (known?.has.get("*") ?? "unknown") !== "present";
  const current = behind.length === 0 && !isUnseen && !known?.isOpen;
  const result = { pods, lastChange: known?.lastChange };
  if (current) return { ...result, status: { ...status, current, pods: [] } };

  const why =
    known && isConsumed(dependency)
      ? ""
      : `. reroll does not restart it for that source${optIn.enabled ? "" : `: ${describeOptIn(optIn)}`}`;
  const who = isUnseen ? "its pods" : behind.length > 0 ? count(behind.length, "pod") : "its next pods";
  const has =
    worst(answers.map((each) => each.has)) === "unproven" && !known?.isOpen ? "unproven" : "unknown";
  const explained =
    known && (!isSound(status.state) || status.reason)
      ? status
      : {
          ...status,
          state: STATE_OF[has],
          estimate: true,
          detail: `${who} ${doubtAbout(target, has, known?.mayBeCopied ?? (await mayBeCopied(lookup, target)))}${why}`,
        };
  const isSent = explained.state === "sent";
  const detail = [
    explained.detail,
    ...(behind.length > 0 ? [`Behind: ${named(behind)}`] : []),
    ...(isSent ? ["Check the app, or restart it"] : []),
  ].join(". ");
  return { ...result, status: { ...explained, detail, current, pods: behind } };
}

/** A pod that reads the source in a way that no workload accounts for. With one that `isOwned`, that is by an ephemeral container. */
async function podStatus(
  lookup: Lookup,
  target: Target,
  listed: ListedPod,
  isOwned: boolean,
): Promise<ConsumerStatus[]> {
  const { name, namespace } = listed.metadata;
  const answers = await Promise.all([
    isOwned ? undefined : unfollowedHas(lookup, target, podOf(listed, true), declaredBy(listed, target.ref)),
    ...debuggersOf(listed).map((pod) => unfollowedHas(lookup, target, pod)),
  ]);
  if (answers.every((each) => !each)) return [];
  const has = worst(answers.flatMap((each) => each ?? []));
  const id = sourceId(target.ref);
  const owner = controllerOf(listed.metadata);
  const whose = owner ? `It belongs to ${owner.kind.toLowerCase()}/${owner.name}` : "It has no owner";
  const why =
    has === "older"
      ? `its pin has older values of ${id}`
      : `it ${doubtAbout(target, has, await mayBeCopied(lookup, target))}`;
  const current = has === "present";
  return [
    {
      namespace,
      workload: `pod/${name}`,
      state: STATE_OF[has],
      estimate: has !== "older",
      detail: current ? "" : `${why}. ${whose}`,
      sources: [id],
      current,
      pods: current ? [] : [name],
    },
  ];
}

/** Only an operator's pods name its sources. While the last has been evicted and the next is yet to come, its record does. */
function isBetweenPods(target: Target, subject: Subject): boolean {
  const { rollout } = stateIn(subject.memory?.status);
  return (
    subject.workload.kind.ownsPods === true &&
    subject.workload.namespace === target.namespace &&
    !dependencyOn(target, subject) &&
    subject.workload.progress.existing === 0 &&
    rollout.phase !== "None" &&
    rollout.causes.includes(sourceId(target.ref))
  );
}

/** By when the source had its present version. A pod that has started since then has that, whoever owns it. */
function firstSeen({ namespace, ref, version, seenAt }: Target, subjects: Subject[]): number {
  return subjects
    .filter(({ workload }) => workload.namespace === namespace)
    .flatMap(({ memory }) => memory?.status.dependencies ?? [])
    .filter(({ source, timeline }) => source === sourceId(ref) && timeline?.version === version)
    .reduce((first, { timeline }) => Math.min(first, timeline?.seenAt ?? first), seenAt);
}

/**
 * Judges every unfinished pod that reads a source or its pin, whoever owns it. `subjects` must have been read before the
 * source, and only those that `selector` matches are shown.
 */
export async function consumersOf(
  lookup: Lookup,
  subjects: Subject[],
  asked: Target,
  selector?: Requirement[],
): Promise<Consumers> {
  const target = { ...asked, seenAt: firstSeen(asked, subjects) };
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
  const selected = all.filter(({ metadata }) => matchesLabels(selector, metadata.labels));
  const ofOthers = await pMap(
    selected,
    (pod) => podStatus(lookup, target, pod, owned.has(pod.metadata.uid)),
    {
      concurrency: CONCURRENCY,
    },
  );
  const between = subjects.filter(
    (each) => isBetweenPods(target, each) && matchesLabels(selector, each.workload.metadata.labels),
  );
  const ofOwners = await pMap(between, async (each) => ({
    ...(await statusOf(lookup, each)),
    current: false,
    pods: [],
  }));
  const shown = judged.filter((_each, i) =>
    matchesLabels(selector, consumers[i]?.subject.workload.metadata.labels ?? {}),
  );
  return {
    workloads: [...shown.map(({ status }) => status), ...ofOwners, ...ofOthers.flat()],
    changes: judged.flatMap(({ lastChange }) => lastChange ?? []),
    firstMade: Math.min(
      ...consumers.flatMap(({ subject: { workload } }) =>
        workload.kind.revisions ? [] : workload.metadata.creationTimestamp,
      ),
    ),
  };
}
