import { NAMESPACE } from "./api-server.ts";
import { HASH, hashOf, isReady } from "./deployments.ts";
import { clone } from "./store.ts";

// An operator that makes pods directly and gives each a fixed name, as Strimzi does.

export const POD_SET = { apiVersion: "example.com/v1", kind: "PodSet" };
/** Under its usual name, the label would say that the pod is a ReplicaSet's. */
export const OWN_HASH = `example.com/${HASH}`;

export class Operator {
  /** `end` deletes a pod. */
  constructor(store, clock, end) {
    Object.assign(this, { store, end });
    let due = false;
    store.listeners.add(({ plural }) => {
      if (due || !["podsets", "pods"].includes(plural)) return;
      due = true;
      clock.after(150, () => {
        due = false;
        for (const set of store.list("podsets")) this.#sync(set);
      });
    });
  }

  #sync({ metadata: { name, uid }, spec: { replicas, template } }) {
    const { store } = this;
    const hash = hashOf(template);
    const wanted = Array.from({ length: replicas }, (_, i) => `${name}-${i}`);
    const pods = store.list("pods").filter(({ metadata }) => metadata.labels.app === name);
    for (const each of wanted.filter((each) => !store.get("pods", each)))
      store.create("pods", {
        metadata: {
          name: each,
          namespace: NAMESPACE,
          labels: { ...template.metadata.labels, [OWN_HASH]: hash },
          ownerReferences: [{ ...POD_SET, name, uid, controller: true }],
        },
        spec: clone(template.spec),
      });
    const isUp = (pod) => isReady(pod) && !pod.metadata.deletionTimestamp;
    const isOld = ({ metadata }) => metadata.labels[OWN_HASH] !== hash;
    const next =
      pods.find(({ metadata }) => !wanted.includes(metadata.name)) ??
      pods.find((pod) => isOld(pod) && !isReady(pod)) ??
      (pods.length === replicas && pods.every(isUp) && pods.find(isOld));
    if (next) this.end(next.metadata.name);
  }
}
