import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { gzipSync } from "node:zlib";
import { stringify } from "yaml";
import { configMap, workload } from "../support/manifests.ts";
import { range } from "./figures.ts";
import { NO_SWEEPS, Stage } from "./stage.ts";

const MIB = 1024 * 1024;

const within = (space, object) => ({ ...object, metadata: { ...object.metadata, namespace: space.name } });

async function changeAndWait(stage, space, sources, consumers) {
  const time = await stage.client.stopwatch(space.name);
  await time(consumers, () =>
    Promise.all(sources.map((name) => space.set(`configmap/${name}`, { changed: "1" }))),
  );
  await stage.quiet(2000);
}

async function post(url, body, headers = {}) {
  const response = await fetch(url, {
    method: "POST",
    body,
    headers: { "content-type": "application/cloudevents-batch+json", ...headers },
  });
  return response.status;
}

/** Each makes its objects, and gives the work that is then done to a running reroll. */
const LOADS = {
  async "A pattern that matches 200 ConfigMaps of 1 MB, of which three change"(stage, space) {
    const names = range(200, "large");
    const annotations = { "configmap.reloader.stakater.com/reload": "large-.*" };
    const maps = names.map((name) => configMap(name, { ballast: randomBytes(750_000).toString("base64") }));
    await stage.populate(
      [...maps, workload("app", { annotations, env: [] })].map((each) => within(space, each)),
    );
    return () => changeAndWait(stage, space, names.slice(0, 3), ["app"]);
  },
  async "A ConfigMap of 10,000 keys with 150 consumers"(stage, space) {
    const names = range(150, "app");
    const data = Object.fromEntries(
      range(10_000, "key").map((key) => [key, randomBytes(20).toString("hex")]),
    );
    const envFrom = [{ configMapRef: { name: "many" } }];
    await stage.populate(
      [configMap("many", data), ...names.map((name) => workload(name, { envFrom }))].map((each) =>
        within(space, each),
      ),
    );
    return () => changeAndWait(stage, space, ["many"], names);
  },
  async "16 gzip bodies at once that each unpack to 16 MiB"() {
    const body = gzipSync(JSON.stringify(["x".repeat(16 * MIB - 10)]));
    return async (url) => [
      ...new Set(await Promise.all(range(16, "").map(() => post(url, body, { "content-encoding": "gzip" })))),
    ];
  },
  async "One 15 MB batch of {}"() {
    return (url) => post(url, `[${"{},".repeat(5_000_000)}{}]`);
  },
};

/** It has a thread of its own, since the kubelet's stand-in can keep this one busy for a second. */
const PROBE = `
  const { parentPort, workerData } = await import("node:worker_threads");
  for (;;) {
    const start = performance.now();
    await (await fetch(workerData)).text();
    parentPort.postMessage(performance.now() - start);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }`;

/** The longest that /healthz takes to answer, until `done` resolves. */
async function longestSilence(url, done) {
  const probe = new Worker(new URL(`data:text/javascript,${encodeURIComponent(PROBE)}`), {
    workerData: `${url}/healthz`,
  });
  let longest = 0;
  probe.on("message", (time) => {
    longest = Math.max(longest, time);
  });
  await done;
  await once(probe, "message");
  await probe.terminate();
  return longest;
}

async function measurePlan(stage, megabytes, report) {
  const space = await stage.cluster.space();
  const text = (i) =>
    stringify(
      configMap(`map-${i}`, Object.fromEntries(range(500, "key").map((key) => [key, "v".repeat(85)]))),
    );
  const path = stage.cluster.file(
    Array.from({ length: (megabytes * 1e6) / text(0).length }, (_, i) => text(i)).join("---\n"),
  );
  const command = stage.launch(["plan", "-n", space.name, "-f", path]);
  let peak = 0;
  const timer = setInterval(() => {
    peak = command.peakMegabytes() || peak;
  }, 20);
  const code = await command.exited;
  clearInterval(timer);
  report(`plan on ${megabytes} MB of YAML`, `${(peak / 1.048576).toFixed(0)} MiB, exit code ${code}`);
}

/** Peak memory under the inputs that cost the most. */
export async function measureMemory(report) {
  const stage = await new Stage().start();
  try {
    for (const [name, load] of Object.entries(LOADS)) {
      const space = await stage.cluster.space();
      const work = await load(stage, space);
      const controller = stage.launch(["run", ...NO_SWEEPS, `--namespaces=${space.name}`]);
      const url = await controller.ready;
      const done = stage.quiet(2000).then(() => work(url));
      const silence = await longestSilence(url, done);
      const answers = (await done) ? `, answered ${await done}` : "";
      report(
        name,
        `${(controller.peakMegabytes() / 1.048576).toFixed(0)} MiB, /healthz within ${silence.toFixed(0)} ms${answers}`,
      );
      await controller.stop();
    }
    for (const megabytes of [25, 66]) await measurePlan(stage, megabytes, report);
  } finally {
    await stage.stop();
  }
}
