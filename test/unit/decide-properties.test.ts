import fc from "fast-check";
import { expect, test } from "vitest";
import { decide } from "../../shared/index.ts";
import { closedGates } from "../support/gate-rules.ts";
import { cases, contentFor, GATE_REASONS } from "../support/generated.ts";
import { baseline, decideLazily, NOW, writes } from "../support/snapshots.ts";

// One sample serves every property, since making the cases costs more than deciding them.
const sample = fc
  .sample(cases, { seed: 20261225, numRuns: Number(process.env.FUZZ_RUNS ?? 5000) })
  .map((each) => ({ ...each, decision: decide(each.input) }));

/** The snapshot right after a decision was written. */
function after(input, decision) {
  const { annotations } = decision;
  const rolled = annotations?.["reroll.dev/rolled-at"] && {
    template: "2222222222",
    olderPods: true,
    lastRoll: {
      at: Date.parse(annotations["reroll.dev/rolled-at"]),
      configHash: annotations["reroll.dev/config-hash"],
    },
  };
  const foreign = Object.entries(input.workload.foreign).filter(
    ([key]) => decision.labels[key] === input.workload.labels[key],
  );
  return {
    ...input,
    workload: {
      ...input.workload,
      ...rolled,
      restartAt: decision.restartAt ?? input.workload.restartAt,
      labels: decision.labels,
      foreign: Object.fromEntries(foreign),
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
    [...GATE_REASONS, "Deferred", "Settling"].sort(),
  );
  expect(
    all(({ action, labels }) => action === "roll" && labels["reroll.dev/rolling"]?.split(".")[0]),
  ).toEqual(["evict", "job", "restart", "roll"]);
});

test("no roll passes a closed gate, and an approval counts only for the content that it names", () => {
  holds(({ input }, { action, sources }) => {
    if (action !== "roll") return;
    expect(closedGates(input, sources)).toEqual([]);
    if (input.pacing?.approval)
      expect(input.workload.labels["reroll.dev/approved"]).toBe(contentFor(sources.length));
  });
});

test("no pod is evicted under a freeze", () => {
  holds(({ input }, { reason }) => {
    if (input.pacing?.frozen || input.evidence.namespace?.frozen) expect(reason).not.toBe("Evicting");
  });
});

test("every label is one that Kubernetes takes", () => {
  holds((_each, { labels }) => {
    for (const value of Object.values(labels)) expect(value).toMatch(/^\w([-.\w]{0,61}\w)?$/);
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
    expect(written.length).toBeLessThanOrEqual(3);
    expect(written.filter(({ action }) => action === "roll").length).toBeLessThanOrEqual(1);
  });
});

test("no change is lost: its baseline moves only with a roll or an absorb, and is otherwise marked", () => {
  holds(({ input, changed }, decision) => {
    const delivered = decision.action === "roll" || decision.reason === "Absorbed";
    for (const { label } of changed) {
      expect(decision.labels[label]).toBe(delivered ? baseline() : input.workload.labels[label]);
      const marks = delivered ? ["rolling"] : ["pending", "held"];
      expect(marks.some((mark) => `reroll.dev/${mark}` in decision.labels)).toBe(true);
    }
  });
});

test("nothing rolls, and no baseline is made, while something required is missing", () => {
  holds(({ input, missing }, decision) => {
    expect(decision.action === "hold").toBe(missing);
    const made = Object.entries(decision.labels).filter(
      ([key, value]) => /\.[0-9a-f]{32}-/.test(value) && value !== input.workload.labels[key],
    );
    if (missing) expect(made).toEqual([]);
  });
});

test("every dependency is indexed, and nothing else is", () => {
  holds(({ input }, { labels }) => {
    expect(
      Object.keys(labels)
        .filter((key) => !key.startsWith("reroll.dev/"))
        .sort(),
    ).toEqual(input.dependencies.map((d) => d.label));
  });
});

test("with no change and no unfinished work, a new key rolls nothing", () => {
  holds(({ input, changed }) => {
    const labels = Object.entries(input.workload.labels).filter(([key]) => !key.startsWith("reroll.dev/"));
    const { action } = decide({
      ...input,
      keyCreatedAt: NOW,
      workload: { ...input.workload, labels: Object.fromEntries(labels) },
    });
    if (changed.length === 0) expect(["skip", "record", "hold"]).toContain(action);
  });
});

test("what reroll knew before the labels went, it knows after", () => {
  holds(({ input }) => {
    const { labels, foreign, template, lastRoll } = input.workload;
    if (Object.keys(foreign).length > 0) return;
    const record = { labels, template, templateRolledAt: lastRoll?.at };
    const dependencies = input.dependencies.map((each) => ({ ...each, seenAt: NOW - 1000 }));
    const [intact, wiped] = [labels, {}].map((kept) =>
      decide({ ...input, record, dependencies, workload: { ...input.workload, labels: kept } }),
    );
    const restored = intact.action === "skip" && Object.keys(labels).length > 0;
    expect(wiped).toEqual(
      restored
        ? { ...intact, action: "record", reason: intact.reason === "Cached" ? "Cached" : "Restored" }
        : intact,
    );
  });
});

test("a workload that is not opted in ends with no label, and never rolls", () => {
  holds(({ input }) => {
    const decision = decide({ ...input, optIn: { enabled: false, rule: "workload" } });
    expect([decision.labels, decision.annotations]).toEqual([{}, undefined]);
  });
});
