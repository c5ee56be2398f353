import { LRUCache } from "lru-cache";
import { isKeptOn } from "../../shared/decision/node-copies.ts";
import { podHas, worst } from "../../shared/decision/proof.ts";
import { describeError } from "../../shared/errors.ts";
import { podEvidence, readsOf } from "../../shared/facts/pod-facts.ts";
import { Reads } from "../../shared/facts/reads.ts";
import { ownerOf, readOwner, stateOf } from "../../shared/facts/tracked.ts";
import { hasStatus } from "../../shared/kube/api-error.ts";
import { parseSelector } from "../../shared/policy/annotations.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import type { RecordedDependency, WorkloadRecord } from "../../shared/record/record.ts";
import type { Copies, Has } from "../../shared/record/state.ts";
import { isPinOf } from "../../shared/sources/pin.ts";
import { sourceId } from "../../shared/sources/source.ts";
import { SECOND } from "../../shared/time.ts";
import { referencesOf } from "../../shared/workloads/pod-spec.ts";
import { type Pod, readAllPods } from "../../shared/workloads/pods.ts";
import { isCurrent, readRevisions } from "../../shared/workloads/revisions.ts";
import { count } from "../lookup/output.ts";
import type { Mirror } from "./mirror.ts";
import type { PodsView, PodView } from "./views.ts";

const MOST_PODS = 100;
const recent = new LRUCache<string, Promise<PodsView>>({ max: 100, ttl: 3 * SECOND });

function healthOf({ goneBy, obstacle, exits, ready }: Pod): string {
  const exited =
    exits &&
    `exited ${count(exits.count, "time")}, last ${exits.outOfMemory ? "out of memory" : `with code ${exits.code}`}`;
  if (goneBy) return "terminating";
  return obstacle?.said ?? [ready ? "ready" : "not ready", exited].filter(Boolean).join(", ");
}

/** What a pin holds, as far as the record tells. The pin itself is a Secret or a ConfigMap, and is not read. */
function pinHas(record: WorkloadRecord, { source, owed, timeline }: RecordedDependency, pod: Pod): Has {
  const { kept, rollout, proof } = stateOf(record);
  if (record.status?.state === "fresh") return "present";
  if (pod.current && kept.includes(source)) return "older";
  if (pod.current && !owed && rollout.phase !== "Reverted" && !proof.causes.includes(source))
    return "present";
  const isNewValue = timeline?.past.length && timeline.past.every(({ digest }) => digest !== timeline.digest);
  return isNewValue && pod.createdAt < timeline.since ? "older" : "unknown";
}

async function whatItHas(
  context: Context,
  record: WorkloadRecord,
  entry: RecordedDependency,
  pod: Pod,
): Promise<PodView["values"][number]> {
  const { source, timeline } = entry;
  const ref = parseSelector(source);
  const pin = ref && referencesOf(pod.spec).find((each) => isPinOf(each, ref))?.name;
  if (pin) return { source, pin, has: pinHas(record, entry, pod) };
  if (!timeline) return { source, pin, has: "unknown" };
  const dependency = ref && { ...ref, references: [], excludedKeys: [] };
  const read = dependency ? [{ dependency, version: timeline.version, seenAt: timeline.seenAt }] : [];
  const evidence = await podEvidence(new Reads(context), record.metadata.namespace, pod, read);
  const declared = !readsOf(pod).some((each) => sourceId(each) === source);
  const has = podHas(evidence, { source, digest: timeline.digest, declared }, timeline, context.api.now());
  const { cached, unproven } = stateOf(record).nodeCopies;
  const isOnNode = (copies: Copies | undefined): boolean =>
    pod.node ? isKeptOn(copies, source, pod.node) : false;
  return {
    source,
    pin,
    has: worst([has, isOnNode(cached) ? "unknown" : isOnNode(unproven) ? "unproven" : "present"]),
  };
}

function none(problem: string): PodsView {
  return { pods: { rows: [], total: 0 }, revisions: [], problem };
}

async function read(context: Context, record: WorkloadRecord): Promise<PodsView> {
  const ref = ownerOf(context.kinds, record);
  const { workload } =
    (ref && (await context.kinds.named(ref.kind)) && (await readOwner(context, ref, record))) ?? {};
  if (!workload) return none(`${record.workload} cannot be found.`);
  const all = await readAllPods(context.api, workload);
  const dependencies = record.status?.dependencies.filter(({ ignored }) => !ignored) ?? [];
  const isWell = ({ ready, exits, goneBy }: Pod): boolean =>
    Boolean(goneBy) || (ready && (exits?.count ?? 0) < 2);
  const rows = await Promise.all(
    all
      .sort((a, b) => Number(isWell(a)) - Number(isWell(b)) || a.name.localeCompare(b.name))
      .slice(0, MOST_PODS)
      .map(async (pod) => ({
        ...{ name: pod.name, current: pod.current, createdAt: pod.createdAt },
        health: healthOf(pod),
        isWell: isWell(pod),
        values: await Promise.all(dependencies.map((each) => whatItHas(context, record, each, pod))),
      })),
  );
  const revisions = record.status?.pinnedSince ? await readRevisions(context.api, workload) : [];
  return {
    pods: { rows, total: all.length },
    revisions: revisions.map((revision) => {
      const { name, uid } = revision.metadata;
      const current = isCurrent(workload, revision);
      const own = rows.filter((pod) => pod.name.startsWith(`${name}-`) || (current && pod.current));
      const pins = [...new Set(own.flatMap(({ values }) => values.flatMap(({ pin }) => pin ?? [])))];
      return { number: revision.number, name, current, passed: stateOf(record).passed.includes(uid), pins };
    }),
  };
}

/** A workload's pods with what each has of its sources, those in trouble first, and with pins its revisions. */
export async function podsOf({ name, context, view }: Mirror, record: WorkloadRecord): Promise<PodsView> {
  if (!context || view.problem) return none("The pods cannot be read while the cluster cannot be reached.");
  const key = JSON.stringify([name, record.metadata.uid, record.metadata.resourceVersion]);
  const known = recent.get(key);
  if (known) return known;
  const pods = read(context, record).catch((error: unknown) =>
    none(
      hasStatus(error, 403)
        ? "You may not read this workload's pods. The view role allows that."
        : describeError(error),
    ),
  );
  recent.set(key, pods);
  return pods;
}
