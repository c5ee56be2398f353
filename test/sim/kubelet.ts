import { stamp } from "./store.ts";

// Runs the pods, and so knows what each has really read. It shares no code with the product.

const REFRESH = 60_000;
const RETRY = 5000;

/** Each place where a pod's one container reads a source. `key` is absent for a whole source. */
export function placesOf({ containers: [{ env = [], envFrom = [], volumeMounts = [] }], volumes = [] }) {
  const place = (plural, ref, more) =>
    ref ? [{ plural, name: ref.name ?? ref.secretName, key: ref.key, optional: ref.optional, ...more }] : [];
  return [
    ...env.flatMap(({ valueFrom }) => [
      ...place("secrets", valueFrom.secretKeyRef),
      ...place("configmaps", valueFrom.configMapKeyRef),
    ]),
    ...envFrom.flatMap((each) => [
      ...place("secrets", each.secretRef),
      ...place("configmaps", each.configMapRef),
    ]),
    ...volumes.flatMap((each) => {
      const { subPath: key } = volumeMounts.find(({ name }) => name === each.name);
      const more = { file: true, key, fixed: Boolean(key) };
      return [...place("secrets", each.secret, more), ...place("configmaps", each.configMap, more)];
    }),
  ];
}

/** What such a place gets now, or `undefined` if that keeps a container from starting. */
export function readAt(store, { plural, name, key, optional, file }) {
  const object = store.get(plural, name);
  const entries = Object.entries(object?.data ?? {}).filter(([each]) => each === (key ?? each));
  if (!optional && (!object || (key && !file && entries.length === 0))) return undefined;
  return Object.fromEntries(
    entries.map(([each, value]) => [each, plural === "secrets" ? atob(value) : value]),
  );
}

export class Kubelet {
  /** By pod: its `places`, the `files` on its node, and what its app `has` while it runs. */
  runs = new Map();
  /** The immutable sources that a pod has had the node fetch. It keeps each for as long as any pod names it. */
  #copies = new Map();
  /** The sources as the node sees them. A pin's name stands for its content, so no copy of one is ever old. */
  #node = {
    get: (plural, name) => {
      const object = this.#copies.get(name) ?? this.store.get(plural, name);
      if (object?.immutable && !name.includes("-pin-")) this.#copies.set(name, object);
      return object;
    },
  };

  constructor(store, clock, random) {
    Object.assign(this, { store, clock, random });
    store.listeners.add(({ plural, type, object, before }) => {
      if (plural !== "pods" || type === "DELETED") return;
      const { name, deletionTimestamp, annotations } = object.metadata;
      if (type === "ADDED") void this.#run(name, object.spec);
      else if (deletionTimestamp && !before.metadata.deletionTimestamp)
        clock.after(random.pick([50, 900, 4000]), () => this.#remove(name));
      else if (JSON.stringify(annotations) !== JSON.stringify(before.metadata.annotations))
        clock.after(100, () => this.#refresh(name));
    });
  }

  #remove(name) {
    this.runs.get(name)?.timer?.cancel();
    this.runs.delete(name);
    const named = [...this.runs.values()]
      .filter((run) => this.store.get("pods", run.name)?.spec.nodeName)
      .flatMap(({ places }) => places.map((place) => place.name));
    for (const source of this.#copies.keys()) if (!named.includes(source)) this.#copies.delete(source);
    this.store.delete("pods", name);
  }

  #report(name, edit) {
    if (this.runs.has(name)) this.store.update("pods", name, "", (pod) => void edit(pod));
  }

  #refresh(name) {
    const run = this.runs.get(name);
    if (!run?.files) return;
    run.files = run.places.map((place, i) => (place.file && readAt(this.#node, place)) || run.files[i]);
    if (this.store.get("pods", name).metadata.labels.style === "watch") this.reload(name);
  }

  async #run(name, spec) {
    const { clock, random } = this;
    const run = { name, places: placesOf(spec), exits: 0 };
    this.runs.set(name, run);
    // An operator gives a later pod the same name.
    const isThere = () => this.runs.get(name) === run;
    await clock.sleep(30);
    if (!isThere()) return;
    this.#report(name, (pod) =>
      Object.assign(pod, {
        spec: { ...pod.spec, nodeName: "node" },
        status: { phase: "Pending", startTime: stamp() },
      }),
    );
    await clock.sleep(200);
    while (isThere() && run.places.some((place) => place.file && !readAt(this.#node, place)))
      await clock.sleep(RETRY);
    if (!isThere()) return;
    run.files = run.places.map((place) => place.file && readAt(this.#node, place));
    run.timer = clock.every(REFRESH, () => this.#refresh(name));
    if (spec.containers[0].image.endsWith("stuck")) return;
    await clock.sleep(random.pick([100, 700, 3000]));
    await this.#start(run);
  }

  async #start(run) {
    const { clock, store } = this;
    const read = () => run.places.map((place, i) => (place.file ? run.files[i] : readAt(this.#node, place)));
    const isThere = () => this.runs.get(run.name) === run;
    while (isThere() && read().includes(undefined)) await clock.sleep(RETRY);
    if (!isThere() || store.get("pods", run.name).metadata.deletionTimestamp) return;
    Object.assign(run, { has: read(), startedAt: Date.now() });
    const isBad = JSON.stringify(run.has).includes("bad");
    this.#status(run, { running: { startedAt: stamp() } }, !isBad);
    if (isBad) clock.after(1000, () => isThere() && this.exit(run.name));
  }

  #status({ name, exits, last }, state, ready) {
    this.#report(name, (pod) => {
      const conditions = [{ type: "Ready", status: ready ? "True" : "False", lastTransitionTime: stamp() }];
      const container = {
        state,
        lastState: last ? { terminated: last } : {},
        restartCount: exits - (state.running ? 0 : 1),
      };
      pod.status = { ...pod.status, phase: "Running", conditions, containerStatuses: [container] };
    });
  }

  /** Ends a pod's container, which starts again after a back-off. */
  exit(name) {
    const run = this.runs.get(name);
    if (!run?.has) return;
    Object.assign(run, {
      has: undefined,
      exits: run.exits + 1,
      last: { exitCode: 1, startedAt: stamp(run.startedAt) },
    });
    this.#status(run, { waiting: {} }, false);
    this.clock.after(run.exits === 1 ? 300 : Math.min(2500 * 2 ** run.exits, 300_000), () =>
      this.#start(run),
    );
  }

  /** Has an app read its files again, and gives its answer. It refuses a bad one. */
  reload(name) {
    const run = this.runs.get(name);
    if (!run?.has) return 503;
    const has = run.places.map(({ file, fixed }, i) => (file && !fixed ? run.files[i] : run.has[i]));
    if (JSON.stringify(has).includes("bad")) return 500;
    run.has = has;
    return 200;
  }
}
