import type { AllEvidence } from "../decision/inputs.ts";
import { PROVIDER_CLASS, sourceId } from "../sources/source.ts";
import type { Cluster } from "./cluster.ts";
import { NEVER } from "./first-uses.ts";
import { blindSince, readFirstStarts, wasSeenMissing } from "./holders.ts";
import { notesOn, readKnownCopies } from "./known-copies.ts";
import type { Observation } from "./observe.ts";
import type { Reads } from "./reads.ts";

/** What speaks for a node's copy of each of `sources`, of which the workload's own record cannot tell. */
export async function readCopySigns(
  cluster: Cluster,
  reads: Reads,
  observation: Observation,
  sources: string[],
): Promise<AllEvidence["copySigns"]> {
  const { snapshot, read, subject } = observation;
  const [{ namespace }, { createdAt: since }] = [subject.workload, snapshot.workload];
  const asked = snapshot.dependencies.filter(({ source }) => sources.includes(source));
  // A kubelet fetches neither what the CSI driver mounts, nor a source of another namespace.
  const fetched = read.filter(({ dependency }) => dependency.kind !== PROVIDER_CLASS && !dependency.from);
  const latest = Math.max(since, ...asked.map(({ createdAt = 0 }) => createdAt));
  const [starts, noting] = await Promise.all([
    readFirstStarts(cluster, namespace, latest),
    reads.recordsOfCopies(namespace),
  ]);

  const signs: AllEvidence["copySigns"] = { suspected: [], cached: [], unproven: [] };
  for (const { source: id, createdAt = 0, immutableSince, origin } of asked) {
    const [first = NEVER, wasMissing] = [starts.get(id), wasSeenMissing(observation, id)];
    const isOutlived =
      blindSince(observation, id) !== undefined ||
      (wasMissing ? first.required : first.read) < createdAt ||
      (!wasMissing && first.held < Infinity && (await reads.firstRead(namespace, id, createdAt)) < createdAt);
    const isDoubted = isOutlived || (immutableSince !== undefined && !wasMissing);
    // Pods that have gone since may have handed a copy on. A workload that reroll knew before has had the time for that.
    const mayBeHandedOn =
      first.held < since || (createdAt > since && !wasMissing) || snapshot.record === "stored";
    const isRecent = (wasMissing && createdAt > 0) || origin?.previous !== undefined;
    const reading = fetched.find(
      ({ dependency }) => (isDoubted || mayBeHandedOn) && sourceId(dependency) === id,
    );
    const source = reading && (await reads.sourceAt(namespace, reading.dependency, reading.version));
    const known = reading && (await readKnownCopies(reads, namespace, reading.dependency, source));
    if (known && !known.complete && (isDoubted || known.goneBy || isRecent)) signs.suspected.push(id);
    const { cached, unproven } = known ?? notesOn(id, noting);
    signs.cached.push(...cached);
    signs.unproven.push(...unproven);
  }
  return signs;
}
