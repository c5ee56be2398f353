import { recordName } from "../../shared/record/record.ts";
import { parseDuration, SECOND, sleep, wholeSecond } from "../../shared/time.ts";
import { waitFor } from "../local/processes.ts";
import { ageObjects } from "./age.ts";
import { secret, workload } from "./manifests.ts";
import { pathOf } from "./plane.ts";
import { cli } from "./reroll.ts";

const KINDS = {
  deployment: "Deployment",
  statefulset: "StatefulSet",
  daemonset: "DaemonSet",
  secret: "Secret",
  configmap: "ConfigMap",
};

/** Further kinds, each as its API version and its name. */
const OTHER_KINDS = {
  cronjob: ["batch/v1", "CronJob"],
  rollout: ["argoproj.io/v1alpha1", "Rollout"],
  service: ["serving.knative.dev/v1", "Service"],
  deploymentconfig: ["apps.openshift.io/v1", "DeploymentConfig"],
  cloneset: ["apps.kruise.io/v1alpha1", "CloneSet"],
  podtemplate: ["v1", "PodTemplate"],
  lease: ["coordination.k8s.io/v1", "Lease"],
  factory: ["example.com/v1", "Factory"],
  bundle: ["reroll.dev/v1alpha1", "Bundle"],
};

/** What can be unfinished, each with the part of a record's status that says so. */
const MARKS = {
  pending: (status) => status.change?.pending,
  waiting: (status) => status.change?.gate,
  held: (status) => status.change?.missing,
  rolling: (status) => status.rollout,
  via: (status) => status.via,
  health: (status) => status.health,
  "in-flight": (status) => status.slot,
  cached: (status) => status.nodeCopies?.cached,
};

const idOf = ({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`;

/** Kubernetes keeps whole seconds. After this, what happens is provably later than what happened. */
export async function nextSecond() {
  const next = wholeSecond(Date.now()) + SECOND;
  while (Date.now() < next) await sleep(next - Date.now());
}

/** One test's namespace. Objects are named as `secret/db`, and a bare name is a Deployment. */
export class Space {
  constructor(cluster, name) {
    this.cluster = cluster;
    this.name = name;
    this.reroll = cluster.reroll;
  }

  /** Starts a reroll for this namespace alone, with its key in it. */
  async start(command = "run", args = [], env = {}) {
    const scope = ["--namespaces", this.name, "--key-namespace", this.name];
    this.reroll = await this.cluster.launch([command, ...scope, ...args], env).ready();
    return this.reroll;
  }

  /** Runs a look-up in this namespace, with the key that `start` puts there. */
  cli(args, { env, input } = {}) {
    const settings = { KUBECONFIG: this.cluster.plane.kubeconfig, REROLL_KEY_NAMESPACE: this.name, ...env };
    return cli([...args, "-n", this.name], { env: settings, input });
  }

  /** What it prints with `-o json`. */
  async json(args, options) {
    const { stdout, stderr } = await this.cli([...args, "-o", "json"], options);
    if (!stdout) throw new Error(stderr);
    return JSON.parse(stdout);
  }

  ref(id) {
    const [short, name] = id.includes("/") ? id.split("/") : ["deployment", id];
    const [apiVersion, kind] = OTHER_KINDS[short] ?? [
      short === "secret" || short === "configmap" ? "v1" : "apps/v1",
      KINDS[short],
    ];
    return { apiVersion, kind, namespace: this.name, name };
  }

  path(id) {
    const ref = this.ref(id);
    return `${pathOf({ ...ref, metadata: ref })}/${ref.name}`;
  }

  async create(...objects) {
    for (const object of objects) {
      await this.cluster.create({ ...object, metadata: { ...object.metadata, namespace: this.name } });
    }
  }

  get = (id) => this.cluster.request("GET", this.path(id));
  patch = (id, body, options) => this.cluster.request("PATCH", this.path(id), body, options);
  delete = (id) => this.cluster.request("DELETE", this.path(id));
  annotate = (id, annotations) => this.patch(id, { metadata: { annotations } });
  kubectl = (args, input) => this.cluster.tool("kubectl", ["-n", this.name, ...args], input);

  apply(objects, ...flags) {
    return this.kubectl(
      ["apply", ...flags, "-f", "-"],
      JSON.stringify({ apiVersion: "v1", kind: "List", items: objects }),
    );
  }

  /** Sets keys of a source. `null` removes one. */
  set(id, values) {
    const encode = (value) => (value !== null && id.startsWith("secret/") ? btoa(value) : value);
    return this.patch(id, {
      data: Object.fromEntries(Object.entries(values).map(([k, v]) => [k, encode(v)])),
    });
  }

  setImage(id, image) {
    const operation = { op: "add", path: "/spec/template/spec/containers/0/image", value: image };
    return this.patch(id, [operation], { type: "application/json-patch+json" });
  }

  /** Creates objects, by default the Secret `db` and its consumer `app`, and waits for their pods. */
  async run(...given) {
    const objects =
      given.length > 0 ? given : [secret("db", { password: "one", other: "x" }), workload("app")];
    await this.create(...objects);
    const ids = objects.filter((object) => object.spec?.template).map(idOf);
    for (const id of ids) await this.rolledOut(id);
    return ids;
  }

  /** As `run`, and waits until reroll has recorded the workloads. */
  async deploy(...objects) {
    for (const id of await this.run(...objects)) await this.tracked(id);
  }

  /** Makes the namespace look as it would after a quiet while, such as "2h". See `ageObjects` for the limits. */
  async age(duration) {
    const by = wholeSecond(parseDuration(duration));
    if (!(by > 0)) throw new Error(`"${duration}" is not a duration of a second or more, such as "2h".`);
    await ageObjects(this.cluster, this.name, by);
    await this.cluster.kubelet.age(this.name, by);
  }

  /** The labels of reroll's that are on the workload itself. */
  async labels(id) {
    const { labels = {} } = (await this.get(id)).metadata;
    return Object.fromEntries(Object.entries(labels).filter(([key]) => key.includes("reroll.dev/")));
  }

  recordsPath = () => `/apis/reroll.dev/v1alpha1/namespaces/${this.name}/workloadrecords`;

  /** A workload's WorkloadRecord as the API server has it, if there is one. */
  async record(id = "app") {
    const { kind, metadata } = await this.get(id);
    const name = recordName(kind, metadata.name, metadata.uid);
    return this.cluster
      .request("GET", `${this.recordsPath()}/${name}`)
      .catch((error) => (error.code === 404 ? undefined : Promise.reject(error)));
  }

  async patchRecord(id, body, options) {
    return this.cluster.request(
      "PATCH",
      `${this.recordsPath()}/${(await this.record(id)).metadata.name}`,
      body,
      options,
    );
  }

  sourceRecordPath = (source = "secret/db") =>
    `/apis/reroll.dev/v1alpha1/namespaces/${this.name}/sourcerecords/${source.replaceAll("/", "-")}`;

  /** The status of a source's SourceRecord. Empty if there is none. */
  async queue(source) {
    const record = await this.cluster
      .request("GET", this.sourceRecordPath(source))
      .catch((error) => (error.code === 404 ? undefined : Promise.reject(error)));
    return record?.status ?? {};
  }

  /** Waits until a source's present change has these fields. */
  change(fields, source) {
    return waitFor(`a change with ${JSON.stringify(fields)}`, async () => {
      const { change } = await this.queue(source);
      return change && Object.entries(fields).every(([key, value]) => change[key] === value) && change;
    });
  }

  /** Its record's status. Empty if there is none. */
  async stored(id) {
    return (await this.record(id))?.status ?? {};
  }

  /** The index labels of its record, sorted. */
  async index(id) {
    const labels = Object.keys((await this.record(id))?.metadata.labels ?? {});
    return labels.filter((key) => key.includes(".reroll.dev/")).sort();
  }

  /** By source, the digest that its pods have. */
  async baselines(id) {
    const { dependencies = [] } = await this.stored(id);
    return Object.fromEntries(
      dependencies.filter((each) => !each.ignored).map((each) => [each.source, each.digest]),
    );
  }

  /** The names of the `MARKS` that it has. */
  async marks(id) {
    const status = await this.stored(id);
    return Object.keys(MARKS).filter((mark) => MARKS[mark](status));
  }

  tracked(id) {
    return waitFor(`${id} to be tracked`, () => this.record(id));
  }

  marked(id, mark) {
    return waitFor(`${id} to be ${mark}`, async () => MARKS[mark](await this.stored(id)));
  }

  unmarked(id, mark) {
    return waitFor(`${id} to be no longer ${mark}`, async () => !MARKS[mark](await this.stored(id)));
  }

  /** Waits until reroll has seen a new workload's pods start, after which it no longer looks by itself. */
  undisturbed(id) {
    return waitFor(`the pods of ${id} to be noted`, async () => !(await this.stored(id)).proof?.starting);
  }

  /** Waits until a gate holds the roll back for this reason. */
  waits(id, reason) {
    return waitFor(
      `${id} to wait as ${reason}`,
      async () => (await this.stored(id)).change?.gate?.reason === reason,
    ).catch(async (cause) => {
      throw new Error(`${id} has the status ${JSON.stringify(await this.stored(id))}.`, { cause });
    });
  }

  annotateNamespace(annotations) {
    return this.cluster.request("PATCH", `/api/v1/namespaces/${this.name}`, { metadata: { annotations } });
  }

  /** When the workload last rolled, by its template. */
  async rolledAt(id) {
    return Date.parse((await this.get(id)).spec.template.metadata.annotations["reroll.dev/rolled-at"]);
  }

  /** The passwords that its pods have. */
  passwords = (id) => this.pods(id).map((pod) => pod.config.password);

  rolledOut(id) {
    return waitFor(`the rollout of ${id}`, async () => {
      const { metadata, spec, status } = await this.get(id);
      const counts = [
        status.replicas ?? status.currentNumberScheduled,
        status.updatedReplicas ?? status.updatedNumberScheduled,
        status.readyReplicas ?? status.numberReady,
        this.pods(id).length,
      ];
      return (
        status.observedGeneration === metadata.generation &&
        counts.every((n) => (n ?? 0) === (spec.replicas ?? 1))
      );
    });
  }

  /** The started pods, each with the `config` that it got and the `files` that it has now. */
  pods(id) {
    return this.cluster.kubelet
      .running(this.name)
      .filter((pod) => pod.labels.app === this.ref(id).name.slice(0, 60));
  }

  async podObjects(count) {
    return waitFor(`${count} pods`, async () => {
      const { items } = await this.cluster.request("GET", `/api/v1/namespaces/${this.name}/pods`);
      return items.length === count && items;
    });
  }

  /** How often the pod template has changed so far. */
  async changes(id) {
    const { uid, resourceVersion } = (await this.get(id)).metadata;
    await waitFor(
      "the watch to catch up",
      () => this.cluster.seen.get(uid)?.version >= Number(resourceVersion),
    );
    return this.cluster.seen.get(uid).changes;
  }

  /** Has reroll evaluate the workload, so that "nothing happened" is proven, sees a short settle through, and counts template changes. */
  async checked(id) {
    await waitFor(`${id} to settle`, async () => {
      const before = await this.stored(id);
      await this.reroll.send("workload.changed", this.ref(id));
      const both = [await this.stored(id), before];
      if (both.some(({ change }) => change?.gate?.reason === "AwaitingWave")) return false;
      const [status] = both.filter(({ change }) => change?.phase === "Settling");
      return !status || Date.parse(status.due) > Date.now() + 10 * SECOND;
    });
    return this.changes(id);
  }

  /** Waits, without prompting reroll, for a template change and the end of its follow-through. Then as `checked`. */
  async rolled(id, atLeast = 1) {
    await waitFor(`${id} to roll`, async () => (await this.changes(id)) >= atLeast);
    await this.rolledOut(id);
    await this.checked(id);
    await this.unmarked(id, "rolling");
    return this.checked(id);
  }

  async events(id, reason) {
    const selector = `involvedObject.name=${this.ref(id).name},source=reroll${reason ? `,reason=${reason}` : ""}`;
    return (
      await this.cluster.request("GET", `/api/v1/namespaces/${this.name}/events?fieldSelector=${selector}`)
    ).items;
  }

  async event(id, reason) {
    return waitFor(`a ${reason} Event on ${id}`, async () => (await this.events(id, reason))[0]);
  }

  /** For a test that has failed: the pods, the records, and what reroll has decided. */
  async describe() {
    const list = async (path) => (await this.cluster.request("GET", path).catch(() => ({}))).items ?? [];
    const pods = (await list(`/api/v1/namespaces/${this.name}/pods`)).map(({ metadata, status }) => [
      metadata.name,
      metadata.resourceVersion,
      metadata.creationTimestamp,
      status.containerStatuses?.map(({ state }) => state),
    ]);
    const records = (await list(this.recordsPath())).map(({ workload, status }) => [workload, status]);
    const queues = (await list(this.sourceRecordPath("").slice(0, -1))).map(({ source, status }) => [
      source,
      status,
    ]);
    const decisions = (this.reroll?.find({ namespace: this.name }) ?? []).map((line) =>
      Object.values(line).join(" "),
    );
    return [
      ...[...queues, ...pods, ...records].slice(0, 20).map((each) => JSON.stringify(each)),
      ...decisions.slice(-40),
    ].join("\n");
  }

  logged(fields, from) {
    return this.reroll.logged({ namespace: this.name, ...fields }, from);
  }
}
