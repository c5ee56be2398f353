import { seeded } from "../support/random.ts";
import { ApiServer, NAMESPACE } from "./api-server.ts";
import { VirtualClock } from "./clock.ts";
import { Deployments } from "./deployments.ts";
import { Installation } from "./installation.ts";
import { Kubelet } from "./kubelet.ts";
import { Operator } from "./operator.ts";
import { Oracle } from "./oracle.ts";
import { Store } from "./store.ts";
import { User } from "./user.ts";

/** Longer than a progress deadline and a soak, and than mounted files take. Lost events take a timed sweep before that. */
const QUIET = 125_000;

/** One story's cluster. */
class World {
  constructor({ seed, apps }) {
    const random = seeded("world", seed);
    const clock = new VirtualClock(() => random.next());
    const store = new Store();
    const server = new ApiServer(store, clock);
    const kubelet = new Kubelet(store, clock, random);
    const reroll = new Installation(server, clock, random);
    const oracle = new Oracle(store, kubelet);
    const end = (name) => server.request("DELETE", `/api/v1/pods/${name}`);
    new Deployments(store, clock, reroll.admit, end);
    new Operator(store, clock, end);
    server.onReload = (name) => kubelet.reload(name);
    store.create("namespaces", {
      metadata: { name: NAMESPACE, labels: { "kubernetes.io/metadata.name": NAMESPACE } },
    });
    Object.assign(this, { clock, store, kubelet, reroll, oracle, user: new User(server, NAMESPACE, apps) });
  }

  async act(step) {
    const { reroll, oracle, user } = this;
    const faults = {
      stop: () => reroll.stop(),
      start: () => reroll.running < 2 && reroll.start(),
      compact: () => Object.assign(this.store, { compacted: this.store.version }),
      crashAfter: () => Object.assign(reroll, { writesLeft: step.writes }),
      lossy: () => Object.assign(reroll, { lossy: step.share }),
    };
    oracle.happened.add(step.do === "takeBack" ? "undo" : step.do);
    if (["stop", "crashAfter", "lossy"].includes(step.do)) oracle.happened.add("blind");
    if (step.immutable) oracle.happened.add("seal");
    if (step.do === "release" && step.reads) oracle.happened.add("rewire");
    if (step.do in faults) faults[step.do]();
    else if (step.do === "exit") this.kubelet.exit(await user.firstPod(step.app));
    else await user[step.do](step);
  }

  /** With a time, it also asks `wait --changed-since`. */
  async check(since) {
    // No command can look in the very millisecond of a write.
    this.clock.now++;
    await this.oracle.checkCommands(await this.reroll.commands(), since);
    this.oracle.checkRecords();
    this.clock.now--;
  }
}

/** Runs a story, and resolves to what was wrong. `onStep` gets the world after each step's pause, and `onDecision` each journal entry. */
export async function play(story, { onStep, onDecision } = {}) {
  const world = new World(story);
  const { clock, reroll, oracle, user } = world;
  reroll.onDecision = (entry) => {
    const { decision, write, workload } = entry;
    if (decision.action === "roll" && write.result === "written") {
      oracle.checkRoll(workload.name);
      oracle.checkWave(workload.name);
    }
    for (const each of entry.snapshot.dependencies) oracle.checkAuthor(each);
    if (decision.reason === "PossiblyStale") oracle.checkDoubt(workload.name);
    onDecision?.(entry);
  };
  try {
    if (story.late) oracle.happened.add("blind");
    else reroll.start();
    await clock.run(2000);
    await user.setUp();
    await clock.run(20_000);
    await onStep?.(world, { do: "setUp" });
    const times = [];
    for (const step of story.steps) {
      times.push(Date.now() - 1);
      await world.act(step);
      await world.check();
      await clock.run(step.pause);
      await world.check(times.at(-3) ?? times[0]);
      await onStep?.(world, step);
      if (oracle.violations.length > 0) return oracle.violations;
    }
    Object.assign(reroll, { lossy: 0, writesLeft: Number.POSITIVE_INFINITY });
    if (reroll.running === 0) reroll.start();
    for (const { name } of story.apps) await user.freeze({ app: name, frozen: false });
    await clock.run(oracle.happened.has("lossy") ? 5 * 60_000 + QUIET : QUIET);
    await world.check();
    oracle.checkEnd();
    return [...oracle.violations, ...reroll.errors];
  } finally {
    reroll.stop();
    clock.restore();
  }
}
