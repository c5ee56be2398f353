import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { NO_SWEEPS } from "../support/fleet.ts";
import { configKey, configMap, workload } from "../support/manifests.ts";
import { cli } from "../support/reroll.ts";
import { KEY_RULES, RULES } from "../support/rules.ts";
import { apiProxy, serve } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { optedIn, recorded, replacePod } from "../support/stages.ts";

const cluster = useCluster();

const SOURCE = "configmap/settings";
const VOLUMES = [{ name: "etc", configMap: { name: "settings" } }];
const RELOADS = [
  { apiGroups: [""], resources: ["pods"], verbs: ["patch"] },
  { apiGroups: [""], resources: ["pods/proxy"], verbs: ["create"] },
];

/** By `namespace/pod`, each call that its app got, with the file that it found then. It refuses the file `bad`. */
const calls = new Map();
const [messages, cleanUps] = [[], []];
const unreachable = new Set();
/** By namespace, what its apps answer in place of that. */
const answers = new Map();
let env = null;

// The stand-in runs no app, so a proxy answers in its place. reroll may not exec here.
beforeAll(async () => {
  const later = (cleanUp) => cleanUps.push(cleanUp);
  const account = await cluster.account();
  await account.grant([...RULES, ...KEY_RULES, ...RELOADS]);
  const proxy = await apiProxy(cluster, later, account.token);
  proxy.before = ({ path }) => {
    const [, namespace, name, port, rest] =
      /namespaces\/([^/]+)\/pods\/([^/]+)%3A(\d+)\/proxy(.*)/.exec(path) ?? [];
    if (!name) return;
    if (unreachable.has(`${namespace}/${name}`)) return [503];
    const file = cluster.kubelet.running(namespace).find((pod) => pod.name === name)?.files["/etc/file"];
    const id = `${namespace}/${name}`;
    calls.set(id, [...(calls.get(id) ?? []), { file, to: port + rest }]);
    return [answers.get(namespace)?.(name) ?? (file === "bad" ? 500 : 200)];
  };
  const { url } = await serve(
    async (request, response) => messages.push(JSON.parse(await text(request))) && response.end(),
    later,
  );
  env = { ...proxy.env, REROLL_NOTIFY_URL: url };
});
afterAll(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

const start = (space, delay = "3s", ...more) =>
  space.start("run", [...NO_SWEEPS, "--kubelet-delay", delay, ...more], env);
const app = (name, settings = {}, options = {}) =>
  workload(name, {
    annotations: optedIn({ reload: "http:9090/-/reload", ...settings }),
    volumes: VOLUMES,
    ...options,
  });
const settings = (extra) => configMap("settings", { file: "one", level: "info" }, extra);

async function deployed(manifests, { delay, args = [], source = settings() } = {}) {
  const space = await cluster.space();
  await start(space, delay, ...args);
  await space.deploy(source, ...[manifests].flat());
  return space;
}

const callsOf = (space, id = "app") =>
  space.pods(id).map(({ name }) => calls.get(`${space.name}/${name}`) ?? []);
/** What each pod's app runs on: the last file that it took, or else the one that it started with. */
const loaded = (space, id = "app") =>
  space
    .pods(id)
    .map(
      (pod, i) =>
        callsOf(space, id)[i].findLast(({ file }) => file !== "bad")?.file ?? pod.config["etc/file"],
    );
const completed = (space, count = 1) =>
  waitFor("the reload to end", () => space.reroll.find({ reason: "Completed" }).length >= count);
const status = async (space) => (await space.json(["status"])).workloads[0];

describe.concurrent("a reload", () => {
  test("calls each pod soon and once more, restarts none, and counts as a roll", async ({ expect }) => {
    const journal = cluster.file("");
    const manifest = app("app", { reload: "http:web/-/Reload", cooldown: "1h" }, { spec: { replicas: 2 } });
    manifest.spec.template.spec.containers[0].ports = [{ name: "web", containerPort: 9090 }];
    const space = await deployed(manifest, { delay: "6s", args: ["--journal", journal] });
    await space.set(SOURCE, { file: "two" });
    await completed(space);
    for (const each of callsOf(space)) expect(each.at(-1)).toEqual({ file: "two", to: "9090/-/Reload" });
    expect(await space.checked("app")).toBe(0);
    expect((await space.event("app", "Rolled")).message).toMatch(/^Reloading the pods.*: file\./);
    expect((await recorded(space)).status.rolls).toMatchObject([{ reload: true, outcome: "Completed" }]);
    expect(messages.filter(({ namespace }) => namespace === space.name)).toMatchObject([
      { event: "rolled", text: expect.stringMatching(/^Reloaded deployment\/app/) },
    ]);
    expect(await space.reroll.metric('decisions_total{action="roll",reason="Changed"}')).toBe(1);
    await space.set(SOURCE, { file: "three" });
    await space.waits("app", "CoolingDown");
    expect(await cli(["replay", journal])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("reloading app-"),
    });
  });

  test("is not fresh after a call that came too early for a kubelet that lags", async ({ expect }) => {
    const space = await deployed(app("app"), { delay: "1h" });
    cluster.kubelet.timings.set(space.name, { lag: 600_000, refresh: 600_000 });
    await space.set(SOURCE, { file: "two" });
    await waitFor("the pause", async () => (await space.stored("app")).health?.phase === "Paused");
    expect([callsOf(space)[0].at(-1).file, (await status(space)).state]).toEqual(["one", "rolling"]);

    await space.reroll.stop("SIGKILL");
    await cluster.kubelet.age(space.name, 600_000);
    await start(space, "1s");
    await recorded(space);
    expect(loaded(space)).toEqual(["two"]);
  });

  test("by watch hurries the files, calls nobody, and does not vouch for the app", async ({ expect }) => {
    const space = await deployed(app("app", { reload: "watch" }, { kind: "DaemonSet" }));
    cluster.kubelet.timings.set(space.name, { refresh: 3_600_000 });
    await space.set(SOURCE, { file: "two" });
    await recorded(space, "sent", "daemonset/app");
    expect([space.pods("app")[0].files["/etc/file"], callsOf(space)]).toEqual(["two", [[]]]);
    expect(await space.cli(["wait", SOURCE])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/app +sent .*nothing confirms/),
    });
    await space.set(SOURCE, { file: "one" });
    await waitFor("the next reload", () => space.reroll.find({ reason: "Sent" }).length === 2);
    await replacePod(space, "daemonset/app");
    await recorded(space, "fresh", "daemonset/app");
  });

  test("by watch takes back a file that the app may have read during a freeze", async ({ expect }) => {
    const space = await deployed(app("app", { reload: "watch", frozen: "true" }));
    await space.set(SOURCE, { file: "two" });
    await space.waits("app", "Frozen");
    await nextSecond();
    await space.set(SOURCE, { file: "one" });
    await space.checked("app");
    expect((await space.cli(["wait", SOURCE, "--timeout", "0s"])).code).toBe(1);
    await space.annotate("app", { "reroll.dev/frozen": null });
    await recorded(space, "sent");
    expect(await space.checked("app")).toBe(0);
  });

  test("accounts for each pod across a crash, racing instances, a new pod and a second change", async ({
    expect,
  }) => {
    const id = "statefulset/app";
    const space = await deployed(app("app", {}, { kind: "StatefulSet", spec: { replicas: 3 } }));
    unreachable.add(`${space.name}/app-0`);
    await space.set(SOURCE, { file: "two" });
    await waitFor("a pod to reload", () => loaded(space, id).includes("two"));
    await space.reroll.stop("SIGKILL");
    await space.patch(id, { spec: { replicas: 4 } });
    await space.rolledOut(id);
    await Promise.all([start(space), start(space)]);
    await space.set(SOURCE, { file: "three" });
    await waitFor("the others", () => loaded(space, id).filter((file) => file === "three").length === 3);
    expect((await status(space)).state).toBe("rolling");
    unreachable.delete(`${space.name}/app-0`);
    await recorded(space, "fresh", id);
    expect([await space.checked(id), loaded(space, id)]).toEqual([0, ["three", "three", "three", "three"]]);
  });

  test("that is refused fails, spares the other pods, halts the source, and never becomes a restart", async ({
    expect,
  }) => {
    const source = settings();
    source.metadata.annotations = { "reroll.dev/max-in-flight": "1" };
    const options = { spec: { replicas: 3 }, env: [configKey("settings", "level")] };
    const space = await deployed([app("app", {}, options), app("next", { after: "deployment/app" })], {
      source,
    });
    await space.set(SOURCE, { file: "bad" });
    expect((await space.event("app", "Failed")).message).toContain(
      "1 of 3 pods keep refusing their files with HTTP 500",
    );
    await space.checked("next");
    await space.waits("next", "Halted");
    expect([callsOf(space).filter((each) => each.length > 0).length, callsOf(space, "next")]).toEqual([
      1,
      [[]],
    ]);

    await space.set(SOURCE, { level: "debug" });
    await space.waits("app", "ReloadRefused");
    await space.set(SOURCE, { level: "info", file: "fixed" });
    for (const id of ["app", "next"]) await recorded(space, "fresh", id);
    expect([await space.checked("app"), loaded(space), loaded(space, "next")]).toEqual([
      0,
      ["fixed", "fixed", "fixed"],
      ["fixed"],
    ]);
  });

  test("is repeated, so that the app has a late file long before that is certain", async ({ expect }) => {
    const space = await deployed(app("app"), { delay: "1h" });
    cluster.kubelet.timings.set(space.name, { lag: 3000 });
    await space.set(SOURCE, { file: "two" });
    await waitFor("the new file", () => loaded(space)[0] === "two");
    expect([callsOf(space)[0][0].file, (await status(space)).state]).toEqual(["one", "rolling"]);
  });

  test("that is refused once fails nothing", async ({ expect }) => {
    const space = await deployed(app("app"));
    answers.set(space.name, () => answers.delete(space.name) && 400);
    await space.set(SOURCE, { file: "two" });
    await completed(space);
    expect([answers.has(space.name), await space.events("app", "Failed")]).toEqual([false, []]);
  });

  test("is still asked for while a restart waits for it", async ({ expect }) => {
    const space = await deployed(app("app", {}, { env: [configKey("settings", "level")] }));
    answers.set(space.name, () => 400);
    await space.set(SOURCE, { file: "two" });
    await space.event("app", "Failed");
    await space.set(SOURCE, { level: "debug" });
    await space.waits("app", "ReloadRefused");
    answers.delete(space.name);
    expect(await space.rolled("app")).toBe(1);
  });

  test("whose call does not work blames no value, and is tried again", async ({ expect }) => {
    const space = await deployed(app("app"));
    answers.set(space.name, () => 404);
    await space.set(SOURCE, { file: "two" });
    expect((await space.event("app", "Failed")).message).toMatch(/does not work .*HTTP 404.*not blamed/);
    answers.delete(space.name);
    await recorded(space);
  });

  test("that is turned off midway ends as a restart", async ({ expect }) => {
    const space = await deployed(app("app"), { delay: "1h" });
    await space.set(SOURCE, { file: "two" });
    await space.marked("app", "health");
    await space.annotate("app", { "reroll.dev/reload": null });
    expect(await space.rolled("app")).toBe(1);
  });

  test("gives way to one restart if any changed key needs it, as explain and plan say", async ({
    expect,
  }) => {
    const space = await deployed(app("app", {}, { env: [configKey("settings", "level")] }));
    await recorded(space);
    const plan = async (data) =>
      (await space.json(["plan", "-f", "-"], { input: JSON.stringify(configMap("settings", data)) }))
        .workloads;
    const why = "configmap/settings:level reaches the pod through env level of container app";
    expect(await plan({ file: "two", level: "info" })).toMatchObject([{ outcome: "reload" }]);
    expect(await plan({ file: "two", level: "debug" })).toMatchObject([
      { outcome: "restart", detail: expect.stringContaining(why) },
    ]);
    expect((await space.cli(["explain", "deploy/app"])).stdout).toContain(
      `A change to level restarts the pods, since ${why}. The other keys are reloaded.`,
    );
    await space.set(SOURCE, { file: "two", level: "debug" });
    expect([await space.rolled("app"), callsOf(space)]).toEqual([1, [[]]]);
    expect((await space.event("app", "Rolled")).message).toContain(why);
  });

  test("gives way to a restart without the permission, as a Warning, explain and plan say beforehand", async ({
    expect,
  }) => {
    const space = await deployed(app("app", { reload: "signal:HUP" }));
    expect(await space.event("app", "CannotReload")).toMatchObject({
      type: "Warning",
      message: expect.stringContaining("reload.signals"),
    });
    await recorded(space);
    const input = JSON.stringify(configMap("settings", { file: "two" }));
    expect((await space.cli(["plan", "-f", "-"], { input })).stdout).toMatch(
      /restart .*no reload, since reroll may not/,
    );
    expect((await space.cli(["explain", "deploy/app"])).stdout).toContain(
      "A change restarts the pods, since reroll may not",
    );
    await space.set(SOURCE, { file: "two" });
    expect(await space.rolled("app")).toBe(1);
  });
});

test("exclude takes wildcards", async ({ expect }) => {
  const env = [configKey("settings", "level"), configKey("rules-a", "level")];
  const space = await deployed([
    configMap("rules-a", { level: "1" }),
    workload("app", { env, annotations: optedIn({ exclude: "configmap/rules-*" }) }),
  ]);
  expect(await space.index("app")).toEqual(["configmap.reroll.dev/settings"]);
  expect((await space.json(["explain", "deploy/app"])).noEffect).toEqual([]);
});
