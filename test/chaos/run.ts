import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "../local/processes.ts";
import { History, leaks, stalePods } from "./checks.ts";
import { Model } from "./model.ts";
import { seeded } from "./random.ts";
import { System } from "./system.ts";

/** Between operations. It lets reroll act while the edits go on. */
const PAUSE = 30;
const UNFINISHED = ["reroll.dev/pending", "reroll.dev/rolling"];

async function compactEtcd(plane, revision) {
  const response = await fetch(`${plane.etcd}/v3/kv/compaction`, {
    method: "POST",
    body: JSON.stringify({ revision }),
  });
  if (!response.ok) throw new Error(`etcd refused to compact: ${await response.text()}`);
}

/** reroll stays cut off until the checker's own watches are back, or they would miss what it does. */
async function restartApiServer(cluster, system, [{ space }]) {
  system.cutOff = true;
  await cluster.plane.restartApiServer();
  for (const id of ["deployment/w0", "statefulset/w5", "daemonset/w6"]) {
    await space.annotate(id, { restarted: String(Date.now()) });
    await space.changes(id);
  }
  system.cutOff = false;
}

async function quiesce(system, models) {
  system.faulty = false;
  const reviving = setInterval(() => system.revive(), 1000);
  await Promise.all(models.map((model) => model.settle())).finally(() => clearInterval(reviving));
  await system.calm();
  await system.sweep();
  for (let quiet = false; !quiet; ) {
    quiet = true;
    for (const { space, workloads } of models) {
      for (const id of workloads.keys()) {
        const finished = async () =>
          !Object.keys(await space.labels(id)).some((key) => UNFINISHED.includes(key));
        if (!(await finished())) quiet = false;
        await waitFor(`reroll to finish with ${space.name}/${id}`, finished, 180_000);
        await space.rolledOut(id);
        await space.changes(id);
      }
    }
  }
}

async function clusterOutputs(cluster) {
  const paths = [
    "/api/v1/events",
    "/apis/coordination.k8s.io/v1/leases",
    ...["deployments", "statefulsets", "daemonsets"].map((plural) => `/apis/apps/v1/${plural}`),
  ];
  return Promise.all(paths.map(async (path) => JSON.stringify(await cluster.request("GET", path))));
}

/**
 * Edits and breaks at random, and checks after each `epoch` operations. The seed fixes the choices, though not the
 * timing. Resolves to what was done and the violations, at the first check that has any.
 */
export async function runChaos(
  cluster,
  { seed, operations, epoch = 500, namespaces = 3, unconditional = false, onCheck = () => {} },
) {
  const random = seeded(seed, "operations");
  const history = new History();
  const spaces = await Promise.all(Array.from({ length: namespaces }, () => cluster.space()));
  const listener = (object, deleted) =>
    spaces.some(({ name }) => name === object.metadata.namespace) && history.add(object, deleted);
  cluster.listeners.add(listener);
  const models = spaces.map((space, i) => new Model(space, spaces[0], seeded(seed, "model", i)));
  await Promise.all(models.map((model) => model.populate()));
  const system = new System(cluster, seeded(seed, "faults"), { unconditional });
  const result = { operations: 0, counts: system.counts, violations: [], journals: [] };
  try {
    await system.start(spaces.map(({ name }) => name));
    result.journals = system.journals;
    await system.sweep();
    while (result.operations < operations && result.violations.length === 0) {
      Object.assign(system, { faulty: true, fullSweeps: true });
      const length = Math.min(epoch, operations - result.operations);
      const outageAt = random.below(length);
      for (let done = 0; done < length; ) {
        system.revive();
        let kind = random.weighted({ edit: 99, kill: 1 });
        if (done === outageAt) {
          await compactEtcd(
            cluster.plane,
            (await cluster.request("GET", "/api/v1/namespaces?limit=1")).metadata.resourceVersion,
          );
          await restartApiServer(cluster, system, models);
          system.count("etcd compacted and API server restarted");
        } else if (kind === "kill") await system.kill(random.below(4));
        else {
          kind = await random.pick(models).edit();
          if (kind) system.count(`edit: ${kind}`);
        }
        if (kind) done++;
        await sleep(kind ? PAUSE : 5);
      }
      result.operations += length;
      await quiesce(system, models);
      const outputs = [...(await system.collectOutputs()), ...(await clusterOutputs(cluster))];
      result.violations = [...stalePods(models), ...history.check(models), ...leaks(outputs)];
      onCheck(Object.assign(result, { rolls: history.rolls, mostInFlight: history.mostInFlight }));
    }
    return result;
  } finally {
    cluster.listeners.delete(listener);
    await system.stop();
  }
}
