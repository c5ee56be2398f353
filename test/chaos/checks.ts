import { isDeepStrictEqual } from "node:util";
import { CANARY, SOURCE_CAP } from "./model.ts";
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

export function leaks(outputs) {
  return outputs
    .filter((output) => output.includes(CANARY) || output.includes(btoa(CANARY)))
    .map(() => "A value is in an output.");
}

/** Every version of every workload, to be gone through in the order in which they were stored. */
export class History {
  rolls = 0;
  mostInFlight = 0;
  #versions = [];
  #states = new Map();

  add = (object, deleted) =>
    this.#versions.push({ object, deleted, at: Number(object.metadata.resourceVersion) });

  /** Checks the rolls and the caps, in the versions that have come since the last time. */
  check(models) {
    const violations = [];
    for (const { object, deleted } of this.#versions.splice(0).sort((a, b) => a.at - b.at)) {
      const id = idOf(object);
      const before = this.#states.get(id) ?? { rolls: 0 };
      const state = advance(before, object, deleted);
      this.#states.set(id, state);
      if (state.rolls === before.rolls) continue;
      this.rolls++;
      if (state.hash === before.hash)
        violations.push(`${id} rolled twice onto the same values, at ${state.rolledAt}.`);
      if (state.flight)
        violations.push(
          ...this.#overCap(state.flight).map(
            (cap) => `${id} exceeded the cap of ${cap}, at ${state.rolledAt}.`,
          ),
        );
    }
    for (const { space, workloads } of models) {
      for (const { id, changes } of workloads.values()) {
        const rolls = this.#states.get(`${space.name}/${id}`)?.rolls ?? 0;
        if (rolls > changes)
          violations.push(`${space.name}/${id} rolled ${rolls} times for ${changes} changes.`);
      }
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
  const conditions = JSON.stringify([metadata.generation, metadata.labels]);
  const paced = annotation(object, "cause")?.includes(SOURCE_CAP.source);
  const begins = rolled && (!before.lackedPods || "reroll.dev/in-flight" in (metadata.labels ?? {}));
  return {
    rolledAt,
    conditions,
    hash: annotation(object, "config-hash"),
    rolls: before.rolls + Number(rolled),
    lackedPods: available < desired || (conditions === before.conditions && before.lackedPods),
    flight: begins
      ? { namespace: metadata.namespace, paced }
      : healthy || deleted
        ? undefined
        : before.flight,
  };
}
