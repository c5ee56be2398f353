/**
 * Follows the Deployments of some spaces through the API server's own record. One is in flight from a change
 * of its template until its status is healthy, whatever reroll's labels say.
 */
export function watchFlights(...spaces) {
  const templates = new Map();
  const inFlight = new Set();
  const flights = { order: [], most: 0, mostInOne: 0 };
  spaces[0].cluster.listeners.add(({ metadata, spec, status }, deleted) => {
    if (!spaces.some(({ name }) => name === metadata.namespace)) return;
    const id = `${metadata.namespace}/${metadata.name}`;
    const rolledAt = spec.template.metadata.annotations?.["reroll.dev/rolled-at"];
    if (rolledAt !== templates.get(id)) {
      inFlight.add(id);
      flights.order.push(spaces.length > 1 ? id : metadata.name);
    }
    templates.set(id, rolledAt);
    const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
    if (
      deleted ||
      (status.observedGeneration === metadata.generation && counts.every((n) => n === spec.replicas))
    )
      inFlight.delete(id);
    flights.most = Math.max(flights.most, inFlight.size);
    flights.mostInOne = Math.max(
      flights.mostInOne,
      [...inFlight].filter((each) => each.startsWith(`${metadata.namespace}/`)).length,
    );
  });
  return flights;
}
