import { HASH, REVISION } from "./deployments.ts";
import { POD_SET } from "./operator.ts";
import { SOURCES } from "./story.ts";

// What a story's user does, as requests that the in-memory API server and a real one both take.

const STYLES = {
  rollback: { "reroll.dev/on-failure": "rollback" },
  reload: { "reroll.dev/reload": "http:8080/reload" },
  watch: { "reroll.dev/reload": "watch" },
  evict: { "reroll.dev/strategy": "evict" },
};
const GROUPS = {
  deployments: "apis/apps/v1",
  replicasets: "apis/apps/v1",
  podsets: "apis/example.com/v1",
  workloadrecords: "apis/reroll.dev/v1alpha1",
  sourcerecords: "apis/reroll.dev/v1alpha1",
};
const JSON_PATCH = { type: "application/json-patch+json" };

function podSpec(reads, image) {
  const container = { name: "app", image: `app:${image}`, env: [], envFrom: [], volumeMounts: [] };
  const volumes = [];
  for (const [name, way] of Object.entries(reads)) {
    const [[key], isSecret] = [Object.keys(SOURCES[name].data), name === "db"];
    const ref = way === "key" ? { name, key } : { name, key: "extra", optional: true };
    if (way === "key" || way === "optionalKey")
      container.env.push({
        name: ref.key,
        valueFrom: { [isSecret ? "secretKeyRef" : "configMapKeyRef"]: ref },
      });
    if (way === "all" || way === "optional")
      container.envFrom.push({
        [isSecret ? "secretRef" : "configMapRef"]: { name, optional: way === "optional" },
      });
    if (way !== "files" && way !== "subPath") continue;
    volumes.push(isSecret ? { name, secret: { secretName: name } } : { name, configMap: { name } });
    container.volumeMounts.push({ name, mountPath: `/${name}`, ...(way === "subPath" && { subPath: key }) });
  }
  return { containers: [container], volumes };
}

export class User {
  /** By source and key, the value before the last edit. */
  #before = new Map();
  #barePods = 0;

  /** `server` has a `request`. */
  constructor(server, namespace, apps) {
    Object.assign(this, { namespace, apps: new Map(apps.map((app) => [app.name, { image: "1", ...app }])) });
    this.request = async (method, plural, name, body, options) => {
      const group = GROUPS[plural] ?? "api/v1";
      try {
        return await server.request(
          method,
          `/${group}/namespaces/${namespace}/${plural}${name ? `/${name}` : ""}`,
          body,
          options,
        );
      } catch (error) {
        // A story that has been shrunk can name what is not there, or make what is.
        if (![404, 409].includes(error.code)) throw error;
      }
    };
  }

  #manifest(name) {
    const { style, replicas, reads, pin, optedOut, frozen, image } = this.apps.get(name);
    const annotations = {
      "reroll.dev/enabled": String(!optedOut),
      "reroll.dev/frozen": String(Boolean(frozen)),
      ...STYLES[style],
    };
    const labels = { app: name, style, ...(pin && { "reroll.dev/pin": pin }) };
    return {
      ...(style === "operator" ? POD_SET : { apiVersion: "apps/v1", kind: "Deployment" }),
      metadata: { name, namespace: this.namespace, annotations },
      spec: {
        replicas,
        progressDeadlineSeconds: 60,
        strategy: style === "recreate" ? { type: "Recreate" } : {},
        selector: { matchLabels: { app: name } },
        template: { metadata: { labels }, spec: podSpec(reads, image) },
      },
    };
  }

  #pluralOf = (app) => (this.apps.get(app).style === "operator" ? "podsets" : "deployments");

  /** As `kubectl apply` does, it leaves the template's annotations alone. */
  #apply(app, changes, part) {
    Object.assign(this.apps.get(app), changes);
    return this.request("PATCH", this.#pluralOf(app), app, part(this.#manifest(app)));
  }

  #encode = (source, value) => (source === "db" && value !== null ? btoa(value) : value);

  async #of(plural, app) {
    const { items } = await this.request("GET", plural);
    return items.filter(({ metadata }) => metadata.labels?.app === app && !metadata.deletionTimestamp);
  }

  async setUp() {
    for (const source of Object.keys(SOURCES)) await this.restoreSource({ source, value: "a" });
    for (const name of this.apps.keys())
      await this.request("POST", this.#pluralOf(name), "", this.#manifest(name));
  }

  async edit({ source, key, value, by }) {
    const { plural } = SOURCES[source];
    const id = `${source}/${key}`;
    const next =
      value === "before" ? (this.#before.get(id) ?? this.#encode(source, "a")) : this.#encode(source, value);
    const object = await this.request("GET", plural, source);
    if (object?.immutable) return;
    this.#before.set(id, object?.data[key]);
    await this.request("PATCH", plural, source, { data: { [key]: next } }, { manager: by });
  }

  annotate = ({ source, value, by }) =>
    this.request(
      "PATCH",
      SOURCES[source].plural,
      source,
      { metadata: { annotations: { note: value } } },
      { manager: by },
    );

  deleteSource = ({ source }) => this.request("DELETE", SOURCES[source].plural, source);

  seal = ({ source }) => this.request("PATCH", SOURCES[source].plural, source, { immutable: true });

  restoreSource({ source, value, immutable }) {
    const { plural, kind, data } = SOURCES[source];
    const entries = Object.keys(data).map((key, i) => [key, this.#encode(source, i === 0 ? value : "a")]);
    const object = { apiVersion: "v1", kind, metadata: { name: source }, data: Object.fromEntries(entries) };
    return this.request(
      "POST",
      plural,
      "",
      { ...object, ...(immutable && { immutable }) },
      { manager: "alice" },
    );
  }

  /** A `pin` of null takes that label off. */
  release = ({ app, image, reads, pin }) =>
    this.#apply(
      app,
      { image, ...(reads && { reads }), ...(pin === null && { pin }) },
      ({ spec: { template } }) => {
        if (pin === null) template.metadata.labels["reroll.dev/pin"] = null;
        return { spec: { template } };
      },
    );
  scale = ({ app, replicas }) => this.#apply(app, { replicas }, () => ({ spec: { replicas } }));
  freeze = ({ app, frozen }) => this.#apply(app, { frozen }, ({ metadata }) => ({ metadata }));
  optIn = ({ app }) => this.#apply(app, { optedOut: false }, ({ metadata }) => ({ metadata }));
  replace = ({ app }) => this.request("PUT", this.#pluralOf(app), app, this.#manifest(app));

  /** As `kubectl rollout undo` does. */
  async undo({ app }) {
    const [, previous] = (await this.#of("replicasets", app)).sort(
      (a, b) => b.metadata.annotations[REVISION] - a.metadata.annotations[REVISION],
    );
    if (!previous) return;
    const { metadata, spec } = previous.spec.template;
    const { [HASH]: _, ...labels } = metadata.labels;
    const annotations = Object.entries(previous.metadata.annotations).filter(
      ([key]) => !key.startsWith("deployment.kubernetes.io/"),
    );
    const patch = [
      { op: "add", path: "/spec/template", value: { metadata: { ...metadata, labels }, spec } },
      { op: "add", path: "/metadata/annotations", value: Object.fromEntries(annotations) },
    ];
    await this.request("PATCH", "deployments", app, patch, { ...JSON_PATCH, manager: "kubectl" });
  }

  async firstPod(app) {
    return (await this.#of("pods", app))[0]?.metadata.name;
  }

  async deletePod({ app }) {
    const name = await this.firstPod(app);
    if (name) await this.request("DELETE", "pods", name);
  }

  barePod({ reads }) {
    const metadata = { name: `bare-${++this.#barePods}`, labels: { app: "bare" } };
    return this.request("POST", "pods", "", {
      apiVersion: "v1",
      kind: "Pod",
      metadata,
      spec: podSpec(reads, "1"),
    });
  }

  /** As the commands of these names do. */
  async #ask(source, spec) {
    const name = `${SOURCES[source].kind.toLowerCase()}-${source}`;
    const { change } = (await this.request("GET", "sourcerecords", name))?.status ?? {};
    const patch = {
      metadata: { labels: { "reroll.dev/due": "0" } },
      spec: spec({ at: new Date(Date.now()).toISOString() }, change),
    };
    if (change) await this.request("PATCH", "sourcerecords", name, patch);
  }

  promote = ({ source }) =>
    this.#ask(source, (order, change) => ({ promote: { ...order, change: change?.id } }));
  resume = ({ source }) => this.#ask(source, (order) => ({ resume: order }));

  /** As `reroll undo` does for one workload. */
  async takeBack({ app, source }) {
    const { items } = await this.request("GET", "workloadrecords", "");
    const record = items.find(({ workload }) => workload === `deployment/${app}`);
    const undo = {
      sources: [`${SOURCES[source].kind.toLowerCase()}/${source}`],
      at: new Date(Date.now()).toISOString(),
    };
    const patch = { metadata: { labels: { "reroll.dev/due": "0" } }, spec: { undo } };
    if (record) await this.request("PATCH", "workloadrecords", record.metadata.name, patch);
  }

  loseKey = () => this.request("DELETE", "secrets", "reroll-key");
}
