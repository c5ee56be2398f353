import fc from "fast-check";
import { expect, test } from "vitest";
import { readPacing } from "../../shared/decision/pacing.ts";
import { AnnotationReader } from "../../shared/policy/annotation-reader.ts";
import { inFlightLimit } from "../../shared/policy/waves.ts";
import {
  ago,
  around,
  DB,
  decideLazily,
  dependency,
  NOW,
  OLD,
  pacing,
  pod,
  rollout,
  snapshot,
  writes,
} from "../support/snapshots.ts";

/** Runs `decide` on a source that changes at these seconds, looking every second. Gives the seconds of the rolls. */
function simulate(changes, seconds, settings) {
  let state = { baselines: DB };
  let [digest, writtenAt] = ["1".repeat(32), ago(3600)];
  const rolls = [];
  for (let second = 0; second < seconds; second++) {
    const now = NOW + second * 1000;
    if (changes(second)) [digest, writtenAt] = [String(second).padStart(32, "0"), now];
    const dependencies = [dependency("db", { digest, writtenAt, seenAt: now })];
    const decision = decideLazily(
      snapshot({ now, settle: 0, dependencies, pacing: pacing(settings), state }),
    );
    state = decision.next;
    if (decision.action === "roll") rolls.push(second);
  }
  expect(state.baselines["secret/db"].digest).toBe(digest);
  return rolls;
}

const gaps = (rolls) => rolls.slice(1).map((second, i) => second - rolls[i]);

test("the breaker's delay doubles up to ten minutes, and a quiet spell resets it", () => {
  const rolls = simulate((second) => second < 2000 || (second >= 4000 && second < 4005), 4010);
  expect(gaps(rolls)).toEqual([1, 1, 1, 1, 10, 20, 40, 80, 160, 320, 600, 600, 600, 1566, 1, 1, 1, 1]);
});

test("a change every three minutes never trips it", () => {
  expect(new Set(gaps(simulate((second) => second % 180 === 0, 3600)))).toEqual(new Set([180]));
});

test("further changes do not put a deadline off", () => {
  const settings = { window: "03:00-04:00", deadline: 100_000 };
  expect(simulate((second) => second < 150, 300, settings)).toEqual([100, 201]);
});

test("whatever the gates, a closed one moves no baseline, and waiting on writes nothing", () => {
  const maybe = (value) => fc.constantFrom(null, value);
  const settings = fc.record({
    frozen: fc.boolean(),
    approval: fc.boolean(),
    window: fc.constantFrom(null, "03:00-04:00", "00:00-24:00", "soon"),
    cooldown: maybe(600_000),
    deadline: fc.constantFrom(null, 0, 8760 * 3_600_000),
    after: fc.constantFrom([], ["deployment/api"]),
    maxInFlight: maybe(1),
  });
  const turns = fc.constantFrom("admitted", "waiting", "halted");
  fc.assert(
    fc.property(settings, turns, fc.boolean(), fc.boolean(), (settings, turn, ready, isCapped) => {
      const input = snapshot({
        pacing: pacing(settings),
        dependencies: [dependency("db", { maxInFlight: "2", values: ["password=1"] })],
        state: { baselines: OLD, recentRolls: [ago(30)] },
        evidence: {
          namespace: around({ isCapped }),
          queues: [
            {
              name: "secret/db",
              ticket: turn === "waiting" ? undefined : { after: ago(30) },
              halts: turn === "halted" ? [{ values: ["password=1"], by: "deployment/x" }] : [],
            },
          ],
          upstreams: [{ workload: "deployment/api", ready, cycle: null }],
        },
      });
      const decision = decideLazily(input);
      const timed =
        settings.deadline !== 0 && (settings.cooldown || ["soon", "03:00-04:00"].includes(settings.window));
      const queued = (isCapped && settings.maxInFlight) || turn !== "admitted";
      const closed =
        settings.frozen || settings.approval || timed || queued || (settings.after.length > 0 && !ready);
      expect(decision.action).toBe(closed ? "wait" : "roll");
      if (!closed) return;
      expect(decision.next.baselines).toEqual(OLD);
      const later = { ...input, now: NOW + 5000, state: decision.next };
      expect(writes(later, decideLazily(later))).toBe(false);
    }),
    { seed: 1, numRuns: 1500 },
  );
});

test.for([
  ["frozen", "yes", { frozen: true }],
  ["approval", "manaul", { approval: true }],
  ["cooldown", "10", { cooldown: null }],
  ["deadline", "3d", { deadline: null }],
  ["strategy", "delete", { strategy: "rollout" }],
])("a mistyped %s is reported, and errs towards not rolling where it guards", ([key, text, expected]) => {
  const written = { annotations: { [`reroll.dev/${key}`]: text }, labels: {} };
  const reader = new AnnotationReader(written);
  expect(readPacing(reader, {}, {}).pacing).toMatchObject(expected);
  expect(reader.mistakes).toEqual([expect.stringContaining(`reroll.dev/${key}: "${text}"`)]);
});

test("a share of the consumers is rounded down, but never to none", () => {
  expect(["2", " 25% ", "1%", "0", "101%", "-1"].map((text) => inFlightLimit(text, 10))).toEqual([
    2,
    2,
    1,
    undefined,
    undefined,
    undefined,
  ]);
});

test("a pod of an earlier roll that is as old as the write absorbs nothing, since it may have the earlier value", () => {
  const decideWith = (placed) => {
    const state = { baselines: OLD, rollout: rollout({ at: ago(60) }) };
    const evidence = { pods: [pod(null, { createdAt: ago(60), placed })] };
    return decideLazily(snapshot({ pacing: pacing(), evidence, state, workload: { rolloutUnderWay: true } }))
      .reason;
  };
  expect([decideWith({ "secret/db": "after" }), decideWith(undefined)]).toEqual(["Absorbed", "Changed"]);
});
