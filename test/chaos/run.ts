import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "../local/processes.ts";
import { compactEtcd } from "../support/age.ts";
import { seeded } from "../support/random.ts";
import { differingSiblings, History, leaks, recordFaults, stalePods } from "./checks.ts";
import { Model } from "./model.ts";
import { System } from "./system.ts";

/** Between operations. It lets reroll act while the edits go on. */
const PAUSE = 30;
const BREAKER = "reroll.dev/circuit-breaker";
/** For how long a record may trail its workload once the faults have stopped. */
const RECORD_DELAY = 10_000;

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

const everyWorkload = (models) =>
  models.flatMap((model) =>
    [...model.workloads.values()].map((each) => ({ model, space: model.space, each })),
  );

function expireEvents({ cluster, name }) {
  return cluster.request("DELETE", `/api/v1/namespaces/${name}/events`);
}

/** Aging is not atomic, so it is done at rest. */
async function age(system, models) {
  for (const { space } of models) {
    await expireEvents(space);
    await space.age("2h");
    system.count("namespace aged by two hours");
  }
  await system.sweep();
}

/**
 * The breaker holds a roll back for up to ten minutes. A workload that says it waits for that, and no other, is let
 * through as a user would do it: by the annotation that turns its breaker off.
 */
async function isFinished(system, { space, each }) {
  const { change, rollout } = await space.stored(each.id);
  if (system.circuitBreaker && change?.gate?.reason === "Flapping" && !each.letThrough) {
    each.letThrough = true;
    system.count("let through the circuit breaker");
    await space.annotate(each.id, { [BREAKER]: "false" });
  }
  return !change?.pending && !rollout;
}

async function restoreBreakers(models) {
  for (const { space, each } of everyWorkload(models).filter(({ each }) => each.letThrough)) {
    each.letThrough = false;
    await space.annotate(each.id, { [BREAKER]: null });
  }
}

async function quiesce(system, models) {
  system.faulty = false;
  const reviving = setInterval(() => system.revive(), 1000);
  await Promise.all(models.map((model) => model.settle())).finally(() => clearInterval(reviving));
  await system.calm();
  await system.sweep();
  for (let quiet = false; !quiet; ) {
    quiet = true;
    for (const workload of everyWorkload(models)) {
      const { space, each } = workload;
      const finished = () => isFinished(system, workload);
      if (!(await finished())) quiet = false;
      await waitFor(`reroll to finish with ${space.name}/${each.id}`, finished, 180_000);
      await space.rolledOut(each.id);
      await space.changes(each.id);
    }
  }
}

async function faultyRecords(models) {
  const look = async ({ model, each }) => recordFaults(await model.withRecord(each.id));
  for (const deadline = Date.now() + RECORD_DELAY; ; await sleep(200)) {
    const faults = (await Promise.all(everyWorkload(models).map(look))).flat();
    if (faults.length === 0 || Date.now() > deadline) return faults;
  }
}

async function clusterOutputs(cluster) {
  const paths = [
    "/api/v1/events",
    "/apis/reroll.dev/v1alpha1/sourcerecords",
    "/apis/reroll.dev/v1alpha1/workloadrecords",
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
  {
    seed,
    operations,
    epoch = 500,
    namespaces = 3,
    unconditional = false,
    circuitBreaker = false,
    onCheck = () => {},
  },
) {
  const random = seeded(seed, "operations");
  const history = new History();
  const siblings = new Set();
  const spaces = await Promise.all(Array.from({ length: namespaces }, () => cluster.space({ chaos: seed })));
  const listener = (object, deleted) =>
    spaces.some(({ name }) => name === object.metadata.namespace) && history.add(object, deleted);
  cluster.listeners.add(listener);
  const models = spaces.map((space, i) => new Model(space, spaces[0], seeded(seed, "model", i)));
  const system = new System(cluster, seeded(seed, "faults"), { unconditional, circuitBreaker });
  const result = { operations: 0, counts: system.counts, violations: [], journals: [] };
  try {
    await system.startPin(spaces, { chaos: seed });
    await Promise.all(models.map((model) => model.populate()));
    await system.start();
    result.journals = system.journals;
    await system.sweep();
    while (result.operations < operations && result.violations.length === 0) {
      await restoreBreakers(models);
      await age(system, models);
      for (const model of models) model.begin();
      Object.assign(system, { faulty: true, fullSweeps: true });
      const length = Math.min(epoch, operations - result.operations);
      const outageAt = random.below(length);
      for (let done = 0; done < length; ) {
        system.revive();
        let kind = random.weighted({ edit: 98.5, kill: 1, expire: 0.5 });
        if (done === outageAt) {
          await Promise.all(models.map((model) => model.sourcesBack()));
          await compactEtcd(
            cluster.plane,
            (await cluster.request("GET", "/api/v1/namespaces?limit=1")).metadata.resourceVersion,
          );
          await restartApiServer(cluster, system, models);
          system.count("etcd compacted and API server restarted");
        } else if (kind === "kill") await system.kill(random.below(5));
        else if (kind === "expire") {
          await expireEvents(random.pick(spaces));
          system.count("Events expired");
        } else {
          kind = await random.pick(models).edit();
          if (kind) system.count(`edit: ${kind}`);
        }
        for (const violation of differingSiblings(models)) siblings.add(violation);
        if (kind) done++;
        await sleep(kind ? PAUSE : 5);
      }
      result.operations += length;
      await quiesce(system, models);
      const records = await faultyRecords(models);
      const outputs = [...(await system.collectOutputs()), ...(await clusterOutputs(cluster))];
      result.violations = [
        ...stalePods(models),
        ...siblings,
        ...history.check(models),
        ...records,
        ...leaks(outputs),
      ];
      onCheck(
        Object.assign(result, {
          rolls: history.rolls,
          excused: history.excused,
          mostInFlight: history.mostInFlight,
        }),
      );
    }
    return result;
  } catch (error) {
    // Such as a roll that never comes. The journals tell why.
    result.violations.push(`The run could not go on: ${error.stack}`);
    return result;
  } finally {
    cluster.listeners.delete(listener);
    await system.stop();
  }
}
