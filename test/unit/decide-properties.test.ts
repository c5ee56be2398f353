import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { decide } from "../../shared/index.ts";
import { stateSchema } from "../../shared/record/state.ts";
import { closedGates } from "../support/gate-rules.ts";
import { cases, contentFor, GATE_REASONS } from "../support/generated.ts";
import { baseline, decideLazily, NOW, receiptOf, snapshot, writes } from "../support/snapshots.ts";

// One sample serves every property, since making the cases costs more than deciding them.
const sample = fc
  .sample(cases, { seed: 20261225, numRuns: Number(process.env.FUZZ_RUNS ?? 5000) })
  .map((each) => ({ ...each, decision: decide(each.input) }));

/** The snapshot right after a decision was written. */
function after(input, decision) {
  const lastRoll = receiptOf(decision);
  const restartAt =
    decision.effects.find((effect) => effect.restartAt)?.restartAt ?? input.workload.restartAt;
  return {
    ...input,
    state: decision.next,
    evidence:
      decision.action === "roll"
        ? { ...input.evidence, pods: input.evidence.pods?.map((pod) => ({ ...pod, madeAt: NOW })) ?? null }
        : input.evidence,
    requests: decision.next.change.phase === "None" ? {} : { approval: input.requests.approval },
    workload: {
      ...input.workload,
      ...(lastRoll && { template: "2222222222", olderPods: true, lastRoll }),
      restartAt,
    },
  };
}

function holds(check) {
  for (const each of sample) {
    try {
      check(each, each.decision);
    } catch (cause) {
      throw new Error(`It fails for ${JSON.stringify(each.input)}`, { cause });
    }
  }
}

test("the generator reaches every action, every gate and every strategy", () => {
  const decisions = sample.map(({ decision }) => decision);
  const all = (pick) => [...new Set(decisions.map(pick))].filter(Boolean).sort();
  expect(all(({ action }) => action)).toEqual(["evict", "hold", "record", "roll", "skip", "wait"]);
  expect(all(({ action, reason }) => action === "wait" && reason)).toEqual(
    [...GATE_REASONS, "Settling"].sort(),
  );
  expect(all(({ action, next }) => action === "roll" && next.rollout.by)).toEqual([
    "evict",
    "restart",
    "rollout",
    "run-job",
  ]);
});

test("no roll passes a closed gate, and an approval counts only for the content that it names", () => {
  holds(({ input }, { action, sources }) => {
    if (action !== "roll") return;
    expect(closedGates(input, sources)).toEqual([]);
    if (input.pacing.approval) expect(input.requests.approval.content).toBe(contentFor(sources.length));
  });
});

test("no pod is evicted under a freeze", () => {
  holds(({ input }, { reason }) => {
    if (input.pacing.frozen || input.evidence.namespace?.frozen) expect(reason).not.toBe("Evicting");
  });
});

test("every state is one that a record can hold, and reads back the same", () => {
  holds((_each, { next }) => {
    expect(stateSchema.parse(JSON.parse(JSON.stringify(z.encode(stateSchema, next))))).toEqual(next);
  });
});

test("whatever is unfinished is due within the hour, and nothing is due at once unless it has got somewhere", () => {
  holds(({ input }, decision) => {
    const { next, due, effects } = decision;
    const isUnfinished = next.change.pending || next.rollout.phase !== "None" || next.nodeCopies.cached;
    // Its schedule wakes a workload that waits for its turn. A node may be about to drop a doubted copy.
    const isCopyEnding = next.nodeCopies.unproven && input.evidence.holders?.some((each) => each.terminating);
    if (!next.change.gate?.turn && (isUnfinished || !isCopyEnding))
      expect(due <= NOW + 3_600_000).toBe(
        Boolean(isUnfinished || next.proof.has === "older" || next.proof.refreshedBy),
      );
    if (!writes(input, decision) && effects.length === 0) expect(due).not.toBe(NOW);
  });
});

test("it is pure: a copy through JSON, or evidence on demand, decides alike", () => {
  holds(({ input }, decision) => {
    const text = JSON.stringify(input);
    expect(decide(JSON.parse(text))).toEqual(decision);
    expect(decideLazily(input)).toEqual(decision);
    expect(JSON.stringify(input)).toBe(text);
  });
});

test("it converges: while nothing else changes, it rolls once at most, and writes three times at most", () => {
  holds(({ input }) => {
    const written = [];
    for (
      let next = input;
      written.length <= 3 && writes(next, decide(next));
      next = after(next, written.at(-1))
    )
      written.push(decide(next));
    expect(written.length, written.map(({ reason }) => reason).join()).toBeLessThanOrEqual(3);
    expect(written.filter(({ action }) => action === "roll").length).toBeLessThanOrEqual(1);
  });
});

test("no change is lost: its baseline moves only with a roll or an absorb, and is otherwise marked", () => {
  holds(({ input, changed }, decision) => {
    const delivered = decision.action === "roll" || decision.reason === "Absorbed";
    const { baselines, rollout, change } = decision.next;
    for (const { source } of changed) {
      expect(baselines[source]).toEqual(delivered ? baseline() : input.state.baselines[source]);
      expect((delivered ? rollout : change).phase).not.toBe("None");
    }
  });
});

test("nothing rolls, and no baseline is made, while something required is missing", () => {
  holds(({ input, missing }, decision) => {
    expect(decision.action === "hold").toBe(missing);
    if (missing) expect(input.state.baselines).toMatchObject(decision.next.baselines);
  });
});

test("with no change and no unfinished work, a new key rolls nothing", () => {
  holds(({ input, changed }) => {
    const { state } = snapshot({
      state: { baselines: input.state.baselines, lastRollAt: input.state.lastRollAt },
    });
    const { action } = decide({ ...input, keyCreatedAt: NOW, state });
    if (changed.length === 0) expect(["skip", "record", "hold"]).toContain(action);
  });
});

test("a workload that is not opted in is forgotten, and never rolls", () => {
  holds(({ input }) => {
    const decision = decide({ ...input, optIn: { enabled: false, rule: "workload" } });
    expect([decision.next.template, receiptOf(decision), decision.due]).toEqual(["", undefined, undefined]);
  });
});
