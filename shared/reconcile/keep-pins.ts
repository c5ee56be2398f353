import type { V1OwnerReference } from "@kubernetes/client-node";
import type { Decision } from "../decision/decide.ts";
import { allPods, hasOf } from "../decision/pods.ts";
import { isInDoubt } from "../decision/proof.ts";
import { withEvidence } from "../facts/evidence.ts";
import { isSameContent } from "../facts/last-good.ts";
import { firstMistakes, MOST_PINNED_BYTES } from "../facts/limits.ts";
import type { Observation } from "../facts/observe.ts";
import type { PinFacts } from "../facts/pin-facts.ts";
import { namesPin } from "../facts/pin-facts.ts";
import type { Reads } from "../facts/reads.ts";
import type { Subject } from "../facts/subject.ts";
import { unless } from "../kube/api-error.ts";
import type { Metadata } from "../kube/metadata.ts";
import { metadataOnly } from "../kube/metadata.ts";
import { REPLICA_SETS, SECRETS } from "../kube/resources.ts";
import { PIN_OF } from "../names.ts";
import type { State } from "../record/state.ts";
import type { Dependency } from "../sources/dependency.ts";
import { consumedEntries } from "../sources/dependency.ts";
import { makePin } from "../sources/make-pin.ts";
import type { Pin } from "../sources/pin.ts";
import { isPinName, isPinOf, pinOf, readPins } from "../sources/pin.ts";
import type { SourceEntry } from "../sources/source.ts";
import { sourceId } from "../sources/source.ts";
import { wholeSecond } from "../time.ts";
import { referencesOf } from "../workloads/pod-spec.ts";
import type { Pod } from "../workloads/pods.ts";
import type { Revision } from "../workloads/revisions.ts";
import { revisionsResource } from "../workloads/revisions.ts";
import type { Context } from "./context.ts";
import type { RerollEvent } from "./event.ts";
import { SWEEP } from "./event.ts";
import { warnAbout } from "./report.ts";

// The webhook pins a revision with its first pod. This sees to the rest: revisions that it missed, and copies that are no longer needed.

function ownerFor({ workload }: Subject, { metadata: { name, uid } }: Revision): V1OwnerReference {
  const isReplicaSet = revisionsResource((workload.via ?? workload).kind) === REPLICA_SETS;
  return { apiVersion: "apps/v1", kind: isReplicaSet ? "ReplicaSet" : "ControllerRevision", name, uid };
}

/** What the present revision's pods have of a source, where that is known: the pin that they name, or else its present values. */
async function entriesInPods(
  context: Context,
  reads: Reads,
  observation: Observation,
  part: Dependency,
  pods: Pod[],
): Promise<SourceEntry[] | undefined> {
  const { subject, read } = observation;
  const { namespace } = subject.workload;
  const id = sourceId(part);
  const [named] = pods.flatMap((pod) => namesPin(pod, part) ?? []);
  const restored = named && (await reads.source(namespace, named)).source;
  if (restored?.immutable && PIN_OF in restored.labels) return restored.entries;
  const havePresent = await withEvidence(context, reads, observation, (facts) => {
    const dependency = facts.tracked.find(({ source, missing }) => source === id && missing.length === 0);
    return allPods(facts)
      .filter(({ current, leaving }) => current && !leaving)
      .map((pod) => dependency && !isInDoubt(hasOf(facts, pod, dependency)));
  });
  if (!havePresent.every(Boolean)) return undefined;
  const source = await reads.sourceAt(
    namespace,
    part,
    read.find(({ dependency }) => sourceId(dependency) === id)?.version,
  );
  return consumedEntries(part, source?.entries ?? []);
}

/** Resolves to a sentence for each source that could not be pinned. */
async function pinRunning(
  context: Context,
  reads: Reads,
  observation: Observation,
  pins: PinFacts,
  { kept }: State,
): Promise<string[]> {
  const { subject } = observation;
  const revision = pins.revisions.find(({ metadata }) => metadata.uid === pins.workload.revision);
  const pods = (await observation.pods()).filter(({ current, goneBy }) => current && !goneBy);
  const problems: string[] = [];
  let room = MOST_PINNED_BYTES;
  for (const part of pods.length > 0 ? pins.lacking : []) {
    const entries =
      revision &&
      !kept.includes(sourceId(part)) &&
      (await entriesInPods(context, reads, observation, part, pods));
    if (!entries) continue;
    room -= entries.reduce((sum, { value }) => sum + value.length, 0);
    const place = { ...part, namespace: subject.workload.namespace };
    const refusal =
      room < 0
        ? "a revision's pins may hold 16 MiB in all"
        : await makePin(context.api, await reads.freshKey(), place, ownerFor(subject, revision), entries);
    if (refusal)
      problems.push(`${sourceId(part)} is not pinned, since ${refusal}. Its next change cannot be undone.`);
  }
  return problems;
}

/** The pods that the webhook should have pinned. One from before pins were asked for, or from before its source or that one's consent, is excused. */
function missedPods({ subject, snapshot }: Observation, { strays }: PinFacts): string[] {
  const since = subject.memory?.status.pinnedSince ?? snapshot.now;
  const missed = snapshot.dependencies.flatMap(({ source, createdAt, editedAt = 0 }) =>
    (strays.get(source) ?? []).filter(
      (pod) => createdAt !== undefined && pod.createdAt >= wholeSecond(since) && pod.createdAt > editedAt,
    ),
  );
  const [first] = missed.map(({ name }) => name).sort();
  return first
    ? [
        `The pod ${first} has started without its pins, as happens while the pin function is down. Delete it to have it pinned.`,
      ]
    : [];
}

/** Deletes the copies of Secrets, but for the revisions that have pods, the present one, and the last good ones with other values. */
async function pruneSecrets(
  { api }: Context,
  reads: Reads,
  observation: Observation,
  { revisions, workload }: PinFacts,
  { passed }: State,
): Promise<void> {
  const { subject } = observation;
  const { namespace } = subject.workload;
  const all = revisions.map(({ metadata }) => metadata.uid);
  const earlier = [...new Set([...passed.filter((uid) => all.includes(uid)), ...all])].filter(
    (uid) => uid !== workload.revision,
  );
  if (earlier.length <= subject.pinHistory) return;
  const key = await reads.freshKey();
  const pins = await readPins(api, namespace, all, ["Secret"]);
  const kept = subject.pinned.flatMap((part) => {
    const [present, ...others] = [workload.revision ?? "", ...earlier].map((uid) =>
      pinOf(key, pins, uid, part),
    );
    const differs = (pin: Pin): boolean =>
      !isSameContent(key, { dependency: part, part, entries: undefined }, pin.entries, present?.entries);
    // A release or a restart must not push out the copy that an undo needs.
    const found = others.filter((pin) => pin !== undefined);
    return [...found.filter(differs), ...found.filter((pin) => !differs(pin))]
      .slice(0, subject.pinHistory)
      .map(({ name }) => name);
  });
  // The last revision may have read a Secret that this one does not.
  const isSpared = ({ name, labels }: Metadata): boolean =>
    kept.includes(name) ||
    (earlier.slice(0, subject.pinHistory).includes(labels[PIN_OF] ?? "") &&
      !subject.pinned.some((part) => isPinOf({ kind: "Secret", name }, part)));
  const query = { labelSelector: `${PIN_OF} in (${earlier.join()})` };
  const copies = await api.list({ resource: SECRETS, namespace }, metadataOnly, {
    metadataOnly: true,
    query,
  });
  const used = (await observation.pods()).flatMap(({ spec }) => referencesOf(spec).map(({ name }) => name));
  for (const { name, uid } of copies.filter(
    (each) => isPinName(each.name) && !isSpared(each) && !used.includes(each.name),
  ))
    await api.delete({ resource: SECRETS, namespace, name }, { preconditions: { uid } });
}

/** Call it once a decision that has left the pod template alone is stored. */
export async function keepPins(
  context: Context,
  reads: Reads,
  trigger: RerollEvent,
  observation: Observation,
  { next }: Decision,
): Promise<void> {
  const { pins, subject, snapshot } = observation;
  if (!pins?.workload.revision || context.options.dryRun) return;
  const problems = pins.lacking.length > 0 ? await pinRunning(context, reads, observation, pins, next) : [];
  for (const problem of firstMistakes(problems.length > 0 ? problems : missedPods(observation, pins))) {
    context.metrics.unpinned(subject.workload.namespace);
    await warnAbout(context, subject.workload, "Unpinned", problem);
  }
  const hasPassed = next.passed[0] === pins.workload.revision && next.rollout.phase === "None";
  const isDue = hasPassed && (trigger.type === SWEEP || snapshot.state.passed[0] !== next.passed[0]);
  if (isDue && subject.pinned.some(({ kind }) => kind === "Secret"))
    await unless([403], pruneSecrets(context, reads, observation, pins, next));
}
