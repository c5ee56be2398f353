import { afterAll, beforeAll } from "vitest";
import { HOUR } from "../../shared/time.ts";
import { waitFor } from "../local/processes.ts";
import { ageObjects, compactEtcd } from "./age.ts";
import { configMap, ON, secret, workload } from "./manifests.ts";

export const RELOADER = "reloader.stakater.com";
export const MATCH = { [`${RELOADER}/match`]: "true" };

export const db = (password = "one", annotations = {}) =>
  secret("db", { password, other: "x" }, { annotations });

/** Opts in, with further `reroll.dev/` annotations. */
export const optedIn = (values) => ({
  ...ON,
  ...Object.fromEntries(Object.entries(values).map(([key, value]) => [`reroll.dev/${key}`, value])),
});

/** The ConfigMap `settings` and its consumer `app`, as a release has them. */
export const release = (mode, options = {}) => [
  configMap("settings", { mode }),
  workload("app", { envFrom: [{ configMapRef: { name: "settings" } }], ...options }),
];

/** The ways in which `app` can depend on the Secret `db`, each with the options for `workload`. */
export const UNMOUNTED = [
  ["named by Reloader's reload", { env: [], annotations: { [`secret.${RELOADER}/reload`]: "db" } }],
  ["matched by a pattern", { env: [], annotations: { [`secret.${RELOADER}/reload`]: "d.+" } }],
  ["named by depends-on", { env: [], annotations: optedIn({ "depends-on": "secret/db" }) }],
];
export const SEARCHED = ["found by Reloader's search", { annotations: { [`${RELOADER}/search`]: "true" } }];

/**
 * One reroll, installed a day ago, for the tests of a `describe` that is not itself concurrent. It serves every
 * namespace, so tests that start a reroll of their own come in a later `describe`.
 */
export function shareReroll(cluster, args, env = () => ({})) {
  beforeAll(async () => {
    cluster.reroll = await cluster.launch(args, await env()).ready();
    await ageObjects(cluster, "reroll-system", 24 * HOUR);
  });
  afterAll(() => cluster.reroll?.stop("SIGKILL"));
}

/** Prompts reroll until no roll is pending or under way, and then counts the template's changes. */
export async function atRest(space, id = "app") {
  await waitFor(`${id} to come to rest`, async () => {
    await space.checked(id);
    const marks = await space.marks(id);
    return !marks.includes("pending") && !marks.includes("rolling");
  });
  return space.checked(id);
}

/** Deletes the Secret `db`, and waits until reroll has done all that it does about that. */
export async function removeDb(space) {
  await space.delete("secret/db");
  await space.reroll.send("source.changed", space.ref("secret/db"));
  await atRest(space);
}

/** Deletes a workload's one pod, and waits for the next. */
export async function replacePod(space, id = "app") {
  const [{ name }] = space.pods(id);
  await space.cluster.request("DELETE", `/api/v1/namespaces/${space.name}/pods/${name}`);
  await waitFor("the next pod", () => space.pods(id).length === 1 && space.pods(id)[0].name !== name);
  await space.rolledOut(id);
}

/** Starts a roll for a new password, undoes it before its pod has started, and waits for reroll to notice. */
export async function undoRoll(space, id = "app") {
  space.cluster.kubelet.pulling.add(space.name);
  await space.set("secret/db", { password: "two" });
  await space.marked(id, "rolling");
  await space.podObjects(2);
  await space.kubectl(["rollout", "undo", `deployment/${id}`]);
  return space.event(id, "Reverted");
}

/** Moves the cluster's resource version on, as the other writers of a busy one do. Resolves to the last. */
export async function otherWrites({ cluster, name }, count) {
  const { metadata } = await cluster.request("PATCH", `/api/v1/namespaces/${name}`, {
    metadata: { annotations: { note: crypto.randomUUID() } },
  });
  return count > 1 ? otherWrites({ cluster, name }, count - 1) : metadata.resourceVersion;
}

/** Has the API server forget all that has been written so far, in every namespace. */
export async function forget(space) {
  await compactEtcd(space.cluster.plane, await otherWrites(space, 1));
}

export const expireEvents = (space) =>
  space.cluster.request("DELETE", `/api/v1/namespaces/${space.name}/events`);

export const recorded = (space, state = "fresh", id = "app") =>
  waitFor(`the record of ${id} to say ${state}`, async () => {
    const record = await space.record(id);
    return record?.status.state === state && record;
  });

/** Changes a source, and gives the `step` that the bridge would send with its event. */
export async function stepOf(space, id, values) {
  const from = (await space.get(id)).metadata.resourceVersion;
  const to = (await space.set(id, values)).metadata.resourceVersion;
  return { from, to, at: Date.now(), version: Number(to) };
}
