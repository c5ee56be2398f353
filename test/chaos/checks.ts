import { isDeepStrictEqual } from "node:util";
import { SOURCE_CAP } from "./manifests.ts";
import { CANARY } from "./model.ts";
import { CAPS } from "./system.ts";

// Each check gives its violations. They go by what the API server and the kubelet saw, and not by what reroll says.

const annotation = ({ spec }, name) => spec.template.metadata.annotations?.[`reroll.dev/${name}`];
const idOf = ({ kind, metadata }) => `${metadata.namespace}/${kind.toLowerCase()}/${metadata.name}`;

export function stalePods(models) {
  return models.flatMap((model) =>
    [...model.workloads.values()].flatMap((each) =>
      model.space
        .pods(each.id)
        .filter(({ config }) => !isDeepStrictEqual(config, model.expected(each)))
        .map(
          ({ name, config }) =>
            `${model.space.name}/${name} is stale: it has ${JSON.stringify(config)}, and should have ${JSON.stringify(model.expected(each))}`,
        ),
    ),
  );
}

/** At any moment, the pods of one pinned revision have the same values. */
export function differingSiblings(models) {
  return models.flatMap(({ space, workloads }) =>
    [...workloads.values()]
      .filter(({ pinned }) => pinned)
      .flatMap(({ id }) => {
        const pods = space.pods(id);
        const revision = ({ labels }) => labels["pod-template-hash"] ?? labels["controller-revision-hash"];
        const got = ({ config, files }) => [config, files];
        return pods
          .filter(
            (pod) => !isDeepStrictEqual(got(pod), got(pods.find((each) => revision(each) === revision(pod)))),
          )
          .map(({ name }) => `${space.name}/${name} differs from a sibling of its revision.`);
      }),
  );
}

/** What is wrong with a workload's record, once everything is at rest. */
export function recordFaults({ live, record }) {
  const id = idOf(live);
  if (!record) return [`${id} has no record.`];
  const { state, reason } = record.status;
  return [
    // Where an event was dropped and etcd compacted, reroll cannot tell that a value has stood still, or what had the name
    // of a source that was made anew. The pods have a check of their own.
    !(["fresh", "possibly stale"].includes(state) || reason === "UnprovenCopy") &&
      `The record of ${id} says ${state} (${reason}).`,
    Object.keys(live.metadata.labels ?? {}).some((key) => key.includes("reroll.dev/")) &&
      `${id} has a label of reroll's.`,
  ].filter(Boolean);
}

export function leaks(outputs) {
  return outputs
    .filter((output) => output.includes(CANARY) || output.includes(btoa(CANARY)))
    .map(() => "A value is in an output.");
}

/** Every version of every workload, to be gone through in the order in which they were stored. */
export class History {
  rolls = 0;
  mostInFlight = 0;
  /** The rolls that passed only because a replace had met a record that was behind. */
  excused = 0;
  #versions = [];
  #states = new Map();

  add = (object, deleted) =>
    this.#versions.push({ object, deleted, at: Number(object.metadata.resourceVersion) });

  /**
   * Checks the rolls and the caps, in the versions that have come since the last time. A replace that met a record which was
   * behind may cost one restart, so the workload's next roll is not held against it.
   */
  check(models) {
    const violations = [];
    const tallies = new Map(
      models.flatMap(({ space, workloads }) =>
        [...workloads.values()].map((each) => [
          `${space.name}/${each.id}`,
          { ...each, rolls: 0, spares: 0, spare: false },
        ]),
      ),
    );
    for (const { object, deleted } of this.#versions.splice(0).sort((a, b) => a.at - b.at)) {
      const id = idOf(object);
      const tally = tallies.get(id);
      const before = this.#states.get(id) ?? {};
      const state = advance(before, object, deleted);
      this.#states.set(id, state);
      if (tally.lags.includes(object.metadata.resourceVersion)) tally.spare = true;
      if (!state.rolled) continue;
      this.rolls++;
      const repeated = state.hash === before.hash;
      if (repeated && tally.spare) this.excused++;
      else {
        tally.rolls++;
        if (tally.spare) tally.spares++;
        // Content that has gone and come back can be rolled onto again, if a release carried what was in between.
        if (repeated && tally.returns-- <= 0)
          violations.push(`${id} rolled twice onto the same values, at ${state.rolledAt}.`);
      }
      tally.spare = false;
      if (state.flight)
        violations.push(
          ...this.#overCap(state.flight).map(
            (cap) => `${id} exceeded the cap of ${cap}, at ${state.rolledAt}.`,
          ),
        );
    }
    for (const [id, { rolls, changes, spares }] of tallies) {
      if (rolls > changes + spares) violations.push(`${id} rolled ${rolls} times for ${changes} changes.`);
      else this.excused += Math.max(0, rolls - changes);
    }
    return violations;
  }

  #overCap({ namespace, paced }) {
    const all = [...this.#states.values()].flatMap(({ flight }) => flight ?? []);
    const here = all.filter((flight) => flight.namespace === namespace);
    this.mostInFlight = Math.max(this.mostInFlight, all.length);
    return [
      all.length > CAPS.total && "the installation",
      here.length > CAPS.perNamespace && "its namespace",
      paced && here.filter((flight) => flight.paced).length > SOURCE_CAP.limit && SOURCE_CAP.source,
    ].filter(Boolean);
  }
}

/** A workload is in flight from a roll until it is healthy, unless it lacked pods when the roll can have been decided. */
function advance(before, object, deleted) {
  const { metadata, spec, status } = object;
  const desired = spec.replicas ?? 1;
  const available = status.availableReplicas ?? status.numberAvailable ?? 0;
  const counts = [
    status.replicas ?? status.currentNumberScheduled,
    status.updatedReplicas ?? status.updatedNumberScheduled,
  ];
  const healthy =
    status.observedGeneration === metadata.generation &&
    available >= desired &&
    (counts[1] ?? 0) >= (counts[0] ?? 0);
  const rolledAt = annotation(object, "rolled-at");
  const rolled = rolledAt !== undefined && rolledAt !== before.rolledAt;
  const conditions = metadata.generation;
  const paced = annotation(object, "cause")?.includes(SOURCE_CAP.source);
  const begins = rolled && (!before.lackedPods || before.flight);
  return {
    rolledAt,
    conditions,
    // That of the last roll, also once `kubectl replace` has taken it off the template.
    hash: annotation(object, "config-hash") ?? before.hash,
    rolled,
    lackedPods: available < desired || (conditions === before.conditions && before.lackedPods),
    flight: begins
      ? { namespace: metadata.namespace, paced }
      : healthy || deleted
        ? undefined
        : before.flight,
  };
}
