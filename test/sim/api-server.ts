import { matchesLabels, parseLabelSelector } from "../../shared/kube/selector.ts";
import { clone, Refusal, stamp, textOf } from "./store.ts";

// As much of the Kubernetes API as reroll and the stories' users call. All objects are in one namespace.

export const NAMESPACE = "shop";
const PATH =
  /^\/(?:api\/v1|apis\/[^/]+\/[^/]+)(?:\/namespaces\/[^/]+(?=\/))?\/([^/]+)(?:\/([^/:]+))?[^/]*(?:\/([^/]+))?/;
const GRACE = 30_000;

export function jsonPatch(object, operations) {
  for (const { op, path, value } of operations) {
    const parts = path
      .split("/")
      .slice(1)
      .map((part) => part.replaceAll("~1", "/").replaceAll("~0", "~"));
    const last = parts.pop();
    const parent = parts.reduce((node, part) => node?.[part], object);
    const fails =
      op === "test"
        ? textOf(parent?.[last] ?? null) !== textOf(value)
        : !parent || (op !== "add" && !(last in parent));
    if (fails) throw new Refusal(422, "the patch does not apply");
    if (op === "remove") delete parent[last];
    else if (op !== "test") parent[last] = value;
  }
  return object;
}

function mergePatch(object, patch) {
  if (typeof patch !== "object" || Array.isArray(patch)) return patch;
  const merged = { ...object };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete merged[key];
    else merged[key] = mergePatch(merged[key], value);
  }
  return merged;
}

function filterOf(query) {
  const labels = parseLabelSelector(query.get("labelSelector") ?? "");
  const [field, wanted] = query.get("fieldSelector")?.split("=") ?? [];
  const valueIn = ({ metadata, spec }) =>
    ({
      "metadata.name": metadata.name,
      "spec.nodeName": spec?.nodeName,
      "spec.restartPolicy": spec?.restartPolicy ?? "Always",
    })[field];
  return (object) =>
    matchesLabels(labels, object.metadata.labels ?? {}) && (!field || valueIn(object) === wanted);
}

export class ApiServer {
  /** Gets a pod's name, and gives the status with which its app answers a reload. */
  onReload = () => 200;

  constructor(store, clock) {
    Object.assign(this, { store, clock });
  }

  /** Rejects with a `Refusal`. */
  request(method, url, body, { manager = "tester" } = {}) {
    const { pathname, searchParams: query } = new URL(url, "http://sim");
    if (pathname === "/apis") return { groups: [{ versions: [{ groupVersion: "example.com/v1" }] }] };
    if (/^\/apis\/example.com\/v1\/?$/.test(pathname))
      return { resources: [{ name: "podsets", kind: "PodSet", namespaced: true }] };
    const [, plural, name, subresource] = PATH.exec(decodeURIComponent(pathname));
    const { store } = this;
    const by = query.get("fieldManager") ?? manager;
    if (plural === "selfsubjectaccessreviews") return { status: { allowed: true } };
    if (subresource === "proxy") throw new Refusal(this.onReload(name), "");
    if (subresource === "eviction" || (method === "DELETE" && plural === "pods"))
      return this.#end(name, body, by);
    if (method === "DELETE") return store.delete(plural, name);
    if (query.has("dryRun")) return store.get(plural, name);
    if (method === "POST")
      return store.create(
        plural,
        { ...clone(body), metadata: { ...clone(body.metadata), namespace: NAMESPACE } },
        by,
      );
    if (method === "PUT") return store.update(plural, name, by, ({ status }) => ({ ...clone(body), status }));
    if (method === "PATCH")
      return store.update(plural, name, by, (object) =>
        (Array.isArray(body) ? jsonPatch : mergePatch)(object, body),
      );
    if (query.get("resourceVersionMatch") === "Exact") {
      const version = Number(query.get("resourceVersion"));
      return {
        metadata: { resourceVersion: String(version) },
        items: store.asOf(version, plural).filter(filterOf(query)),
      };
    }
    if (!name)
      return {
        metadata: { resourceVersion: String(store.version) },
        items: store.list(plural).filter(filterOf(query)),
      };
    if (store.get(plural, name)) return store.get(plural, name);
    throw new Refusal(404, "not found", { name });
  }

  #end(name, body, manager) {
    const { uid } = body?.preconditions ?? body?.deleteOptions?.preconditions ?? {};
    return this.store.update("pods", name, manager, ({ metadata }) => {
      if (uid && uid !== metadata.uid) throw new Refusal(409, "another pod");
      metadata.deletionTimestamp ??= stamp(Date.now() + GRACE);
    });
  }

  async *#watch(url, signal, delay) {
    const { pathname, searchParams: query } = new URL(url, "http://sim");
    const [[, plural], matches, { store }] = [PATH.exec(pathname), filterOf(query), this];
    const [queue, from] = [[], Number(query.get("resourceVersion"))];
    if (query.has("fieldSelector") && query.get("timeoutSeconds") === "1") {
      const changes = store.log.slice(from).filter((each) => each.plural === plural && matches(each.object));
      const oldest = [...store.log.keys(), store.version].find(store.remembers);
      const refusal = { metadata: {}, code: 410, message: `too old resource version: ${from} (${oldest})` };
      const told = store.remembers(from) ? changes : [{ type: "ERROR", object: refusal }];
      for (const { type, object } of told) yield Buffer.from(JSON.stringify({ type, object }));
      // For a caller who lets no time pass, it ends early.
      if (delay) await this.clock.sleep(1000);
      return;
    }
    let wake = () => {};
    const listener = (change) => {
      if (change.plural === plural && matches(change.object)) wake(queue.push(change));
    };
    store.log.slice(from).forEach(listener);
    store.listeners.add(listener);
    // Node keeps a combined signal, and with it the whole story, for as long as it has a listener.
    signal.addEventListener("abort", () => store.listeners.delete(listener), { once: true });
    for (;;) {
      if (queue.length === 0) await new Promise((resolve) => (wake = resolve));
      await delay?.();
      if (signal.aborted) return;
      for (const { type, object } of queue.splice(0)) yield Buffer.from(JSON.stringify({ type, object }));
    }
  }

  /** A way in for the product. `delay` is awaited before and after each call, and gets the request on the way back. */
  transport(delay) {
    const answer = (status, body) => ({ status, header: () => undefined, body });
    const send = async ({ method, path, body, signal }) => {
      await delay?.();
      if (signal) return answer(200, this.#watch(path, signal, delay));
      let [status, result] = [200, undefined];
      try {
        result = this.request(method, path, body ? JSON.parse(body) : undefined, { manager: "reroll" });
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        [status, result] = [error.code, { message: error.message, details: error.details }];
      }
      const bytes = Buffer.from(JSON.stringify(result));
      await delay?.({ method });
      return answer(status, [bytes]);
    };
    return { server: "the simulation", send };
  }
}
