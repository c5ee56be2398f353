import { causesOf, compare, ownLabel, sourcesOf } from "../decision/compare.ts";
import type { Queue, Snapshot, Upstream } from "../decision/snapshot.ts";
import { quote } from "../policy/annotations.ts";
import { policyOf } from "../policy/policy.ts";
import { isCause } from "../state/causes.ts";
import { parseFlight, parseWaiting, tagOf } from "../labels/pacing.ts";
import { AFTER, IN_FLIGHT, WAITING } from "../names.ts";
import { type Workload, workloadId } from "../workloads/workload.ts";
import type { Context } from "./context.ts";
import { observe } from "./observe.ts";
import type { Round } from "./reads.ts";
import { declarationOf } from "./subject.ts";

// What the gates need to know of other workloads.

export function readQueues(
  round: Round,
  workload: Workload,
  snapshot: Snapshot,
  sources: string[],
): Promise<Queue[]> {
  const waiting = parseWaiting(ownLabel(snapshot, WAITING));
  const queues = snapshot.dependencies
    .filter(({ source }) => sources.includes(source))
    .map(async ({ source, label }): Promise<Queue> => {
      const consumers = await round.consumers(workload.namespace, label);
      const flights = consumers.flatMap((each) => {
        const flight = parseFlight(each.labels[IN_FLIGHT]);
        const counts = flight && each.uid !== workload.metadata.uid && isCause(flight.causes, source);
        return counts ? [{ workload: workloadId(each), tag: tagOf(each.uid), state: flight.state }] : [];
      });
      const culpritGone =
        waiting?.reason === "Halted" && !consumers.some(({ uid }) => tagOf(uid) === waiting.other);
      return { source, consumers: consumers.length, flights, culpritGone };
    });
  return Promise.all(queues);
}

/** The workloads that `reroll.dev/after` names, and a mistake for each entry that names none. */
export async function predecessors(
  { options, kinds }: Context,
  round: Round,
  workload: Workload,
): Promise<{ found: Workload[]; mistakes: string[] }> {
  const found: Workload[] = [];
  const mistakes: string[] = [];
  for (const entry of policyOf(declarationOf(workload), options).pacing.after) {
    const named = kinds.parseName(entry);
    const other = named && (await round.neighbour({ ...named, namespace: workload.namespace }));
    const why = named ? "There is no such workload in this namespace" : "Write it like deployment/NAME";
    if (other) found.push(other);
    else mistakes.push(`${AFTER}: ${quote(entry)} is skipped. ${why}.`);
  }
  return { found, mistakes };
}

export async function readUpstreams(
  context: Context,
  round: Round,
  workload: Workload,
  snapshot: Snapshot,
  sources: string[],
): Promise<Upstream[]> {
  const owed = snapshot.dependencies.filter(({ source }) => sources.includes(source));

  /** `undefined` for a workload that has no share in the change. */
  const readiness = async (other: Workload): Promise<"owes" | "busy" | "ready" | undefined> => {
    const state = compare((await observe(context, round, other)).snapshot);
    const owes = sourcesOf([...state.changed, ...causesOf(state, state.pending)]);
    if (owes.some((source) => sources.includes(source))) return "owes";
    if (sourcesOf(causesOf(state, state.rolling)).some((source) => sources.includes(source))) return "busy";
    const sharesKey = state.tracked.some(({ source, keys }) =>
      Object.keys(owed.find((each) => each.source === source)?.keys ?? {}).some((key) =>
        Object.hasOwn(keys, key),
      ),
    );
    if (!sharesKey) return undefined;
    return state.workload.rolloutUnderWay ? "busy" : "ready";
  };

  const pathBack = async (other: Workload, seen: Set<string>): Promise<string[] | null> => {
    const id = workloadId(other);
    if (id === workloadId(workload)) return [id];
    if (seen.has(id) || (await readiness(other)) !== "owes") return null;
    seen.add(id);
    for (const next of (await predecessors(context, round, other)).found) {
      const path = await pathBack(next, seen);
      if (path) return [id, ...path];
    }
    return null;
  };

  const upstreams: Upstream[] = [];
  for (const other of (await predecessors(context, round, workload)).found) {
    const state = await readiness(other);
    const path = state === "owes" ? await pathBack(other, new Set()) : null;
    if (state)
      upstreams.push({
        workload: workloadId(other),
        ready: state === "ready",
        cycle: path && [workloadId(workload), ...path],
      });
  }
  return upstreams;
}
