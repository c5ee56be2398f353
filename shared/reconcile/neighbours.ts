import type { AllEvidence } from "../decision/facts.ts";
import { AFTER } from "../decision/gates/order.ts";
import { readPacing } from "../decision/pacing.ts";
import { causesOf, type Situation, sourcesOf } from "../decision/situation.ts";
import { quote } from "../policy/annotations.ts";
import { policyOf } from "../policy/policy.ts";
import { isCause, tagOf } from "../state/causes.ts";
import { SLOT_WORDS, stateOf } from "../state/decode.ts";
import { type Workload, workloadId } from "../workloads/workload.ts";
import type { Context } from "./context.ts";
import { observe } from "./observe.ts";
import type { Reads } from "./reads.ts";
import { declarationOf } from "./subject.ts";

// What the gates need to know of other workloads.

export function readQueues(
  reads: Reads,
  workload: Workload,
  { state, dependencies }: Situation,
  sources: string[],
): Promise<AllEvidence["queues"]> {
  const { gate } = state.change;
  const queues = dependencies
    .filter(({ source }) => sources.includes(source))
    .map(async ({ source, label }) => {
      const consumers = await reads.consumers(workload.namespace, label);
      const flights = consumers.flatMap((each) => {
        const { uid } = each.metadata;
        const { slot } = stateOf(each.metadata);
        const counts = slot.phase !== "None" && uid !== workload.metadata.uid && isCause(slot.causes, source);
        return counts ? [{ workload: workloadId(each), tag: tagOf(uid), state: SLOT_WORDS[slot.phase] }] : [];
      });
      const culpritGone =
        gate?.reason === "Halted" && !consumers.some(({ metadata }) => tagOf(metadata.uid) === gate.other);
      return { source, consumers: consumers.length, flights, culpritGone };
    });
  return Promise.all(queues);
}

/** The workloads that `reroll.dev/after` names, and a mistake for each entry that names none. */
export async function predecessors(
  { options, kinds }: Context,
  reads: Reads,
  workload: Workload,
): Promise<{ found: Workload[]; mistakes: string[] }> {
  const found: Workload[] = [];
  const mistakes: string[] = [];
  for (const entry of readPacing(policyOf(declarationOf(workload), options), options).pacing.after) {
    const named = kinds.parseName(entry);
    const other = named && (await reads.neighbour({ ...named, namespace: workload.namespace }));
    const why = named ? "There is no such workload in this namespace" : "Write it like deployment/NAME";
    if (other) found.push(other);
    else mistakes.push(`${AFTER}: ${quote(entry)} is skipped. ${why}.`);
  }
  return { found, mistakes };
}

export async function readUpstreams(
  context: Context,
  reads: Reads,
  workload: Workload,
  { dependencies }: Situation,
  sources: string[],
): Promise<AllEvidence["upstreams"]> {
  const owed = dependencies.filter(({ source }) => sources.includes(source));

  /** `undefined` for a workload that has no share in the change. */
  const readiness = async (other: Workload): Promise<"owes" | "busy" | "ready" | undefined> => {
    const { situation } = await observe(context, reads, other);
    const { change, rollout } = situation.state;
    const owes = sourcesOf([...situation.changed, ...causesOf(situation, change.pending)]);
    if (owes.some((source) => sources.includes(source))) return "owes";
    if (sourcesOf(causesOf(situation, rollout)).some((source) => sources.includes(source))) return "busy";
    const sharesKey = situation.tracked.some(({ source, keys }) =>
      Object.keys(owed.find((each) => each.source === source)?.keys ?? {}).some((key) =>
        Object.hasOwn(keys, key),
      ),
    );
    if (!sharesKey) return undefined;
    return situation.workload.rolloutUnderWay ? "busy" : "ready";
  };

  const pathBack = async (other: Workload, seen: Set<string>): Promise<string[] | null> => {
    const id = workloadId(other);
    if (id === workloadId(workload)) return [id];
    if (seen.has(id) || (await readiness(other)) !== "owes") return null;
    seen.add(id);
    for (const next of (await predecessors(context, reads, other)).found) {
      const path = await pathBack(next, seen);
      if (path) return [id, ...path];
    }
    return null;
  };

  const upstreams: AllEvidence["upstreams"] = [];
  for (const other of (await predecessors(context, reads, workload)).found) {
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
