import { setTimeout as sleep } from "node:timers/promises";
import { basisOf, dependenciesOf, indexLabel, selectionOf } from "../../shared/index.ts";
import { waitFor } from "../local/processes.ts";
import { configMap, secret, workload } from "../support/manifests.ts";
import { nextSecond } from "../support/space.ts";

/** Every value starts with it. Its six bytes are the same eight characters in the base64 of any value. */
export const CANARY = "CANARY";
export const SOURCE_CAP = { source: "secret/s0", limit: 2 };

const SOURCES = ["secret/s0", "secret/s1", "secret/s2", "configmap/c0", "configmap/c1", "configmap/c2"];
/** `fixed` never changes, and `extra` comes and goes. */
const KEYS = ["a", "b", "extra", "fixed"];
const KINDS = [
  "Deployment",
  "Deployment",
  "Deployment",
  "Deployment",
  "Deployment",
  "StatefulSet",
  "DaemonSet",
];

const isSecret = (source) => source.startsWith("secret/");
const nameOf = (id) => id.split("/")[1];
const variable = (source, key) => `${nameOf(source)}_${key}`;

/** One namespace as a user edits it, and what each pod must therefore have in the end. */
export class Model {
  /** By source, its values. */
  values = new Map();
  /** By id, what it reads, how often that has changed, and whether an edit of it is still going on. */
  workloads = new Map();
  /** The sources whose `extra` has gone since the last check. */
  #removed = new Set();
  #serial = 0;

  constructor(space, keySpace, random) {
    this.keySpace = keySpace;
    this.space = space;
    this.random = random;
  }

  async populate() {
    for (const source of SOURCES) {
      const values = Object.fromEntries(KEYS.map((key) => [variable(source, key), this.#value()]));
      this.values.set(source, values);
      const annotations =
        source === SOURCE_CAP.source ? { "reroll.dev/max-in-flight": String(SOURCE_CAP.limit) } : {};
      await this.space.create(
        isSecret(source)
          ? secret(nameOf(source), values, { annotations })
          : configMap(nameOf(source), values),
      );
    }
    const all = [
      ...KINDS.map((kind, i) => [kind, i < 4 ? [{ source: SOURCE_CAP.source, key: "a" }] : this.#reads()]),
      ["Deployment", SOURCES.map((source) => ({ source, key: "fixed" }))],
    ];
    for (const [i, [kind, reads]] of all.entries()) {
      const id = `${kind.toLowerCase()}/w${i}`;
      this.workloads.set(id, { id, kind, reads, changes: 0, busy: undefined, control: i === all.length - 1 });
      await this.space.create(this.#manifest(id));
    }
    for (const id of this.workloads.keys()) await this.space.rolledOut(id);
    await nextSecond();
  }

  /** What a pod of the workload gets if it starts now. */
  expected({ reads }) {
    const entries = reads.flatMap(({ source, key, volume }) =>
      Object.entries(this.values.get(source))
        .filter(([name]) => !key || name === variable(source, key))
        .map(([name, value]) => [volume ? `${nameOf(source)}/${name}` : name, value]),
    );
    return Object.fromEntries(entries);
  }

  /** Makes one edit, and gives its kind. It gives nothing if the one that it chose has to wait. */
  async edit() {
    const kind = this.random.weighted({
      value: 55,
      optional: 10,
      metadata: 10,
      release: 1.5,
      rewire: 0.7,
      scale: 0.7,
      "delete pod": 0.7,
      recreate: 0.3,
      freeze: 3,
    });
    const done = ["value", "optional", "metadata"].includes(kind)
      ? await this.#editSource(kind)
      : await this.#editWorkload(kind);
    return done && kind;
  }

  async settle() {
    for (const each of this.workloads.values()) if (each.frozen) await this.#freeze(each, false);
    await Promise.all([...this.workloads.values()].map(({ busy }) => busy));
    this.#removed.clear();
    for (const [source, values] of this.values)
      if (!(variable(source, "extra") in values)) this.#removed.add(source);
  }

  #value() {
    return `${CANARY}-${this.space.name}-${++this.#serial}`;
  }

  #reads() {
    const sources = new Set([this.random.pick(SOURCES), this.random.pick(SOURCES)]);
    return [...sources].map((source) =>
      this.random.pick([
        { source, key: "a" },
        { source, key: "b" },
        { source, key: "extra" },
        { source },
        { source, volume: true },
      ]),
    );
  }

  #manifest(id) {
    const { kind, reads } = this.workloads.get(id);
    const type = ({ source }) => (isSecret(source) ? "secret" : "configMap");
    const env = reads
      .filter(({ key }) => key)
      .map((read) => {
        const name = variable(read.source, read.key);
        return {
          name,
          valueFrom: {
            [`${type(read)}KeyRef`]: { name: nameOf(read.source), key: name, optional: read.key === "extra" },
          },
        };
      });
    const envFrom = reads
      .filter(({ key, volume }) => !key && !volume)
      .map((read) => ({ [`${type(read)}Ref`]: { name: nameOf(read.source) } }));
    const volumes = reads
      .filter(({ volume }) => volume)
      .map((read) => ({
        name: nameOf(read.source),
        [type(read)]: { [isSecret(read.source) ? "secretName" : "name"]: nameOf(read.source) },
      }));
    return workload(nameOf(id), {
      kind,
      env,
      envFrom,
      volumes,
      image: `app:${++this.#serial}`,
      spec: { revisionHistoryLimit: 2 },
    });
  }

  async #editSource(kind) {
    const source = this.random.pick(SOURCES);
    const name = variable(source, kind === "optional" ? "extra" : this.random.pick(["a", "b"]));
    const consumers = [...this.workloads.values()].filter(({ reads }) =>
      reads.some((read) => read.source === source),
    );
    if (consumers.some(({ busy }) => busy)) return false;
    if (kind === "metadata") return this.space.annotate(source, { note: String(++this.#serial) });

    // No digest can show a change that is taken back unseen, so content never returns to an earlier state.
    const values = this.values.get(source);
    const remove = kind === "optional" && name in values && !this.#removed.has(source);
    const before = consumers.map((each) => JSON.stringify(this.expected(each)));
    if (remove) {
      this.#removed.add(source);
      delete values[name];
    } else values[name] = this.#value();
    for (const [i, each] of consumers.entries())
      if (JSON.stringify(this.expected(each)) !== before[i]) each.changes++;
    return this.space.set(source, { [name]: values[name] ?? null });
  }

  /** It removes what a deleted Deployment of the same name has left, for which the garbage collector can take minutes. */
  async #hasItsPods({ id }) {
    const { cluster, name: namespace } = this.space;
    const { metadata, spec, status } = await this.space.get(id);
    const collect = async (path, owners) => {
      const { items } = await cluster.request("GET", `${path}?labelSelector=app=${metadata.name}`);
      const orphans = items.filter((item) => !owners.includes(item.metadata.ownerReferences?.[0].uid));
      for (const orphan of orphans) await cluster.request("DELETE", `${path}/${orphan.metadata.name}`);
      return items.filter((item) => !orphans.includes(item)).map((item) => item.metadata.uid);
    };
    const counts = [
      status.updatedReplicas ?? status.updatedNumberScheduled,
      status.replicas ?? status.currentNumberScheduled,
      this.space.pods(id).length,
    ];
    if (
      status.observedGeneration === metadata.generation &&
      counts.every((count) => count === (spec.replicas ?? 1))
    )
      return true;
    await sleep(500);
    const sets = await collect(`/apis/apps/v1/namespaces/${namespace}/replicasets`, [metadata.uid]);
    if (sets.length > 0) await collect(`/api/v1/namespaces/${namespace}/pods`, sets);
    return false;
  }

  /** Whether its labels are for what it reads now. */
  async #hasBaselines(id) {
    this.key ??= Buffer.from((await this.keySpace.get("secret/reroll-key")).data.key, "base64");
    const live = await this.space.get(id);
    return dependenciesOf(live).every((dependency) =>
      live.metadata.labels?.[indexLabel(dependency)]?.startsWith(
        basisOf(this.key, live.metadata.uid, selectionOf(dependency)),
      ),
    );
  }

  #freeze(each, frozen) {
    each.frozen = frozen;
    return this.space.annotate(each.id, { "reroll.dev/frozen": frozen ? "true" : null });
  }

  async #editWorkload(kind) {
    const { space } = this;
    const each = this.random.pick([...this.workloads.values()]);
    const { id } = each;
    if (each.busy || (each.control && ["rewire", "recreate"].includes(kind))) return false;
    if (kind === "freeze") return this.#freeze(each, !each.frozen);
    if (kind === "release") await space.setImage(id, `app:${++this.#serial}`);
    else if (kind === "scale") {
      if (each.kind === "DaemonSet") return false;
      await space.patch(id, { spec: { replicas: 1 + this.random.below(3) } });
    } else if (kind === "delete pod") {
      const pod = this.random.pick(space.pods(id));
      if (!pod) return false;
      await space.cluster
        .request("DELETE", `/api/v1/namespaces/${space.name}/pods/${pod.name}`)
        .catch(() => {});
      await waitFor("the pod to go", () => !space.pods(id).includes(pod));
    } else {
      each.reads = this.#reads();
      if (kind === "rewire" || each.kind !== "Deployment")
        await space.patch(id, { spec: { template: { spec: this.#manifest(id).spec.template.spec } } });
      else {
        await space.delete(id);
        await space.create(this.#manifest(id));
        each.frozen = false;
      }
    }
    return this.#watchOver(each);
  }

  /**
   * Kubernetes dates pods and writes to the second, so the order of a new pod and a write within one second cannot be
   * told, nor can a removed key be dated before there is a baseline. The workload's sources rest until both have passed.
   */
  #watchOver(each) {
    const { space } = this;
    const patiently = (what, check) => waitFor(what, () => check().catch(() => false), 240_000);
    each.busy = (async () => {
      await patiently(`the pods of ${space.name}/${each.id}`, () => this.#hasItsPods(each)).catch(
        async (error) => {
          const { spec, status } = await space.get(each.id);
          throw new Error(
            `${error.message} ${JSON.stringify({ replicas: spec.replicas, status, pods: space.pods(each.id).map(({ name }) => name) })}`,
          );
        },
      );
      await patiently(`reroll to see ${space.name}/${each.id}`, () => this.#hasBaselines(each.id));
      await nextSecond();
      each.busy = undefined;
    })();
    each.busy.catch(() => {});
    return true;
  }
}
