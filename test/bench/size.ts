import { randomBytes } from "node:crypto";
import { secret } from "../support/manifests.ts";
import { ratio, tally } from "./figures.ts";
import { consumer, Stage } from "./stage.ts";

const namespace = "bench";
const FAN_OUT = 100;
const WARM_UP = 10;
const SAMPLES = 81;
/** No workload rolls more than five times, so the circuit breaker stays on. */
const FAN_OUT_SAMPLES = 5;

export const SIZES = { small: { workloads: 200, unused: 0 }, large: { workloads: 2000, unused: 5000 } };

const range = (count, prefix) => Array.from({ length: count }, (_, i) => `${prefix}-${i}`);
const source = (name) => secret(name, { password: "first" }, { namespace });

/** The floor's workloads are twins of the controller's that do not opt in, so that nothing else reacts to them. */
function twin(name) {
  const manifest = consumer(namespace, name, "floor");
  manifest.metadata.annotations = {};
  return manifest;
}

async function populate(stage, { workloads, unused }) {
  const [shared, own] = [range(FAN_OUT, "shared"), range(workloads - FAN_OUT - 1, "own")];
  const ballast = randomBytes(32 * 1024).toString("base64");
  await stage.createAll([{ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } }]);
  await stage.createAll([
    ...["shared", "floor", "nobody", "with-pod", ...own].map(source),
    ...range(unused, "unused").map((name) => ({ ...source(name), data: { ballast } })),
  ]);
  await stage.createAll([
    ...shared.map((name) => consumer(namespace, name, "shared")),
    ...own.map((name) => consumer(namespace, name, name)),
    consumer(namespace, "with-pod", "with-pod", 1),
    ...range(FAN_OUT, "floor").map(twin),
  ]);
  await stage.still();
  return { shared, own, twins: range(FAN_OUT, "floor") };
}

/** Samples of the floor and of the controller take turns, so that both meet the same machine. */
async function compare(stage, time, count, warmUp, pick) {
  const { client } = stage;
  const [floors, times] = [[], []];
  for (let i = 0; i < warmUp + count; i++) {
    const { source, names, twins } = pick(i);
    const pause = names.length > 1 ? 600 : 100;
    floors.push(
      await time(twins, () =>
        client.writeSource(namespace, "floor").then(() => client.patchTemplates(namespace, twins)),
      ),
    );
    await stage.still(pause);
    times.push(await time(names, () => client.writeSource(namespace, source)));
    // A controller that limits its rate is still posting Events, which must not count against the next sample.
    if (names.length > 1) await stage.quiet(pause);
    await stage.still(pause);
  }
  return ratio(times.slice(warmUp), floors.slice(warmUp));
}

/** Measures one controller at one size, and gives each figure to `report`. */
export async function measureSize(size, command, report) {
  const stage = await new Stage().start();
  try {
    const { shared, own, twins } = await populate(stage, size);
    const controller = stage.launch(command);
    await (typeof command === "string"
      ? Promise.race([controller.ready, stage.quiet(3000)])
      : controller.ready);
    await stage.quiet(3000);
    await stage.still();
    const time = await stage.client.stopwatch(namespace);
    const one = (i) => ({ source: own[i], names: [own[i]], twins: [twins[i]] });
    report("Source write to template patch, median", await compare(stage, time, SAMPLES, WARM_UP, one));
    report(
      `One Secret, ${FAN_OUT} consumers, to the last patch`,
      await compare(stage, time, FAN_OUT_SAMPLES, 0, () => ({ source: "shared", names: shared, twins })),
    );

    for (const [name, what] of [
      ["nobody", "that nobody consumes"],
      [own.at(-1), "with one consumer"],
      ["with-pod", "with one consumer that has a pod, until that is replaced"],
    ]) {
      await stage.quiet();
      await stage.client.writeSource(namespace, name);
      report(`API calls for a change ${what}`, tally(await stage.quiet()));
    }
    report("Peak memory of the whole process", `${controller.peakMegabytes().toFixed(0)} MB`);
  } finally {
    await stage.stop();
  }
}
