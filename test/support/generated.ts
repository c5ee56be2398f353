import fc from "fast-check";
import { fingerprint } from "../../shared/fingerprint.ts";
import {
  ago,
  around,
  baseline,
  dependency,
  failure,
  health as healthState,
  NOW,
  pacing,
  pending,
  pod,
  snapshot,
} from "./snapshots.ts";

// Snapshots with every gate, strategy and region of the state.

const time = fc.constantFrom(NOW, ago(1), ago(30), ago(600), ago(7200));
const rarely = (value, otherwise) => fc.nat(7).map((n) => (n === 3 ? value : otherwise));
const sometimes = (arbitrary) => fc.oneof({ arbitrary: fc.constant(null), weight: 2 }, arbitrary);

const BASELINES = {
  none: undefined,
  same: baseline(),
  changed: baseline({ digest: "2".repeat(32) }),
  shrunk: baseline({ digest: "2".repeat(32), keyCount: 2 }),
  rebased: baseline({ basis: "v1-bbbbbbbbbb", digest: "2".repeat(32) }),
};

export const GATE_REASONS = [
  ...["Halted", "Frozen", "AwaitingApproval", "InvalidWindow", "OutsideWindow", "CoolingDown", "Delayed"],
  ...[
    "Suspended",
    "JobRunning",
    "Flapping",
    "Cycle",
    "After",
    "AwaitingWave",
    "AwaitingCluster",
    "CannotCompare",
    "Queued",
    "Capped",
    "ReleasePending",
    "SyncWave",
  ],
];

/** What stands for this many changed sources at a gate and in an approval. */
export const contentFor = (count) => fingerprint(Array(count).fill(["v1-aaaaaaaaaa", "1".repeat(32)]), 10);

const ALL = ["secret/s0", "secret/s1", "secret/s2"];
const USES = Object.fromEntries(ALL.map((source, i) => [source, { live: i ? "variables" : "files" }]));
const causes = fc.constantFrom(ALL, ALL, ["secret/s0"], ["secret/s1"]);
const template = fc.constantFrom("0000000000", "1111111111");
const content = fc.constantFrom(contentFor(1), contentFor(2), "ffffffffff");
const NONE = { phase: "None" };
const orNone = (arbitrary) => sometimes(arbitrary).map((each) => each ?? NONE);
const owing = fc
  .tuple(time, time, causes)
  .map(([since, settlingSince, causes]) => pending(since, { settlingSince, causes }));
const gate = fc.record({
  reason: fc.constantFrom(...GATE_REASONS),
  content,
  other: fc.constantFrom(undefined, "abcdef"),
});

const regions = fc.record({
  change: fc.oneof(
    { arbitrary: fc.constant(NONE), weight: 5 },
    { arbitrary: fc.record({ phase: fc.constant("Settling"), pending: owing }), weight: 3 },
    { arbitrary: fc.record({ phase: fc.constant("Gated"), pending: owing, gate }), weight: 2 },
    {
      arbitrary: fc.record({
        phase: fc.constant("Held"),
        missing: fc.constant("abc"),
        pending: fc.option(owing, { nil: undefined }),
      }),
      weight: 1,
    },
  ),
  rollout: fc.option(
    fc.record({
      phase: fc.constantFrom("Running", "Running", "Running", "Stale", "Reverted"),
      by: fc.constantFrom("rollout", "absorb", "evict", "restart", "run-job"),
      at: time,
      template,
      causes,
    }),
    { freq: 2, nil: NONE },
  ),
  health: sometimes(
    fc.constantFrom(
      healthState("Starting", [1, 1, 1]),
      healthState("Starting", undefined, { before: { down: 0, broken: 0, crashing: 0, failed: true } }),
      healthState("Paused"),
      healthState("Soaking", undefined, { time: NOW + 10_000, soak: 30_000 }),
      healthState("Failed", undefined, { failure: failure("exit", false) }),
      healthState("Failed", [1, 0, 0], { failure: failure("stuck", true) }),
    ),
  ).map((each) => each ?? healthState("Starting")),
  slot: orNone(
    fc.record({
      phase: fc.constantFrom("Taken", "Retaken", "Failed", "Undone"),
      at: time,
      causes: fc.oneof(causes, fc.constant([])),
    }),
  ),
  nodeCopies: fc.record({
    immutable: rarely(ALL, undefined),
    cached: rarely({ causes: ALL, nodes: ["node-1"] }, undefined),
  }),
  history: sometimes(
    fc.record({
      strikes: fc.nat(3),
      recentRolls: fc.array(time, { minLength: 1, maxLength: 5 }).map((all) => all.sort((a, b) => b - a)),
    }),
  ),
  gone: rarely(baseline(), undefined),
});

const requests = fc.record({
  resume: rarely({ sources: ALL, at: NOW }, undefined),
  approval: sometimes(content).map((each) => (each ? { content: each, at: NOW } : undefined)),
});

const sources = fc.array(
  fc.record({
    state: fc.constantFrom(...Object.keys(BASELINES), "same", "same", "changed", "changed"),
    facts: fc.record({
      ignored: rarely(true, false),
      missing: rarely(["secret/x"], []),
      writtenAt: fc.option(time),
      maxInFlight: fc.constantFrom(undefined, undefined, "1", "50%"),
      immutableSince: rarely(ago(60), undefined),
      release: rarely("shop/app", undefined),
      wavesAhead: rarely(1, undefined),
      afterCluster: rarely("staging", undefined),
      freeze: rarely({ frozen: true }, undefined),
      values: fc.constant(["password=1"]),
      fixedKeys: fc.boolean(),
    }),
  }),
  { maxLength: 3 },
);

const window = fc.constantFrom(null, null, null, null, "03:00-04:00", "00:00-24:00", "soon");
const settings = fc.record({
  strategy: fc.constantFrom("rollout", "rollout", "evict", "restart", "run-job"),
  frozen: rarely(true, false),
  approval: rarely(true, false),
  window,
  cooldown: rarely(600_000, null),
  delay: rarely(60_000, undefined),
  deadline: rarely(300_000, null),
  after: rarely(["deployment/api"], []),
  circuitBreaker: rarely(false, true),
  maxInFlight: rarely(1, null),
  maxInFlightPerNamespace: rarely(2, null),
  soak: fc.constantFrom(0, 30_000, 30_000),
  desired: fc.constantFrom(0, 1, 1, 2),
  existing: fc.nat(2),
  available: fc.nat(2),
});

const pods = fc
  .array(
    fc.record({
      current: fc.boolean(),
      scheduled: fc.boolean(),
      createdAt: time,
      starts: fc.array(time, { maxLength: 1 }),
      ready: rarely(false, true),
    }),
    { maxLength: 3 },
  )
  .map((all) => all.map((each, i) => pod(null, { ...each, name: `app-${i}`, uid: `uid-${i}`, uses: USES })));

const health = fc.array(
  fc.record({
    name: fc.constant("app-0"),
    uid: fc.constant("uid-0"),
    current: fc.boolean(),
    createdAt: time,
    since: time,
    state: fc.constantFrom("ready", "ready", "unready", "unstarted", "terminating"),
    exits: rarely({ count: 2, code: 1, outOfMemory: false }, undefined),
  }),
  { maxLength: 3 },
);

const evidence = fc.record({
  pods: fc.option(pods),
  health: fc.option(health),
  namespace: fc.record({ frozen: rarely(true, false), isCapped: fc.boolean() }).map(around),
  queue: fc.record({
    alone: fc.constantFrom(true, true, undefined),
    hasTicket: fc.boolean(),
    after: sometimes(
      fc.record({
        cluster: fc.constant("staging"),
        cleared: rarely(["password=1"], []),
        trouble: fc.boolean(),
      }),
    ),
    halts: rarely([{ values: ["password=1"], by: "deployment/y" }], []),
  }),
  upstreams: fc.array(
    fc.record({
      workload: fc.constant("deployment/api"),
      ready: fc.boolean(),
      cycle: fc.constantFrom(null, ["deployment/app", "deployment/api", "deployment/app"]),
    }),
    { maxLength: 1 },
  ),
  releases: fc.array(fc.record({ release: fc.constant("shop/app"), startedAt: time }), { maxLength: 1 }),
  releasesWriting: fc.constantFrom([], ["shop/app"]),
  copySigns: fc.record({
    suspected: fc.constantFrom([], ["secret/s0"]),
    cached: fc.constantFrom([], [], [{ causes: ["secret/s0"], nodes: ["node-1"] }]),
    unproven: fc.constantFrom([], [], [{ causes: ["secret/s0"] }]),
  }),
  holders: fc.option(
    fc.array(
      fc.record({
        sources: fc.constant(["secret/s0"]),
        node: fc.constantFrom("node-1", "node-2"),
        own: fc.boolean(),
        terminating: fc.boolean(),
        starts: fc.array(time, { maxLength: 1 }),
      }),
      { maxLength: 2 },
    ),
  ),
});

const present = (entries) => Object.fromEntries(entries.filter(([, value]) => value));

/** A snapshot as `input`, with the dependencies that differ from their baselines, and whether any is missing. */
export const cases = fc
  .record({
    sources,
    regions,
    requests,
    settings,
    evidence,
    rest: fc.record({
      settle: fc.constantFrom(0, 1000, 60_000),
      keyCreatedAt: time,
    }),
    workload: fc.record({
      olderPods: fc.boolean(),
      rolloutUnderWay: fc.boolean(),
      ordered: rarely(true, undefined),
      verdict: rarely("Aborted", undefined),
      stopsFirst: rarely(true, undefined),
      noneUpdated: rarely(true, undefined),
      lastRoll: sometimes(time.map((at) => ({ at, configHash: "", cause: [] }))),
      restartAt: fc.constantFrom(undefined, NOW + 1000),
      blocker: fc.oneof(
        { arbitrary: fc.constant(null), weight: 4 },
        fc.constantFrom("Paused", "OnDelete", "InPlace", "Suspended", "JobRunning"),
      ),
    }),
  })
  .map(
    ({
      sources,
      regions: { history, gone, ...regions },
      requests,
      settings,
      rest,
      workload,
      evidence: { queue, ...evidence },
    }) => {
      const dependencies = sources.map(({ facts }, i) => dependency(`s${i}`, facts));
      const baselines = present([
        ["configmap/gone", gone],
        ...sources.map(({ state }, i) => [ALL[i], BASELINES[state]]),
      ]);
      const changed = dependencies.filter(
        (d, i) => ["changed", "shrunk"].includes(sources[i].state) && !d.ignored,
      );
      const { hasTicket, ...said } = queue;
      const ticket = hasTicket ? { after: history?.recentRolls[0] ?? 0 } : undefined;
      const queues = dependencies.map(({ source }) => ({ name: source, ticket, ...said }));
      const input = snapshot({
        ...rest,
        dependencies,
        requests,
        state: { ...regions, ...history, baselines, lastRollAt: workload.lastRoll?.at ?? 0 },
        // An eviction needs so much to be right that it would hardly come up otherwise.
        pacing: pacing(regions.rollout.by === "evict" ? { ...settings, strategy: "evict" } : settings),
        evidence: { ...evidence, queues },
        workload,
      });
      return { input, changed, missing: dependencies.some((d) => d.missing.length > 0) };
    },
  );
