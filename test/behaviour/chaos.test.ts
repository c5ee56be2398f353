import { expect, test } from "vitest";
import { History, leaks, stalePods } from "../chaos/checks.ts";
import { runChaos } from "../chaos/run.ts";
import { useCluster } from "../support/cluster.ts";

const cluster = useCluster();

test("a short run of random edits and faults ends with no violation", { timeout: 300_000 }, async () => {
  const { violations, rolls } = await runChaos(cluster, { seed: "short", operations: 150, namespaces: 2 });
  expect(violations).toEqual([]);
  expect(rolls).toBeGreaterThan(5);
});

test("each check can fail", () => {
  const history = new History();
  const status = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1 };
  const roll = (name, at) => ({
    kind: "Deployment",
    metadata: { namespace: "shop", name, generation: 2, resourceVersion: at },
    spec: {
      template: {
        metadata: { annotations: { "reroll.dev/rolled-at": at, "reroll.dev/config-hash": "same" } },
      },
    },
    status,
  });
  for (const [at, name] of [..."aabcd"].entries()) history.add(roll(name, String(at)));
  const model = {
    space: { name: "shop", pods: () => [{ name: "a-1", config: { key: "old" } }] },
    workloads: new Map([["deployment/a", { id: "deployment/a", changes: 1 }]]),
    expected: () => ({ key: "new" }),
  };
  expect([...history.check([model]), ...stalePods([model]), ...leaks([btoa("CANARY-1")])]).toEqual(
    [
      /a rolled twice/,
      /d exceeded the cap of its namespace/,
      /a rolled 2 times for 1/,
      /a-1 is stale/,
      /A value/,
    ].map((each) => expect.stringMatching(each)),
  );
});
