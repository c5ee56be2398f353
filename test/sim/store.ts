// The objects of an in-memory cluster, with what the API server adds to each write.

const WITH_MANAGERS = ["secrets", "configmaps", "deployments"];
const HISTORY = 5 * 60_000;
const IGNORED = [
  "uid",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "managedFields",
  "name",
  "namespace",
];

export const stamp = (time = Date.now()) => new Date(time).toISOString().replace(/\.\d+/, "");
export const clone = (value) => JSON.parse(JSON.stringify(value));
const isMap = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** Equal for equal values, whatever the order of their keys. */
export const textOf = (value) =>
  JSON.stringify(value, (_key, each) =>
    isMap(each) ? Object.fromEntries(Object.entries(each).sort()) : each,
  );

export class Refusal extends Error {
  constructor(code, message, details = {}) {
    super(message);
    Object.assign(this, { code, details });
  }
}

/** By path, the value of each field that a manager can own. */
function leavesOf(value, path = [], leaves = new Map()) {
  if (!isMap(value)) return leaves.set(path.join("\n"), textOf(value));
  for (const [key, each] of Object.entries(value)) {
    const isOwnable =
      path.length > 0
        ? path.join() !== "metadata" || !IGNORED.includes(key)
        : !["status", "kind", "apiVersion"].includes(key);
    if (isOwnable) leavesOf(each, [...path, key], leaves);
  }
  return leaves;
}

function fieldsOf(paths) {
  const fields = {};
  for (const path of paths) {
    let node = fields;
    for (const part of path.split("\n")) node = node[`f:${part}`] ??= {};
  }
  return fields;
}

export class Store {
  version = 0;
  /** Each gets every change, as `{ plural, type, object, before, manager }`. */
  listeners = new Set();
  log = [];
  /** etcd has dropped all that is older than this version. */
  compacted = 0;
  #objects = new Map();
  #managers = new Map();

  #of(plural) {
    if (!this.#objects.has(plural)) this.#objects.set(plural, new Map());
    return this.#objects.get(plural);
  }

  get = (plural, name) => this.#of(plural).get(name);
  list = (plural) => [...this.#of(plural).values()];

  remembers = (version) => version >= this.compacted && !(this.log[version]?.at < Date.now() - HISTORY);

  /** A list as it was at a version. */
  asOf(version, plural) {
    if (!this.remembers(version)) throw new Refusal(410, "too old resource version");
    const changes = this.log.slice(0, version).filter((change) => change.plural === plural);
    const last = new Map(changes.map((change) => [change.object.metadata.name, change]));
    return [...last.values()].filter(({ type }) => type !== "DELETED").map(({ object }) => object);
  }

  create(plural, object, manager) {
    const name = object.metadata.name ?? `${object.metadata.generateName}${this.version + 1}`;
    if (this.get(plural, name)) throw new Refusal(409, "already exists", { name });
    const uid = `${String(this.version + 1).padStart(8, "0")}-uid`;
    const metadata = { ...object.metadata, name, uid, creationTimestamp: stamp(), generation: 1 };
    return this.#write(plural, "ADDED", { ...object, metadata }, undefined, manager);
  }

  /** `edit` changes a copy, or gives another object. A write that changes nothing is none. */
  update(plural, name, manager, edit) {
    const before = this.get(plural, name);
    if (!before) throw new Refusal(404, "not found", { name });
    const draft = clone(before);
    const object = edit(draft) ?? draft;
    for (const field of IGNORED) object.metadata[field] = before.metadata[field];
    if (textOf(object) === textOf(before)) return before;
    const meant = ({ spec, metadata }) => textOf([spec, plural === "deployments" && metadata.annotations]);
    if (meant(object) !== meant(before)) object.metadata.generation++;
    return this.#write(plural, "MODIFIED", object, before, manager);
  }

  delete(plural, name) {
    const before = this.get(plural, name);
    if (!before) throw new Refusal(404, "not found", { name });
    this.#of(plural).delete(name);
    const object = { ...before, metadata: { ...before.metadata, resourceVersion: String(++this.version) } };
    this.#tell({ plural, type: "DELETED", object, before });
    return object;
  }

  #write(plural, type, object, before, manager) {
    if (WITH_MANAGERS.includes(plural) && manager)
      object.metadata.managedFields = this.#manage(object, before, manager);
    if (plural === "pods") {
      const own = { subresource: before && !manager ? "status" : undefined, time: stamp() };
      const others = before?.metadata.managedFields.filter((each) => each.subresource !== own.subresource);
      object.metadata.managedFields = [...(others ?? []), own];
    }
    object.metadata.resourceVersion = String(++this.version);
    this.#of(plural).set(object.metadata.name, object);
    this.#tell({ plural, type, object, before, manager });
    return object;
  }

  /** A manager takes the fields that it adds or changes, and gets the present time for that. A removal leaves no trace. */
  #manage(object, before, manager) {
    const [now, then] = [leavesOf(object), before ? leavesOf(before) : new Map()];
    const written = [...now.keys()].filter((path) => now.get(path) !== then.get(path));
    const managers = this.#managers.get(object.metadata.uid) ?? new Map();
    this.#managers.set(object.metadata.uid, managers);
    for (const each of managers.values())
      each.paths = each.paths.filter((path) => now.has(path) && !written.includes(path));
    if (written.length > 0)
      managers.set(manager, { time: stamp(), paths: [...(managers.get(manager)?.paths ?? []), ...written] });
    return [...managers]
      .filter(([, { paths }]) => paths.length > 0)
      .map(([manager, { time, paths }]) => ({
        manager,
        operation: "Update",
        time,
        fieldsV1: fieldsOf(paths),
      }));
  }

  #tell(change) {
    this.log.push({ ...change, at: Date.now() });
    for (const listener of this.listeners) listener(change);
  }
}
