import { secret } from "../support/manifests.ts";
import { median, ratio, tally } from "./figures.ts";
import { consumer, Stage } from "./stage.ts";

const FAN_OUT_SAMPLES = 3;

const isWrite = ({ verb }) => !["get", "list"].includes(verb);

/** A tenth of the workloads share one Secret in the first namespace. Of the others, each five share one. */
function objects(workloads, namespaces) {
  const names = Array.from({ length: namespaces }, (_, i) => `tenant-${i}`);
  const shared = Array.from({ length: workloads / 10 }, (_, i) =>
    consumer(names[0], `shared-${i}`, "shared"),
  );
  const rest = Array.from({ length: workloads - shared.length }, (_, i) =>
    consumer(names[i % namespaces], `own-${i}`, `own-${Math.floor(i / namespaces / 5)}`),
  );
  const sources = new Map(
    [...shared, ...rest].map(({ metadata: { namespace }, spec }) => {
      const { name } = spec.template.spec.containers[0].env[0].valueFrom.secretKeyRef;
      return [`${namespace}/${name}`, secret(name, { password: "first" }, { namespace })];
    }),
  );
  return {
    names,
    shared,
    batches: [
      names.map((name) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name } })),
      [...sources.values()],
      shared,
      rest,
    ],
  };
}

/** Measures what must grow no faster than the cluster. */
export async function measureScale(workloads, namespaces, command, report) {
  const stage = await new Stage().start();
  const each = (milliseconds, count, calls) =>
    `${(milliseconds / 1000).toFixed(1)} s; for each workload ${(milliseconds / count).toFixed(2)} ms and ${(calls.length / count).toFixed(2)} calls`;
  try {
    const { names, shared, batches } = objects(workloads, namespaces);
    for (const batch of batches) await stage.createAll(batch);
    await stage.still(1000);

    const started = Date.now();
    const controller = stage.launch(command);
    const url = await controller.ready;
    const adoption = await stage.quiet(3000);
    report("First adoption", each(adoption.at(-1).at - started, workloads, adoption));
    report("Its calls", tally(adoption));
    await stage.still(1000);

    const before = Date.now();
    const event = { specversion: "1.0", id: "1", source: "bench", type: "dev.reroll.sweep" };
    const { status } = await fetch(url, {
      method: "POST",
      headers: { "content-type": "application/cloudevents+json" },
      body: JSON.stringify(event),
    });
    if (status !== 204) throw new Error(`The sweep answered ${status}.`);
    const took = Date.now() - before;
    const sweep = await stage.quiet();
    report("An idle sweep", each(took, workloads, sweep));
    report("Writes in that sweep", String(sweep.filter(isWrite).length));

    const time = await stage.client.stopwatch(names[0]);
    const consumers = shared.map(({ metadata }) => metadata.name);
    const write = () => stage.client.writeSource(names[0], "shared");
    const fanOuts = async (work) => {
      const samples = [];
      while (samples.length < FAN_OUT_SAMPLES) {
        await stage.quiet();
        const start = Date.now();
        const toLastPatch = await time(consumers, work);
        await stage.still(1000);
        samples.push({ start, toLastPatch, calls: await stage.quiet() });
      }
      return samples;
    };
    const own = await fanOuts(write);
    const whole = median(own.map(({ start, calls }) => calls.at(-1).at - start));
    report(`A fan-out to ${shared.length}, to the last Event`, each(whole, shared.length, own[0].calls));
    report("Peak memory of the whole process", `${controller.peakMegabytes().toFixed(0)} MB`);
    await controller.stop();
    const bare = await fanOuts(() => write().then(() => stage.client.patchTemplates(names[0], consumers)));
    const [times, floors] = [own, bare].map((samples) => samples.map(({ toLastPatch }) => toLastPatch));
    report("That fan-out, to the last patch", ratio(times, floors));
  } finally {
    await stage.stop();
  }
}
