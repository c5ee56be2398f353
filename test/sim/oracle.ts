import { HASH, hashOf } from "./deployments.ts";
import { placesOf, readAt } from "./kubelet.ts";
import { OWN_HASH } from "./operator.ts";
import { textOf } from "./store.ts";
import { SOURCES } from "./story.ts";

// What is true in the cluster, and the rules that reroll's answers must keep. It shares no code with the product.

/** After these, reroll may not know what the sources held when a pod started. */
const CAUSES_OF_DOUBT = ["blind", "optIn", "loseKey", "rewire", "deleteSource"];

const APPS = ["deployments", "podsets"];

const sourceOf = (place) => ({ ...place, name: place.name.replace(/-pin-\w+$/, ""), optional: true });
const isUnready = ({ status }) => status?.conditions?.[0].status !== "True";
const isEnabled = ({ metadata }) => metadata.annotations["reroll.dev/enabled"] === "true";

export class Oracle {
  /** What has been wrong so far. */
  violations = [];
  /** The actions of the story so far, and `blind` once reroll may have missed a write. */
  happened = new Set();
  /** By app, how many rolls the changes so far call for. */
  #owed = new Map();
  /** By app, the version of its last edit. */
  #edited = new Map();
  /** The app that a roll has given the present bad password, while it was up. */
  #first;
  /** The operators' objects that have been scaled down. */
  #shrunk = new Set();

  constructor(store, kubelet) {
    Object.assign(this, { store, kubelet });
    store.listeners.add((change) => {
      if (["db", "conf"].includes(change.object.metadata.name)) this.#onSource(change);
      else if (APPS.includes(change.plural)) this.#onApp(change);
    });
  }

  #owe(app, count) {
    this.#owed.set(app, (this.#owed.get(app) ?? 0) + count);
  }

  #onSource({ type, object, before }) {
    const { name } = object.metadata;
    const [now, then] = [type === "DELETED" ? {} : object.data, before?.data ?? {}];
    const differs = (key) => (key ? now[key] !== then[key] : textOf(now) !== textOf(then));
    if (name === "db" && differs("password")) this.#first = undefined;
    // An app that an earlier value has broken has nothing to lose.
    if (
      before &&
      [then.password, now.mode].some((value) => ["bad", btoa("bad")].includes(value)) &&
      differs("password") === (name === "db")
    )
      this.happened.add("earlierBad");
    // Where reroll cannot compare, any write to a source counts.
    const anyCounts = this.happened.has("blind") || this.happened.has("loseKey");
    for (const { metadata, spec } of this.#apps()) {
      const places = [spec.template.spec, ...this.#podsOf(metadata.name).map((pod) => pod.spec)]
        .flatMap(placesOf)
        .map(sourceOf);
      if (before && places.some((place) => place.name === name && (anyCounts || differs(place.key))))
        this.#owe(metadata.name, 1);
      else if (!before && this.happened.has("deleteSource")) this.#owe(metadata.name, 1);
    }
  }

  #onApp({ plural, object, before }) {
    if (plural === "podsets" && object.spec.replicas < before?.spec.replicas)
      this.#shrunk.add(object.metadata.name);
    if (object.metadata.generation !== before?.metadata.generation)
      this.#edited.set(object.metadata.name, Number(object.metadata.resourceVersion));
  }

  #apps = () => APPS.flatMap(this.store.list);
  #podsOf = (app) => this.store.list("pods").filter(({ metadata }) => metadata.labels.app === app);

  /** The keys of which a running pod has another value than the source, as `db/password`. */
  #behind({ metadata }, where = "has") {
    const { has, places, [where]: all } = this.kubelet.runs.get(metadata.name) ?? {};
    return (has ? all : []).flatMap((values, i) => {
      if (!values) return [];
      const place = sourceOf(places[i]);
      const present = readAt(this.store, place);
      return Object.keys({ ...values, ...present })
        .filter((key) => values[key] !== present[key])
        .map((key) => `${place.name}/${key}`);
    });
  }

  /** An app may read its mounted files at any time, and its next start will. */
  #exposed = (pod) => [...this.#behind(pod), ...this.#behind(pod, "files")];

  #writesTo = (name) => this.store.log.filter(({ object }) => object.metadata.name === name);

  #valueAt(time, name, key) {
    const { type, object } = this.#writesTo(name).findLast(({ at }) => at <= time);
    return type === "DELETED" ? undefined : textOf(key ? object.data[key] : object.data);
  }

  #claim(claim, pods, name) {
    for (const pod of pods) {
      const behind = this.#exposed(pod).filter((id) => id.startsWith(name ?? ""));
      if (behind.length > 0)
        this.violations.push(`${claim}, but ${pod.metadata.name} has another ${behind.join(", ")}`);
    }
  }

  /**
   * `fresh`, or a 0 from `wait`, means that every running pod has the present value. The commands are slow, so they are
   * asked only where that answer would be wrong.
   */
  async checkCommands({ status, passes }, since) {
    const pods = this.store.list("pods");
    const behind = pods.flatMap(this.#exposed);
    for (const { workload, state } of behind.length > 0 ? await status() : [])
      if (state === "fresh")
        this.#claim(`status calls ${workload} fresh`, this.#podsOf(workload.split("/")[1]));
    for (const [name, { plural, kind, data }] of Object.entries(SOURCES))
      for (const key of this.store.get(plural, name) ? [null, Object.keys(data)[0]] : []) {
        const [asked, source] = [key ? `${name}/${key}` : name, { kind, name, key }];
        if (behind.some((id) => id.startsWith(asked))) {
          if (await passes(source)) this.#claim(`wait for ${asked} exits with 0`, pods, asked);
        } else if (since && this.#valueAt(since, name, key) === this.#valueAt(Date.now(), name, key)) {
          if (await passes(source, since))
            this.violations.push(`wait --changed-since exits with 0, but ${asked} is as it was`);
          break;
        }
      }
  }

  /** The same for the records. */
  checkRecords() {
    for (const { workload, status } of this.store.list("workloadrecords")) {
      const app = workload.split("/")[1];
      // A record says which versions it is about. For a source that it does not name, it must have been written since.
      const isUpToDate = [
        ["secret", "db"],
        ["configmap", "conf"],
      ].every(([kind, name]) => {
        const version = this.store.get(`${kind}s`, name)?.metadata.resourceVersion ?? "";
        return (
          (status.sourceVersions[`${kind}/${name}`] ??
            (Number(version) < status.workloadVersion ? version : "")) === version && version
        );
      });
      if (status.state === "fresh" && isUpToDate && status.workloadVersion >= this.#edited.get(app))
        this.#claim(`The record of ${app} says fresh`, this.#podsOf(app));
    }
  }

  /** A roll needs a change of its own, or else a pod that lacks a value. */
  checkRoll(app) {
    const hash = hashOf(this.#apps().find(({ metadata }) => metadata.name === app).spec.template);
    const lacks = this.#podsOf(app).some(
      (pod) =>
        this.#behind(pod).length > 0 ||
        (!this.kubelet.runs.get(pod.metadata.name)?.has &&
          (pod.metadata.labels[HASH] ?? pod.metadata.labels[OWN_HASH]) !== hash),
    );
    // An earlier revision's pins can be older, and so can the files of a pod that has not started.
    const mayLack = ["undo", "replace"].some((each) => this.happened.has(each));
    if (!(this.#owed.get(app) > 0) && !lacks && !mayLack)
      this.violations.push(`${app} was rolled needlessly`);
    this.#owed.set(app, Math.max(0, (this.#owed.get(app) ?? 0) - 1));
  }

  /** Whoever is named for a change has put each of its values in place of another. A copy of a deleted source does not. */
  checkAuthor({ source, version, manager, changes }) {
    if (!manager) return;
    const writes = this.#writesTo(source.split("/")[1]);
    const { data } = writes.find(({ object }) => object.metadata.resourceVersion === version).object;
    const hasWritten = (key) =>
      writes.some(
        (write, i) =>
          write.manager === manager &&
          write.object.data[key] === data[key] &&
          (changes.added.includes(key) ? write.before : writes[i - 1]?.object)?.data[key] !== data[key],
      );
    for (const key of [...(changes?.added ?? []), ...(changes?.changed ?? [])])
      if (!hasWritten(key)) this.violations.push(`${manager} is named for ${source}:${key}`);
  }

  /** A reroll that has seen every write has no cause to doubt a pod that it follows. */
  checkDoubt(app) {
    if (!CAUSES_OF_DOUBT.some((each) => this.happened.has(each)))
      this.violations.push(`${app} was doubted needlessly`);
  }

  /** A bad value is rolled into one running app, unless somebody has asked for more, or that one can no longer show how it does. */
  checkWave(app) {
    const pods = this.#podsOf(app);
    const isBad = this.store.get("secrets", "db")?.data.password === btoa("bad");
    const isUp = pods.every(
      ({ status }) =>
        status?.conditions?.[0].status === "True" && !status.containerStatuses?.[0].restartCount,
    );
    const getsIt = pods.some((pod) => this.#behind(pod).includes("db/password"));
    const isExcused = [
      "promote",
      "resume",
      "earlierBad",
      "blind",
      "loseKey",
      "release",
      "undo",
      "replace",
      "scale",
      "optIn",
      "freeze",
      "deleteSource",
      "deletePod",
      "exit",
    ];
    if (!isBad || !isUp || !getsIt || isExcused.some((each) => this.happened.has(each))) return;
    if ((this.#first ?? app) !== app)
      this.violations.push(`${app} was given the bad password after ${this.#first}`);
    this.#first = app;
  }

  /** For each state but `fresh`, whether an app has a reason to stay in it. */
  #reasonsOf(app) {
    const did = (...actions) => actions.some((each) => this.happened.has(each));
    const sources = [this.store.get("secrets", "db"), this.store.get("configmaps", "conf")];
    const isBad = sources.some((source) =>
      Object.values(source?.data ?? {}).some((value) => ["bad", btoa("bad")].includes(value)),
    );
    const isDown = this.#podsOf(app).some(isUnready);
    // An operator that scales down during a roll looks like one that does not bring a pod back.
    const isStalled = this.#shrunk.has(app);
    return {
      // A failure stands until a roll has passed, and none can while a source is missing.
      failed: isBad || isDown || isStalled || (sources.includes(undefined) && did("earlierBad")),
      held: sources.includes(undefined),
      reverted: isBad || did("undo", "replace"),
      stale: isDown || (did("seal") && did("deleteSource")),
      rolling: isDown || isStalled,
      sent: this.#podsOf(app).some(({ metadata }) => metadata.labels.style === "watch"),
      unproven: did(...CAUSES_OF_DOUBT),
      "possibly stale": isDown || did(...CAUSES_OF_DOUBT),
      // A halt stays while the app that raised it is down, or if that has stopped reading the source.
      pending:
        isBad ||
        this.#shrunk.size > 0 ||
        did("undo", "replace") ||
        // Or if a node's copy keeps it from showing that the value works.
        ((did("rewire") || did("seal")) && did("earlierBad")) ||
        this.store.list("pods").some(isUnready),
    };
  }

  /** Once all is quiet and open, every pod has the present value, or the state says why not. */
  checkEnd() {
    // reroll finds an operator's object by its pods.
    const isFound = ({ kind, metadata }) => kind === "Deployment" || this.#podsOf(metadata.name).length > 0;
    for (const { metadata } of this.#apps().filter(isEnabled).filter(isFound)) {
      const { state, reason } =
        this.store.list("workloadrecords").find(({ workload }) => workload.endsWith(`/${metadata.name}`))
          ?.status ?? {};
      if (state === "fresh") this.#claim(`In the end ${metadata.name} is fresh`, this.#podsOf(metadata.name));
      else if (!this.#reasonsOf(metadata.name)[state])
        this.violations.push(`${metadata.name} stays ${state} (${reason}) for no reason`);
    }
  }
}
