import { waitFor } from "../local/processes.ts";

/**
 * Plays an operator, which keeps a pod of each name in `pods` until the test ends, unless it is `paused`. `podOf` gives
 * the `annotations` and the `spec` for an entry. `made` lists the pods that it has made.
 */
export function operate(space, owner, pods, podOf, onTestFinished) {
  const { apiVersion, kind, metadata } = owner;
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }];
  const operator = { made: [], stopped: false };
  const keep = async () => {
    const { items } = await space.cluster.request("GET", `/api/v1/namespaces/${space.name}/pods`);
    for (const [name, entry] of Object.entries(pods)) {
      if (operator.paused || items.some((pod) => pod.metadata.name === name)) continue;
      const { annotations, spec } = podOf(entry);
      await space.create({
        apiVersion: "v1",
        kind: "Pod",
        metadata: { name, labels: { app: "app" }, annotations, ownerReferences },
        spec,
      });
      operator.made.push(name);
    }
    return operator.stopped;
  };
  const ended = waitFor("the test's end", keep, 600_000);
  onTestFinished(() => Object.assign(operator, { stopped: true }) && ended);
  return operator;
}
