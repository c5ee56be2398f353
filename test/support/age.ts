import { HOUR } from "../../shared/time.ts";
import { waitFor } from "../local/processes.ts";

// The API server lets nobody set these times, so they are written to etcd. It reads JSON there as well as protobuf.

const TIME = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?Z$/;
const EVENT_TTL = HOUR;
const BUILT_IN = {
  secrets: "v1",
  configmaps: "v1",
  pods: "v1",
  podtemplates: "v1",
  events: "v1",
  deployments: "apps/v1",
  statefulsets: "apps/v1",
  daemonsets: "apps/v1",
  replicasets: "apps/v1",
  controllerrevisions: "apps/v1",
  cronjobs: "batch/v1",
  jobs: "batch/v1",
};
/** No step on the way may show a pod that is older than its source, so sources go first and pods last. */
const ORDER = { workloadrecords: -2, secrets: -1, configmaps: -1, pods: 1 };

function shifted(value, by) {
  return JSON.parse(JSON.stringify(value), (_, each) => {
    const [, second, fraction = ""] = (typeof each === "string" && TIME.exec(each)) || [];
    return second
      ? `${new Date(Date.parse(`${second}Z`) - by).toISOString().slice(0, 19)}${fraction}Z`
      : each;
  });
}

function aged(object, by) {
  const { resourceVersion, labels, annotations, ...metadata } = object.metadata;
  // A record's times go with those in the pod template, but its timelines go with the sources and the pods.
  const kept = { status: object.kind.endsWith("Record") ? undefined : object.status };
  if (!kept.status && object.status?.dependencies)
    object.status.dependencies = shifted(object.status.dependencies, by);
  const times = object.kind === "Event" ? object : kept;
  return { ...object, ...shifted(times, by), metadata: { ...shifted(metadata, by), labels, annotations } };
}

async function etcd({ plane }, call, body) {
  const response = await fetch(`${plane.etcd}/v3/kv/${call}`, { method: "POST", body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`etcd refused a ${call}: ${await response.text()}`);
  return response.json();
}

/** Makes etcd drop all that is older than a revision. */
export const compactEtcd = (plane, revision) => etcd({ plane }, "compaction", { revision });

/** The namespace's objects. Their keys are `/registry/[GROUP/]PLURAL/NAMESPACE/NAME`. */
async function storedIn(cluster, namespace) {
  const range = { key: btoa("/registry/"), range_end: btoa("/registry0"), keys_only: true };
  const [{ kvs }, { groups }] = await Promise.all([
    etcd(cluster, "range", range),
    cluster.request("GET", "/apis"),
  ]);
  const versionOf = (group) => groups.find(({ name }) => name === group)?.preferredVersion.groupVersion;
  return kvs.flatMap(({ key }) => {
    const [name, place, plural, group] = atob(key).split("/").reverse();
    const version = group === "registry" ? BUILT_IN[plural] : versionOf(group);
    if (place !== namespace || !version) return [];
    const path = `/${version === "v1" ? "api" : "apis"}/${version}/namespaces/${namespace}/${plural}/${name}`;
    return [{ key, plural, path }];
  });
}

async function rewrite(cluster, { key, path }, by) {
  const object = await cluster.request("GET", path);
  const older = aged(object, by);
  if (older.kind === "Event" && Date.now() - Date.parse(older.lastTimestamp ?? older.eventTime) > EVENT_TTL)
    return cluster.request("DELETE", path);
  const { succeeded } = await etcd(cluster, "txn", {
    compare: [{ key, target: "MOD", mod_revision: object.metadata.resourceVersion }],
    success: [{ request_put: { key, value: Buffer.from(JSON.stringify(older)).toString("base64") } }],
  });
  return succeeded;
}

/**
 * Moves back the times in the metadata and status of a namespace's sources, workloads, revisions, pods and
 * custom resources, and lets its Events expire. Times inside labels, annotations and pod templates stay. So does
 * everything in other namespaces, such as the key of a reroll that serves the whole cluster.
 */
export async function ageObjects(cluster, namespace, by, done = []) {
  const stored = (await storedIn(cluster, namespace)).filter(({ key }) => !done.includes(key));
  for (const each of stored.sort((a, b) => (ORDER[a.plural] ?? 0) - (ORDER[b.plural] ?? 0))) {
    await waitFor(`${each.path} to age`, () =>
      rewrite(cluster, each, by).catch((error) => error.code === 404 || Promise.reject(error)),
    );
  }
  // A controller writes its Events a moment late.
  if (done.length === 0 && stored.length > 0)
    await ageObjects(
      cluster,
      namespace,
      by,
      stored.map(({ key }) => key),
    );
}
