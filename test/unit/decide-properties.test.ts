import fc from "fast-check";
import { expect, test } from "vitest";
import { decide } from "../../shared/decision/decide.ts";
import { writes } from "../../shared/decision/guards.ts";
import { parseBaseline } from "../../shared/labels/baseline.ts";
import { ago, baseline, decideLazily, dependency, NOW, snapshot } from "../support/snapshots.ts";

fc.configureGlobal({ seed: 20261225, numRuns: 3000 });

const time = fc.constantFrom(NOW, ago(1), ago(30), ago(600), ago(7200));
const rarely = (value, otherwise) => fc.nat(7).map((n) => (n === 3 ? value : otherwise));
const LABELS = {
  none: undefined,
  same: baseline(),
  changed: baseline({ digest: "0".repeat(32) }),
  rebased: baseline({ basis: "v1-bbbbbbbbbb", digest: "0".repeat(32) }),
  placeholder: "v1-aaaaaaaaaa.missing",
};

const sources = fc.array(
  fc.record({
    state: fc.constantFrom(...Object.keys(LABELS), "same", "changed"),
    foreign: rarely(true, false),
    facts: fc.record({
      ignored: rarely(true, false),
      missing: rarely(["secret/x"], []),
      writtenAt: fc.option(time),
    }),
  }),
  { maxLength: 3 },
);
const markers = fc.record({
  "reroll.dev/pending": fc.option(
    time.map((t) => `${t}.${t}.all.0`),
    { freq: 2 },
  ),
  "reroll.dev/rolling": fc.option(
    fc
      .tuple(fc.constantFrom("roll", "absorb", "revert"), time, fc.constantFrom("0000000000", "1111111111"))
      .map((parts) => `${parts.join(".")}.all`),
    { freq: 2 },
  ),
  "reroll.dev/held": rarely("abc", null),
  "configmap.reroll.dev/gone": rarely(baseline(), null),
});
const pod = fc.record({
  current: fc.boolean(),
  scheduled: fc.boolean(),
  createdAt: time,
  starts: fc.array(time, { maxLength: 1 }),
});

const cases = fc
  .record({
    sources,
    markers,
    rest: fc.record({
      settle: fc.constantFrom(0, 1000, 60_000),
      keyCreatedAt: time,
      deferred: rarely(true, false),
    }),
    workload: fc.record({
      olderPods: fc.boolean(),
      rolloutUnderWay: fc.boolean(),
      blocker: rarely("Paused", null),
    }),
    evidence: fc.record({ pods: fc.option(fc.array(pod, { maxLength: 3 })), lastRollAt: fc.option(time) }),
  })
  .map(({ sources, markers, rest, workload, evidence }) => {
    const dependencies = sources.map(({ facts }, i) => dependency(`s${i}`, facts));
    const present = (entries) => Object.fromEntries(entries.filter(([, value]) => value));
    const labels = present([
      ...Object.entries(markers),
      ...sources.map(({ state }, i) => [dependencies[i].label, LABELS[state]]),
    ]);
    const foreign = present(
      sources.map((source, i) => [dependencies[i].label, source.foreign && LABELS[source.state] && "git"]),
    );
    const changed = dependencies.filter(
      (d, i) => sources[i].state === "changed" && !sources[i].foreign && !d.ignored,
    );
    const missing = dependencies.some((d) => d.missing.length > 0);
    return {
      input: snapshot({ ...rest, dependencies, evidence, workload: { ...workload, labels, foreign } }),
      changed,
      missing,
    };
  });

/** The snapshot right after a decision was written. */
function after(input, decision) {
  const { annotations } = decision;
  const rolled = annotations && {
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
    workload: { ...input.workload, ...rolled, labels: decision.labels, foreign: Object.fromEntries(foreign) },
  };
}

const holds = (check) => fc.assert(fc.property(cases, (each) => void check(each, decide(each.input))));

test("the generator reaches every action", () => {
  const actions = new Set(fc.sample(cases).map(({ input }) => decide(input).action));
  expect([...actions].sort()).toEqual(["hold", "record", "roll", "skip", "wait"]);
});

test("it is pure: a copy through JSON, or evidence on demand, decides alike", () => {
  holds(({ input }, decision) => {
    const text = JSON.stringify(input);
    expect(decide(JSON.parse(text))).toEqual(decision);
    expect(decideLazily(input)).toEqual(decision);
    expect(JSON.stringify(input)).toBe(text);
  });
});

test("it converges: what was just written calls for no second write, but the end of a follow-through", () => {
  holds(({ input }, decision) => {
    const next = after(input, decision);
    const second = decide(next);
    const last = second.reason === "Completed" ? after(next, second) : next;
    expect(writes(last, decide(last))).toBe(false);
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
      ([key, value]) => parseBaseline(value) && value !== input.workload.labels[key],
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

test("a workload that is not opted in ends with no label, and never rolls", () => {
  holds(({ input }) => {
    const decision = decide({ ...input, optIn: { enabled: false, rule: "workload" } });
    expect([decision.labels, decision.annotations]).toEqual([{}, undefined]);
  });
});
