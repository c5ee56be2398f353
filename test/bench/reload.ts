import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "../local/processes.ts";
import { Installation } from "../node/support/chart.ts";
import { addressesOf, deployServer, SERVERS, wordsOf } from "../node/support/servers.ts";
import { NodeSpace } from "../node/support/space.ts";
import { median } from "./figures.ts";

// `npm run bench:node` runs this beside the real node.

const REPLICAS = 3;
const SAMPLES = 7;

const space = await NodeSpace.create();
const values = { namespaces: [space.name], settle: "0s", circuitBreaker: false, journal: false };
space.reroll = await Installation.create({ ...values, reload: { enabled: true, signals: true } });

for (const name of Object.keys(SERVERS)) {
  await deployServer(space, name, REPLICAS);
  const addresses = await addressesOf(space, name);
  const times = [];
  for (let i = 0; i < SAMPLES; i++) {
    await sleep(2000);
    const start = performance.now();
    await space.set(`configmap/${name}`, SERVERS[name].data(`word${i}`));
    await waitFor(
      "the reload",
      async () => (await wordsOf(name, addresses)).every((word) => word === `word${i}`),
      180_000,
    );
    times.push(performance.now() - start);
  }
  const [middle, worst] = [median(times), Math.max(...times)].map((time) => (time / 1000).toFixed(2));
  console.log(
    `${name}, ${REPLICAS} pods, from the write until all answer with the new config: median ${middle} s, at most ${worst} s`,
  );
}
