import type { AllEvidence } from "../decision/facts.ts";
import { AFTER } from "../decision/gates/order.ts";
import { readPacing } from "../decision/pacing.ts";
import { causesOf, type Situation, sourcesOf } from "../decision/situation.ts";
import { quote } from "../policy/annotations.ts";
import { policyOf } from "../policy/policy.ts";
import { isCause, tagOf } from "../state/causes.ts";
import { SLOT_WORDS, stateOf } from "../state/decode.ts";
import { BY_VALUE, SHARED } from "../state/state.ts";
import type { Consumer } from "../workloads/list.ts";
import { type Workload, workloadId } from "../workloads/workload.ts";
import type { Context } from "./context.ts";
import { MOST_PREDECESSORS } from "./limits.ts";
import { type Observation, observe } from "./observe.ts";
import type { Reads } from "./reads.ts";
import { declarationOf } from "./subject.ts";

// What the gates need to know of other workloads.

type Queue = AllEvidence["queues"][number];

export function readQueues(
  context: Context,
  reads: Reads,
  workload: Workload,
  { situation, contents }: Pick<Observation, "situation" | "contents">,
  sources: string[],
): Promise<Queue[]> {
  const { namespace, metadata } = workload;
  const { gate } = situation.state.change;
  const haltedOn = gate?.reason === "Halted" ? gate.other : undefined;
  const hasLease = haltedOn === BY_VALUE || haltedOn === SHARED;
  const queues = situation.dependencies
    .filter(({ source }) => sources.includes(source))
    .map(async ({ source, label }): Promise<Queue> => {
      const content = contents.find((each) => each.source === source);
      const [consumers, halts] = await Promise.all([
        reads.consumers(namespace, label),
        content && reads.halts.of(namespace, content),
      ]);
      const others = consumers.filter((each) => each.metadata.uid !== metadata.uid);
      const flights = await Promise.all(others.map((each) => flightOf(context, reads, each, source)));
      const [halt] = halts ?? [];
      const elsewhere = halt?.namespace === namespace ? "" : ` in namespace ${halt?.namespace}`;
      // A command may not be allowed to see the Leases. Then what the state says stands.
      const unseen = !halts && hasLease ? "another workload" : undefined;
      return {
        source,
        consumers: consumers.length,
        flights: flights.flat(),
        haltedBy: halt ? halt.workload + elsewhere : unseen,
        culpritGone:
          haltedOn !== undefined &&
          !hasLease &&
          !consumers.some((each) => tagOf(each.metadata.uid) === haltedOn),
      };
    });
  return Promise.all(queues);
}

/** A consumer's roll for a source, until it has passed. */
async function flightOf(
  context: Context,
  reads: Reads,
  consumer: Consumer,
  source: string,
): Promise<Queue["flights"]> {
  const { slot, change } = stateOf(consumer.metadata);
  if (slot.phase === "None" || !isCause(slot.causes, source)) return [];
  const flight = {
    workload: workloadId(consumer),
    tag: tagOf(consumer.metadata.uid),
    state: SLOT_WORDS[slot.phase],
  };
  const failed = slot.phase === "Failed" && (await reads.neighbour(consumer));
  if (!failed || !sourcesOf((await observe(context, reads, failed)).situation.changed).includes(source))
    return [flight];
  // The value that it failed on is gone. It gets the new one first, unless a gate of its own keeps it from that.
  const kept = change.phase === "Held" || (change.gate && !["Queued", "Capped"].includes(change.gate.reason));
  return kept ? [] : [{ ...flight, state: "due" }];
}

/** The workloads that `reroll.dev/after` names, and a mistake for each entry that names none. */
export async function predecessors(
  { options, kinds }: Context,
  reads: Reads,
  workload: Workload,
): Promise<{ found: Workload[]; mistakes: string[] }> {
  const found: Workload[] = [];
  const mistakes: string[] = [];
  const { after } = readPacing(policyOf(declarationOf(workload), options), options).pacing;
  if (after.length > MOST_PREDECESSORS)
    mistakes.push(`${AFTER}: only the first ${MOST_PREDECESSORS} entries count.`);
  for (const entry of after.slice(0, MOST_PREDECESSORS)) {
    const named = await kinds.resolveName(entry);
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
