import { describe, expect, test } from "vitest";
import { onTrust } from "../../shared/record/timeline.ts";
import {
  ago,
  baseline,
  DB,
  decideLazily,
  dependency,
  NOW,
  OLD,
  pending,
  pod,
  rollout,
  snapshot,
} from "../support/snapshots.ts";

const settling = (since, more) => ({ phase: "Settling", pending: pending(since, more) });
const reasonOf = (input) => decideLazily(snapshot(input)).reason;

describe("first sight", () => {
  const beaten = { evidence: { pods: [pod(ago(120))] } };
  test.for([
    ["a young pod that started before the write", beaten, "ChangedBeforeFirstSight"],
    [
      "a pod that started in the second of the write",
      { evidence: { pods: [pod(ago(60))] } },
      "PossiblyStale",
    ],
    [
      "a pod of an older template",
      { evidence: { pods: [pod(ago(120), { current: false })] } },
      "PossiblyStale",
    ],
    ["a pod that is an hour old", { evidence: { pods: [pod(ago(3600))] } }, "PossiblyStale"],
    ["a write that is no later than the key", { ...beaten, keyCreatedAt: ago(60) }, "PossiblyStale"],
    ["a write before our last roll", { ...beaten, state: { lastRollAt: ago(30) } }, "PossiblyStale"],
    ["pods that cannot be read", { evidence: { pods: null } }, "PossiblyStale"],
    [
      "the same, in a workload that is newer than the write",
      { workload: { createdAt: ago(5) }, evidence: { pods: null } },
      "FirstSight",
    ],
    [
      "another basis",
      {
        evidence: { pods: [pod(ago(5))] },
        state: { baselines: { "secret/db": baseline({ basis: "v1-b", digest: "0".repeat(32) }) } },
      },
      "FirstSight",
    ],
  ])("with %s", ([, input, reason]) => expect(reasonOf(input)).toBe(reason));
});

describe("settling", () => {
  test.for([
    ["a fresh write waits from when it was seen", { writtenAt: NOW }, undefined, NOW + 5000],
    ["a known second costs one second more at most", { writtenAt: ago(2) }, undefined, NOW + 4000],
    ["a write from the future waits no longer", { writtenAt: NOW + 3_600_000 }, undefined, NOW + 5000],
    ["an old write does not wait", { writtenAt: ago(6) }, undefined, undefined],
    ["a removed key is not dated by an old write", { keys: {} }, undefined, NOW + 5000],
    ["the wait ends at ten times the setting", { writtenAt: NOW }, settling(ago(48)), NOW + 2000],
    ["and then rolls", { writtenAt: NOW }, settling(ago(50)), undefined],
    [
      "a hold does not count towards that",
      { writtenAt: NOW },
      { ...settling(ago(500)), phase: "Held", missing: "x" },
      NOW + 5000,
    ],
  ])("%s", ([, overrides, change = { phase: "None" }, until]) => {
    const input = {
      settle: 5000,
      dependencies: [dependency("db", overrides)],
      state: { baselines: OLD, change },
    };
    const decision = decideLazily(snapshot(input));
    expect([decision.action, decision.until]).toEqual([until ? "wait" : "roll", until]);
  });

  test("an undated change settles from when it was first seen, however often it is looked at", () => {
    const at = (now, state) =>
      decideLazily(
        snapshot({
          now,
          settle: 60_000,
          state,
          dependencies: [dependency("db", { writtenAt: null, seenAt: now })],
        }),
      );
    const { next } = at(NOW, { baselines: OLD });
    expect(at(NOW + 59_000, next)).toMatchObject({ until: NOW + 60_000, next: { change: next.change } });
    expect(at(NOW + 60_000, next).reason).toBe("Changed");
  });

  test.for([
    ["before the change", ago(120), "ChangedBack"],
    ["in between", ago(80), "StartedInBetween"],
    ["after the change back", ago(30), "ChangedBack"],
  ])("a source changed back, and a container started %s", ([, start, reason]) => {
    const timelines = { "secret/db": { ...onTrust(baseline()), version: "0", seenAt: ago(110) } };
    const other = dependency("db", {
      digest: "3".repeat(32),
      version: "1",
      writtenAt: ago(100),
      seenAt: ago(100),
    });
    const { next } = decideLazily(
      snapshot({ now: ago(100), dependencies: [other], state: { baselines: DB, timelines } }),
    );
    expect(reasonOf({ state: next, evidence: { pods: [pod(start)] } })).toBe(reason);
  });
});

describe("absorbing", () => {
  const early = { createdAt: ago(61) };
  const close = (placement) => pod(null, { createdAt: ago(60), placed: { "secret/db": placement } });
  const older = pod(ago(900), { current: false });
  test.for([
    ["a pod of the write's second that came after it", [close("after"), older], "Absorbed"],
    ["a pod of the write's second that came before it", [close("before"), older], "Changed"],
    ["a pod of the write's second of which that is not known", [close(undefined), older], "Changed"],
    ["an earlier pod that is unscheduled", [pod(null, { ...early, scheduled: false })], "Absorbed"],
    ["an earlier pod that is scheduled", [pod(null), pod(null, early)], "Changed"],
    ["a container that has started in that second", [pod(null), pod(ago(60))], "Changed"],
    ["no pod of the current template", [older], "Changed"],
    ["pods that cannot be read", null, "Changed"],
  ])("with %s", ([, pods, reason]) => {
    expect(
      reasonOf({
        state: { baselines: OLD },
        workload: { template: "1111111111", olderPods: true, rolloutUnderWay: true },
        evidence: { pods },
      }),
    ).toBe(reason);
  });
});

test.for([
  [59, "Changed"],
  [0, "Absorbed"],
])("a change of a minute ago that was seen %i s ago, with a new pod: %s", ([seconds, reason]) => {
  const dependencies = [dependency("db", { seenAt: ago(seconds) })];
  const evidence = { pods: [pod(ago(5))] };
  expect(reasonOf({ dependencies, state: { baselines: OLD }, evidence })).toBe(reason);
});

test.for(["rollout", "absorb"])("a newer release during the follow-through of a %s is no revert", (after) => {
  const state = { baselines: DB, rollout: rollout({ by: after }) };
  const pods = [pod(ago(900), { current: false }), pod(ago(5))];
  expect(reasonOf({ state, workload: { olderPods: true }, evidence: { pods } })).toBe("Rolling");
});

test.for([
  [{ workload: { deleting: true } }, "Deleting"],
  [{ optIn: { enabled: null, rule: "namespace" } }, "NamespaceUnreadable"],
  [{ record: "newer" }, "NewerFormat"],
])("the state is left as it is: %#", ([input, reason]) => {
  const decision = decideLazily(snapshot({ ...input, state: { baselines: OLD } }));
  expect(decision).toMatchObject({ action: "skip", reason, next: { baselines: OLD } });
});

test("a release that came while the change waited for Helm absorbs it, before its controller has made a pod", () => {
  const waiting = { dependencies: [dependency("db", { release: "shop/app" })] };
  const releases = [{ release: "shop/app", startedAt: ago(61) }];
  const { next, reason } = decideLazily(
    snapshot({
      ...waiting,
      state: { baselines: OLD },
      evidence: { releases, releasesWriting: ["shop/app"] },
    }),
  );
  const afterwards = (workload) =>
    reasonOf({
      ...waiting,
      state: next,
      workload,
      evidence: { pods: [pod(ago(900), { current: false })] },
    });
  const underWay = { olderPods: true, rolloutUnderWay: true };
  expect([reason, afterwards({ ...underWay, template: "1111111111" }), afterwards(underWay)]).toEqual([
    "ReleasePending",
    "Absorbed",
    "Changed",
  ]);
});

test("with pins, a release whose pods are yet to be made absorbs no halted value", () => {
  const values = ["password=1"];
  const reasonUnder = (halts) =>
    decideLazily(
      snapshot({
        state: { baselines: OLD },
        dependencies: [dependency("db", { values })],
        workload: {
          pins: { unpinned: 0, undoesRoll: false },
          olderPods: true,
          rolloutUnderWay: true,
          noneUpdated: true,
        },
        evidence: {
          pods: [pod(ago(600), { current: false })],
          queues: [{ name: "secret/db", alone: true, halts }],
        },
      }),
    ).reason;
  expect([reasonUnder([]), reasonUnder([{ values, why: "it failed" }])]).toEqual(["Absorbed", "Halted"]);
});

test.for(["older", undefined])(
  "a release that brings the fix after a rollback leaves a roll for the other source, whose pin is %s",
  (pin) => {
    const causes = ["secret/db", "secret/other"];
    const decision = decideLazily(
      snapshot({
        dependencies: [dependency("db", { pin: pin && "present" }), dependency("other", { pin })],
        state: {
          baselines: { ...OLD, "secret/other": baseline() },
          kept: causes,
          rollout: rollout({ phase: "Reverted", causes }),
        },
        workload: {
          template: "2222222222",
          rolloutUnderWay: true,
          olderPods: true,
          noneUpdated: true,
          pins: { unpinned: 0 },
        },
        evidence: { pods: [pod(ago(600), { current: false })] },
      }),
    );
    expect([decision.action, decision.next.kept]).toEqual(["roll", []]);
  },
);
