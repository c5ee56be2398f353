import { randomBytes } from "node:crypto";
import { Space } from "../../support/space.ts";
import { RUN_LABEL } from "../harness/target.ts";
import { parsePrinted } from "./apps.ts";
import { cluster, target, until } from "./cluster.ts";

/** One test's namespace on the real node. Objects are named as `secret/db`, and a bare name is a Deployment. */
export class NodeSpace extends Space {
  static async create(labels = {}) {
    const name = `reroll-test-${target.run}-${randomBytes(3).toString("hex")}`;
    const metadata = { name, labels: { [RUN_LABEL]: target.run, ...labels } };
    await cluster.create({ apiVersion: "v1", kind: "Namespace", metadata });
    const space = new NodeSpace(cluster, name);
    await until(
      "the namespace's ServiceAccount",
      async () => (await space.list("serviceaccounts")).length > 0,
    );
    return space;
  }

  remove() {
    return cluster.request("DELETE", `/api/v1/namespaces/${this.name}`);
  }

  async list(plural, selector = "", api = "api/v1") {
    const path = `/${api}/namespaces/${this.name}/${plural}?labelSelector=${encodeURIComponent(selector)}`;
    return (await cluster.request("GET", path)).items;
  }

  /** The objects of the workload's pods, with those that are stopping. */
  async pods(id) {
    const labels = Object.entries((await this.get(id)).spec.selector.matchLabels);
    return this.list("pods", labels.map((label) => label.join("=")).join());
  }

  /** The output of a pod's present container. It is empty if the pod has not started, or has gone. */
  async log({ metadata }) {
    const path = `/api/v1/namespaces/${this.name}/pods/${metadata.name}/log`;
    return cluster.request("GET", path).catch((error) => (error.code ? "" : Promise.reject(error)));
  }

  /** What each pod of an `app` printed for `key`. A pod that has not printed yet gives `undefined`. */
  async printed(id, key = "password") {
    const logs = await Promise.all((await this.pods(id)).map((pod) => this.log(pod)));
    return logs.map((log) => parsePrinted(log)?.[key]);
  }

  /** Waits until the rollout is over and every pod has printed `value`. */
  async prints(id, value, key = "password") {
    await until(`every pod of ${id} to print ${key}=${value}`, async () => {
      if (!(await this.isRolledOut(id))) return false;
      const values = await this.printed(id, key);
      return values.length > 0 && values.every((each) => each === value);
    });
  }

  async isRolledOut(id) {
    const { metadata, spec, status } = await this.get(id);
    const wanted = spec.replicas ?? status.desiredNumberScheduled;
    const pods = await this.pods(id);
    const counts = [
      status.readyReplicas ?? status.numberReady ?? 0,
      spec.updateStrategy?.type === "OnDelete"
        ? wanted
        : (status.updatedReplicas ?? status.updatedNumberScheduled ?? 0),
      pods.length,
      pods.filter((pod) => !pod.metadata.deletionTimestamp).length,
    ];
    return status.observedGeneration === metadata.generation && counts.every((count) => count === wanted);
  }

  rolledOut(id) {
    return until(`the rollout of ${id}`, () => this.isRolledOut(id));
  }
}
