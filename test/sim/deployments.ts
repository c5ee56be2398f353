import { createHash } from "node:crypto";
import { NAMESPACE } from "./api-server.ts";
import { clone, textOf } from "./store.ts";

// The Deployment and ReplicaSet controllers, with a surge of one pod and none unavailable.

export const HASH = "pod-template-hash";
export const REVISION = "deployment.kubernetes.io/revision";

export const isReady = ({ status }) => status?.conditions?.[0].status === "True";
const ownerOf = (kind, { metadata: { name, uid } }) => [
  { apiVersion: "apps/v1", kind, name, uid, controller: true },
];
const revisionOf = ({ metadata }) => Number(metadata.annotations[REVISION]);

export function hashOf({ metadata: { labels, annotations = {} }, spec }) {
  return createHash("sha1")
    .update(textOf([labels, annotations, spec]))
    .digest("hex")
    .slice(0, 8);
}

export class Deployments {
  #due = false;
  /** The ReplicaSets for which a pod is in admission. */
  #creating = new Set();

  /** `admit` gets a new pod, and resolves to it as it is to be stored. `end` deletes one. */
  constructor(store, clock, admit, end) {
    Object.assign(this, { store, admit, end });
    store.listeners.add(({ plural }) => {
      if (this.#due || !["deployments", "pods", "replicasets"].includes(plural)) return;
      this.#due = true;
      clock.after(20, () => {
        this.#due = false;
        for (const deployment of store.list("deployments")) this.#sync(deployment);
      });
    });
  }

  #revise(deployment, sets) {
    const { store } = this;
    const { metadata, spec } = deployment;
    const hash = hashOf(spec.template);
    const name = `${metadata.name}-${hash}`;
    const revision = String(
      Math.max(0, ...sets.filter((set) => set.metadata.name !== name).map(revisionOf)) + 1,
    );
    const annotations = { ...metadata.annotations, [REVISION]: revision };
    if (store.get("replicasets", name))
      return store.update(
        "replicasets",
        name,
        "",
        (set) => void Object.assign(set.metadata.annotations, annotations),
      );
    const template = clone(spec.template);
    template.metadata.labels[HASH] = hash;
    const own = {
      name,
      namespace: NAMESPACE,
      labels: template.metadata.labels,
      annotations,
      ownerReferences: ownerOf("Deployment", deployment),
    };
    return store.create("replicasets", { metadata: own, spec: { template } });
  }

  #sync(deployment) {
    const { store } = this;
    const { metadata, spec } = deployment;
    const ofApp = (plural) =>
      store.list(plural).filter((each) => each.metadata.labels?.app === metadata.name);
    const current = this.#revise(deployment, ofApp("replicasets"));
    const all = ofApp("pods");
    const pods = all.filter((pod) => !pod.metadata.deletionTimestamp);
    const isNew = (pod) => pod.metadata.labels[HASH] === current.metadata.labels[HASH];
    const byReadiness = (list) => list.toSorted((a, b) => isReady(a) - isReady(b));
    const [fresh, old] = [byReadiness(pods.filter(isNew)), byReadiness(pods.filter((pod) => !isNew(pod)))];
    const recreates = spec.strategy?.type === "Recreate";

    const spare = old.length + fresh.filter(isReady).length - spec.replicas;
    const surplus = fresh.length > spec.replicas ? fresh[0] : (recreates || spare > 0) && old[0];
    if (surplus) this.end(surplus.metadata.name);
    else if (fresh.length < spec.replicas && (recreates ? all.every(isNew) : pods.length <= spec.replicas))
      void this.#add(current);

    store.update("deployments", metadata.name, "", (draft) => {
      const counts = {
        replicas: pods.length,
        updatedReplicas: fresh.length,
        availableReplicas: pods.filter(isReady).length,
      };
      draft.status = { observedGeneration: metadata.generation, ...counts };
    });
  }

  async #add(set) {
    const { name } = set.metadata;
    if (this.#creating.has(name)) return;
    this.#creating.add(name);
    const { metadata, spec } = clone(set.spec.template);
    const pod = await this.admit({
      metadata: {
        ...metadata,
        generateName: `${name}-`,
        namespace: NAMESPACE,
        ownerReferences: ownerOf("ReplicaSet", set),
      },
      spec,
    });
    this.#creating.delete(name);
    this.store.create("pods", pod);
  }
}
