import type { AllEvidence } from "../decision/inputs.ts";
import type { Question } from "../decision/questions.ts";
import { unless } from "../kube/api-error.ts";
import type { ApiClient } from "../kube/client.ts";
import type { StringMap } from "../kube/metadata.ts";
import { PODS } from "../kube/resources.ts";
import { matchesLabels, parseLabelSelector } from "../kube/selector.ts";
import type { Copies, Has } from "../record/state.ts";
import { MISSING } from "../sources/read.ts";
import { sourceId } from "../sources/source.ts";
import { referencesOf } from "../workloads/pod-spec.ts";
import { heldBy, podSchema } from "../workloads/pods.ts";
import type { Cluster } from "./cluster.ts";
import type { FirstStarts } from "./first-starts.ts";
import { nodeCopyHas } from "./node-copy.ts";
import type { Observation } from "./observe.ts";
import type { Reads } from "./reads.ts";
import { stateOf } from "./tracked.ts";

// The pods of a namespace that make their nodes keep a copy of a source, whoever owns them.

interface Holder {
  sources: string[];
  required: string[];
  node: string;
  labels: StringMap;
  terminating: boolean;
  starts: number[];
  version: number;
}

async function listHolders(api: ApiClient, namespace: string, only?: string[]): Promise<Holder[]> {
  const asHolder = podSchema.transform((pod): Holder[] => {
    const { metadata, spec, status } = pod;
    const sources = [...new Set(heldBy(pod))].filter((source) => only?.includes(source) ?? true);
    if (sources.length === 0) return [];
    return [
      {
        sources,
        required: referencesOf(spec).flatMap((each) => (each.required ? sourceId(each) : [])),
        node: spec.nodeName ?? "",
        labels: metadata.labels,
        terminating: metadata.deletionTimestamp !== undefined,
        starts: status.starts,
        version: Number(metadata.resourceVersion),
      },
    ];
  });
  return (await api.list({ resource: PODS, namespace }, asHolder, { query: { limit: 500 } })).flat();
}

/** Then it is no surprise that a pod which can do without the source is older than that. */
function wasSeenMissing({ snapshot }: Observation, source: string): boolean {
  return snapshot.state.timelines[source]?.version === MISSING;
}

export async function readHolders(
  { api }: Cluster,
  reads: Reads,
  observation: Observation,
  { sources, unseen }: Extract<Question, { evidence: "holders" }>,
): Promise<AllEvidence["holders"]> {
  const { workload } = observation.subject;
  const { namespace } = workload;
  const selector = parseLabelSelector(workload.selector);
  const asked = observation.read.filter(({ dependency }) => unseen.includes(sourceId(dependency)));
  const holders: NonNullable<AllEvidence["holders"]> = [];
  for (const { version: podVersion, required, labels, ...holder } of await listHolders(
    api,
    namespace,
    sources,
  )) {
    const copies: Record<string, Has> = {};
    for (const { dependency, version } of asked) {
      const id = sourceId(dependency);
      const source = holder.sources.includes(id) && (await reads.sourceAt(namespace, dependency, version));
      const requires = required.includes(id);
      const starts = requires || !wasSeenMissing(observation, id) ? holder.starts : [];
      const pod = { node: holder.node, version: podVersion, starts, requires };
      if (source) copies[id] = await nodeCopyHas(reads.history, namespace, dependency, source, pod);
    }
    holders.push({ ...holder, own: selector !== undefined && matchesLabels(selector, labels), copies });
  }
  return holders;
}

/** By a list from no earlier than `since`. */
async function readFirstStarts(
  { api, firstStarts }: Cluster,
  namespace: string,
  since: number,
): Promise<FirstStarts["bySource"]> {
  const known = firstStarts.get(namespace);
  if (known && known.at >= since) return known.bySource;
  const found: FirstStarts = { at: api.now(), bySource: new Map() };
  const holders = await unless([403], listHolders(api, namespace));
  for (const { sources, required, starts } of holders ?? [])
    for (const source of sources) {
      const first = found.bySource.get(source) ?? { any: Infinity, required: Infinity };
      found.bySource.set(source, {
        any: Math.min(first.any, ...starts),
        required: Math.min(first.required, ...(required.includes(source) ? starts : [])),
      });
    }
  if (holders) firstStarts.set(namespace, found);
  return found.bySource;
}

export async function readCopySigns(
  cluster: Cluster,
  reads: Reads,
  observation: Observation,
  sources: string[],
): Promise<AllEvidence["copySigns"]> {
  const { namespace } = observation.subject.workload;
  const made = observation.snapshot.dependencies.flatMap(({ source, createdAt }) =>
    createdAt && sources.includes(source) ? { source, createdAt } : [],
  );
  const latest = Math.max(...made.map(({ createdAt }) => createdAt));
  const [starts, records] = await Promise.all([
    made.length > 0 ? readFirstStarts(cluster, namespace, latest) : undefined,
    reads.recordsOfCopies(namespace),
  ]);
  const isOutlived = ({ source, createdAt }: (typeof made)[number]): boolean =>
    (starts?.get(source)?.[wasSeenMissing(observation, source) ? "required" : "any"] ?? createdAt) <
    createdAt;
  const noted = (kind: "cached" | "unproven"): Copies[] =>
    records.flatMap((record) => {
      const copies = stateOf(record).nodeCopies[kind];
      const causes = copies?.causes.filter((source) => sources.includes(source)) ?? [];
      return causes.length > 0 ? { ...copies, causes } : [];
    });
  return {
    outlived: made.filter(isOutlived).map(({ source }) => source),
    cached: noted("cached"),
    unproven: noted("unproven"),
  };
}
