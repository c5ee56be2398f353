import { readFileSync } from "node:fs";
import https from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import pMap from "p-map";

/** As many as reroll uses. */
const CONCURRENCY = 16;

/** The floor: it makes the writes itself, and shares no code with reroll. It also holds the stopwatch. */
export class BareClient {
  #watches = [];

  constructor({ server, caFile }, token) {
    this.server = server;
    this.headers = { authorization: `Bearer ${token}`, "content-type": "application/merge-patch+json" };
    this.agent = new https.Agent({ keepAlive: true, ca: readFileSync(caFile) });
  }

  #send(method, path, body) {
    return new Promise((resolve, reject) => {
      const request = https.request(
        this.server + path,
        { method, headers: this.headers, agent: this.agent },
        (response) =>
          response.statusCode < 300
            ? resolve(response)
            : reject(new Error(`${method} ${path}: ${response.statusCode}`)),
      );
      request.on("error", reject).end(body && JSON.stringify(body));
    });
  }

  async writeSource(namespace, name) {
    const data = { password: btoa(crypto.randomUUID()) };
    await text(await this.#send("PATCH", `/api/v1/namespaces/${namespace}/secrets/${name}`, { data }));
  }

  patchTemplates(namespace, names) {
    const spec = { template: { metadata: { annotations: { floor: crypto.randomUUID() } } } };
    const patch = async (name) =>
      text(await this.#send("PATCH", `/apis/apps/v1/namespaces/${namespace}/deployments/${name}`, { spec }));
    return pMap(names, patch, { concurrency: CONCURRENCY });
  }

  /**
   * Watches a namespace's Deployments. Gives a function that runs `work`, and tells the milliseconds from its start
   * until the watch has shown a new template for each of `names`.
   */
  async stopwatch(namespace) {
    const path = `/apis/apps/v1/namespaces/${namespace}/deployments`;
    const { items, metadata } = JSON.parse(await text(await this.#send("GET", path)));
    const templates = new Map(items.map((item) => [item.metadata.name, JSON.stringify(item.spec.template)]));
    const watch = await this.#send("GET", `${path}?watch=true&resourceVersion=${metadata.resourceVersion}`);
    this.#watches.push(watch.on("error", () => {}));
    let onChange = () => {};
    createInterface(watch)
      .on("error", () => {})
      .on("line", (line) => {
        const { metadata, spec } = JSON.parse(line).object;
        const template = JSON.stringify(spec?.template);
        if (templates.get(metadata.name) !== template) onChange(metadata.name);
        templates.set(metadata.name, template);
      });
    return async (names, work) => {
      const left = new Set(names);
      const done = new Promise((resolve, reject) => {
        const timer = setTimeout(
          () =>
            reject(new Error(`${left.size} of ${names.length} workloads were not patched in 10 minutes.`)),
          600_000,
        );
        onChange = (name) => {
          if (!left.delete(name) || left.size > 0) return;
          clearTimeout(timer);
          resolve(performance.now());
        };
      });
      const start = performance.now();
      await work();
      return (await done) - start;
    };
  }

  close() {
    for (const watch of this.#watches) watch.destroy();
    this.agent.destroy();
  }
}
