import { describe, expect, test } from "vitest";
import { describeReason } from "../../shared/decision/reasons.ts";
import { decodeHealth, encodeHealth } from "../../shared/state/health-label.ts";
import { podStatusSchema } from "../../shared/workloads/pod-status.ts";
import { ago, baseline, decideLazily, dependency, NOW, pacing, snapshot } from "../support/snapshots.ts";

const HEALTH = "reroll.dev/health";
const SLOT = "reroll.dev/in-flight";

const pod = (state, seconds, more = {}) => ({
  name: "app-0",
  uid: "0",
  current: true,
  createdAt: ago(seconds),
  since: ago(seconds),
  state,
  ...more,
});
const exits = (count, code = 1, outOfMemory = false) => ({ exits: { count, code, outOfMemory } });

/** Decides about a capped roll that began an hour ago, and whose older pods are gone. */
function judge(health, { labels, workload, ...settings } = {}) {
  const at = ago(3600);
  const available = health?.filter(({ state }) => state === "ready").length ?? 1;
  const decision = decideLazily(
    snapshot({
      dependencies: [dependency("db", { maxInFlight: "1" })],
      pacing: pacing({ soak: 30_000, desired: health?.length || 1, available, ...settings }),
      evidence: { health },
      workload: {
        lastRoll: { at, configHash: "" },
        labels: {
          "secret.reroll.dev/db": baseline(),
          "reroll.dev/rolling": `roll.${at}.1111111111.all`,
          [SLOT]: `first.${at}.all`,
          ...labels,
        },
        ...workload,
      },
    }),
  );
  return { ...decision, slot: decision.labels[SLOT]?.split(".")[0], words: describeReason(decision) };
}

describe("a roll under a cap", () => {
  const [up, young] = [pod("ready", 100), pod("ready", 10)];
  const before = (text) => ({ labels: { [HEALTH]: `starting.0-0.${text}` } });

  test.for([
    ["all pods have soaked", [up, up], {}, "Completed", undefined],
    ["one is young", [up, young], {}, "Soaking", "first"],
    ["one is young, with no soak", [up, young], { soak: 0 }, "Completed", undefined],
    ["one has restarted once", [pod("ready", 10, exits(1))], {}, "Soaking", "first"],
    ["one is up after its second exit", [pod("ready", 10, exits(2))], {}, "Failed", "failed"],
    ["one has stayed up since", [pod("ready", 100, exits(2))], {}, "Completed", undefined],
    ["one is starting", [up, pod("unready", 10)], {}, "Rolling", "first"],
    ["one is unready past the deadline", [pod("unready", 700)], {}, "Failed", "failed"],
    [
      "another got ready meanwhile",
      [pod("unready", 700), pod("ready", 700, { since: ago(5) })],
      {},
      "Rolling",
      "first",
    ],
    [
      "only the last old one is left, terminating",
      [pod("terminating", 9000)],
      { progressDeadline: 9e6 },
      "Rolling",
      "first",
    ],
    [
      "Argo waits for a promotion",
      [pod("ready", 700)],
      { workload: { olderPods: true, verdict: "Waiting" } },
      "Rolling",
      "first",
    ],
    [
      "a pause has just ended",
      [pod("ready", 700)],
      { workload: { olderPods: true }, labels: { [HEALTH]: "paused.0-0.0-0-0-0" } },
      "Rolling",
      "first",
    ],
    [
      "as many are unscheduled as before",
      [up, pod("unstarted", 700)],
      before("1-0-0-0"),
      "Completed",
      undefined,
    ],
    [
      "as many crash as before",
      [up, pod("unready", 50, exits(3))],
      before("1-1-1-0"),
      "Completed",
      undefined,
    ],
    [
      "one crashes where one was starting",
      [up, pod("unready", 50, exits(3))],
      before("1-1-0-0"),
      "Failed",
      "failed",
    ],
    [
      "one is unready where one was unscheduled",
      [pod("ready", 700), pod("unready", 700)],
      before("1-0-0-0"),
      "Failed",
      "failed",
    ],
    ["all crash, as before", [pod("unready", 50, exits(3))], before("1-1-1-0"), "Overdue", undefined],
  ])("when %s", ([, pods, settings, reason, slot]) => {
    expect(judge(pods, settings)).toMatchObject({ reason, slot });
  });

  test("halts after all if its value turns out to be to blame, but not again after a resume", () => {
    const judged = (failure) =>
      judge([pod("unready", 50, exits(2))], {
        labels: { [SLOT]: "", [HEALTH]: `failed.0-u.0-0-0-0.${failure}` },
      }).slot;
    expect([judged("stuck.1-0-0-1"), judged("exit.1-1-1-0")]).toEqual(["failed", undefined]);
  });

  test("excuses a terminating pod only once its grace period is over", () => {
    const judged = (since) => judge([pod("terminating", 9000, { since })]).slot;
    expect([judged(ago(60)), judged(ago(-60))]).toEqual([undefined, "failed"]);
  });

  test("says the cause in words", () => {
    const crashing = pod("unready", 50, exits(2));
    expect(judge([crashing, crashing, up]).words).toMatch(/: 2 of 3 new pods exit with code 1$/);
    expect(judge([pod("unready", 50, exits(2, 137, true))]).words).toMatch(/run out of memory$/);
  });

  test("soaks from the first look where the pods may not be listed", () => {
    const { reason, until } = judge(null);
    expect([reason, until]).toEqual(["Soaking", NOW + 31_000]);
    const noted = `soaking.${(NOW / 1000).toString(36)}-u.0-0-0-0`;
    expect(judge(null, { labels: { [HEALTH]: noted } }).reason).toBe("Completed");
  });
});

test("the largest health fits a label, and reads back", () => {
  const pods = 46_000;
  const health = {
    phase: "Failed",
    time: NOW,
    soak: 86_400_000,
    before: { down: pods, broken: pods, crashing: pods, failed: true },
    failure: { kind: "unready", count: pods, total: pods, exitCode: 3_221_225_477, excused: true },
  };
  expect(encodeHealth(health)).toMatch(/^\w[-.\w]{0,61}\w$/);
  expect(decodeHealth(encodeHealth(health))).toEqual(health);
});

test("a pod's exits leave out a finished init container, and its termination message", () => {
  const ended = (exitCode) => ({
    terminated: { exitCode, message: "hunter2", startedAt: "2030-01-01T00:00:00Z" },
  });
  const status = podStatusSchema.parse({
    initContainerStatuses: [{ restartCount: 5, state: ended(0), lastState: ended(1) }],
    containerStatuses: [{ restartCount: 1, state: { waiting: {} }, lastState: ended(3) }],
  });
  expect(status.exits).toEqual({ count: 2, code: 3, outOfMemory: false });
  expect(JSON.stringify(status)).not.toContain("hunter2");
});
