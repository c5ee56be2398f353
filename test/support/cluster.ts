import { afterAll, beforeAll } from "vitest";
import { Cluster } from "./plane.ts";

/** A control plane for one test file. With `command`, one reroll serves all of the file's tests. */
export function useCluster({ command, ...extras } = {}) {
  const cluster = new Cluster();
  beforeAll(async () => {
    await cluster.start(extras);
    if (command) cluster.reroll = await cluster.launch(command).ready();
  });
  afterAll(() => cluster.stop());
  return cluster;
}
