import { describe, expect, test } from "vitest";
import { podHas } from "../../shared/decision/proof.ts";
import { firstTimeline, nextTimeline } from "../../shared/decision/timeline.ts";
import { ago, dependency, NOW, pod } from "../support/snapshots.ts";

/** A reading of the source `seconds` ago, half a second after it was given this value. */
const reading = (value, seconds, more) =>
  dependency("db", {
    digest: value,
    whole: value,
    version: String(1000 - seconds),
    writtenAt: ago(seconds),
    seenAt: ago(seconds) + 500,
    createdAt: ago(900),
    ...more,
  });

/** What a pod has once reroll has made these readings. */
function has(one, first, ...later) {
  const timeline = later.reduce(nextTimeline, firstTimeline(first));
  return podHas(one, later.at(-1) ?? first, timeline, NOW);
}

const withVariables = (start, more) => pod(start, { uses: { "secret/db": { live: "variables" } }, ...more });
const step = (from, to) => ({
  step: { from: String(1000 - from), to: String(1000 - to), at: ago(to + 1), version: 1000 - to },
});
const placed = (placement) => ({ placed: { "secret/db": placement } });
const A = reading("a", 500);

describe("at first sight", () => {
  test.for([
    ["started after the last write", pod(ago(400)), A, "present"],
    ["started before it", pod(ago(600)), A, "unknown"],
    ["got its files before it, and started after", pod(ago(490), { createdAt: ago(510) }), A, "unknown"],
    ["got its variables after it", withVariables(ago(490), { createdAt: ago(510) }), A, "present"],
    [
      "waited for the source to be made",
      pod(ago(490), { createdAt: ago(510), version: 600, ...placed("after") }),
      { ...A, createdAt: ago(500), required: true },
      "present",
    ],
    [
      "may have got its files between the source's making and an edit in that second",
      pod(ago(490), { createdAt: ago(510), version: 600 }),
      { ...A, createdAt: ago(500), required: true },
      "unproven",
    ],
    [
      "had its files from a source of that name before",
      pod(ago(490), { createdAt: ago(510), version: 600, ...placed("before") }),
      { ...A, createdAt: ago(500), required: true },
      "unknown",
    ],
    [
      "came between the source's making and an edit in that second",
      pod(ago(500), { version: 600, ...placed("before") }),
      { ...A, createdAt: ago(500) },
      "unknown",
    ],
    [
      "started before writes that have changed nothing that it reads",
      pod(ago(600)),
      { ...A, origin: { version: "300", writtenAt: ago(700), whole: "earlier" } },
      "present",
    ],
    [
      "may have had files from before that, and has restarted",
      pod(ago(490), { createdAt: ago(510), restarted: true }),
      { ...A, createdAt: ago(500), required: true },
      "unknown",
    ],
    ["does not read it", pod(ago(600), { uses: {} }), A, "present"],
    ["may read it by a webhook", pod(ago(600), { uses: {} }), { ...A, declared: true }, "unknown"],
    [
      "reads keys that have no date",
      pod(ago(5)),
      { ...A, writtenAt: null, undated: true, seenAt: NOW },
      "unknown",
    ],
    ["names an older pin", pod(ago(5), { uses: { "secret/db": { pin: "older" } } }), A, "older"],
  ])("a pod that %s", ([, one, facts, answer]) => expect(has(one, facts)).toBe(answer));

  const WHOLE = { ...A, fixedKeys: false, editedAt: ago(500), seenAt: NOW };
  test.for([
    ["was last written before the source", { version: 400 }, {}, "unknown"],
    ["was last written after it", { version: 600 }, {}, "unproven"],
    ["came after its last write", { version: 600, ...placed("after") }, {}, "present"],
    ["came before its last write", { version: 600, ...placed("before") }, {}, "unknown"],
    ["started before somebody else's edit", { version: 600 }, { editedAt: ago(395) }, "unknown"],
  ])(
    "a pod that reads a whole source, from which a key may have been removed, and %s",
    ([, more, facts, answer]) => expect(has(pod(ago(400), more), { ...WHOLE, ...facts })).toBe(answer),
  );
});

describe("after a change", () => {
  test.for([
    [400, "older"],
    [300, "older"],
    [299, "present"],
  ])("300 s ago, a pod from %i s ago is %s", ([seconds, answer]) => {
    expect(has(pod(ago(seconds)), A, reading("b", 300))).toBe(answer);
  });

  test("that removes a key, a pod is older until reroll has seen it", () => {
    const removed = reading("b", 100, { writtenAt: ago(500), keys: {} });
    expect([200, 99].map((seconds) => has(pod(ago(seconds)), A, removed))).toEqual(["older", "present"]);
  });

  test.for([
    [699, "present"],
    [701, "older"],
  ])("and back, a pod of the first write's own second whose version is %i is %s", ([version, answer]) => {
    const later = [reading("b", 300, step(500, 300)), reading("a", 200, step(300, 200))];
    expect(has(pod(ago(300), { version, createdAt: ago(301) }), A, ...later)).toBe(answer);
  });

  test("a pod that was cleared of a doubt about the value before is older", () => {
    const whole = { fixedKeys: false, editedAt: ago(500), seenAt: ago(300) };
    const first = firstTimeline({ ...A, ...whole });
    const cleared = { ...first, past: first.past.map((span) => ({ ...span, suspects: [] })) };
    const b = reading("b", 200);
    expect([
      podHas(pod(ago(400)), A, cleared, NOW),
      podHas(pod(ago(400)), b, nextTimeline(cleared, b), NOW),
    ]).toEqual(["present", "older"]);
  });

  test("a pod of the roll's own second is known by the roll's time", () => {
    expect(has(pod(ago(300), { madeAt: ago(300) + 600 }), A, reading("b", 300))).toBe("present");
  });

  test.for([
    [undefined, "older"],
    [ago(290), "present"],
  ])("and a reload that was confirmed at %s, a pod is %s", ([reloadedBy, answer]) => {
    const b = reading("b", 300);
    const timeline = { ...nextTimeline(firstTimeline(A), b), reloadedAt: ago(298) };
    expect(podHas(pod(ago(400), { reloadedBy }), b, timeline, NOW)).toBe(answer);
  });

  test.for([
    ["confirmed", {}, "present"],
    ["only sent", { sent: true }, "unknown"],
  ])(
    "a reload in the write's own second that was %s counts for a pod of that second",
    ([_, more, answer]) => {
      const b = reading("b", 300, step(500, 300));
      const one = pod(ago(300), { uid: "pod", version: 900, reloadedBy: ago(290), ...more });
      const { past, ...rest } = nextTimeline(firstTimeline(A), b);
      const suspected = past.map((span) => ({ ...span, suspects: ["pod"] }));
      expect(podHas(one, b, { ...rest, past: suspected, reloadedAt: ago(300) + 600 }, NOW)).toBe(answer);
    },
  );
});

test.for([
  ["after", "present"],
  ["before", "older"],
])(
  "a pod from the second in which its source was last seen missing, placed %s its return, is %s",
  ([when, answer]) => {
    const gone = {
      required: true,
      version: "none",
      createdAt: undefined,
      writtenAt: null,
      seenAt: ago(300) + 300,
    };
    const back = reading("b", 300, { required: true, createdAt: ago(300) });
    const one = withVariables(ago(300), { version: 800, ...placed(when) });
    expect(
      has(one, A, { ...reading("none", 310, gone), seenAt: ago(310) }, reading("none", 300, gone), back),
    ).toBe(answer);
  },
);

describe("where the value is as it was", () => {
  test.for([
    ["with", (gone, told) => [{ ...gone, ...told }]],
    ["after", (gone, told) => [gone, { ...gone, ...told }]],
  ])("a pod from just before a key's removal has it, if the watch tells %s the first look", ([_, looks]) => {
    const keys = { password: "a" };
    const first = { ...A, keys, seenAt: ago(301) + 900 };
    const gone = reading("none", 300, { keys: {}, writtenAt: null, seenAt: ago(300) + 50 });
    const back = reading("a", 298, { keys, ...step(300, 298) });
    const one = withVariables(ago(301), { version: 600 });
    expect(has(one, first, ...looks(gone, step(500, 300)), back)).toBe("present");
    expect(has({ ...one, version: 701 }, first, ...looks(gone, step(500, 300)), back)).toBe("older");
  });

  const other = { whole: "another key has changed" };
  test.for([
    [
      "that was changed back, from before",
      400,
      [reading("b", 300, step(500, 300)), reading("a", 200, step(300, 200))],
      "present",
    ],
    [
      "the same, from in between",
      250,
      [reading("b", 300, step(500, 300)), reading("a", 200, step(300, 200))],
      "older",
    ],
    ["that was changed back unseen", 250, [reading("a", 200)], "older"],
    ["after one write to another key", 250, [reading("a", 200, { ...other, ...step(500, 200) })], "present"],
    ["after writes that nobody counted", 250, [reading("a", 200, other)], "unknown"],
    [
      "after a write whose event before it was lost",
      250,
      [reading("a", 200, { ...other, ...step(300, 200) })],
      "unknown",
    ],
    [
      "after one write whose event came late",
      250,
      [reading("a", 200, other), reading("a", 200, { ...other, ...step(500, 200) })],
      "present",
    ],
    ["after another manager's edit", 250, [reading("a", 200, { ...other, writtenAt: ago(500) })], "present"],
  ])("a pod %s", ([, seconds, later, answer]) => expect(has(pod(ago(seconds)), A, ...later)).toBe(answer));
});

describe("the late event of a deletion tells nothing of a source that has come and gone since", () => {
  const lacking = reading("nothing", 500, { keys: {} });
  const gone = reading("nothing", 100, { keys: {}, version: "none", writtenAt: null, createdAt: undefined });
  const told = { ...gone, step: { from: "500", to: "none", at: ago(301), version: 700 } };
  test.for([
    ["finds it missing", [told]],
    ["comes after it was found missing", [gone, told]],
  ])("if it %s", ([, later]) => {
    const pods = [
      pod(ago(400)),
      pod(ago(200)),
      pod(ago(200), placed("before")),
      pod(ago(200), placed("after")),
    ];
    expect(pods.map((one) => has(one, lacking, ...later))).toEqual([
      "present",
      "unproven",
      "unknown",
      "present",
    ]);
  });
});

test("an app that watches its files may have a value that came and went just after its start", () => {
  const back = reading("a", 299, { ...step(300, 299), watched: true });
  const timeline = [reading("b", 300, step(500, 300)), back].reduce(nextTimeline, firstTimeline(A));
  // Only a pod that has started in a span's last second is ever listed as its suspect.
  const past = timeline.past.map((span) => (span.until > ago(299) ? { ...span, suspects: [] } : span));
  const one = pod(ago(300), { version: 600 });
  expect(podHas(one, back, { ...timeline, past }, NOW)).toBe("older");
  expect(podHas(one, { ...back, watched: false }, { ...timeline, past }, NOW)).toBe("present");
});

test("a timeline that has grown too long forgets, and never vouches for what it has forgotten", () => {
  const later = Array.from({ length: 40 }, (_, i) => reading(i % 2 ? "a" : "b", 400 - 10 * i));
  expect(later.reduce(nextTimeline, firstTimeline(A)).past).toHaveLength(12);
  for (let seconds = 395; seconds > 20; seconds -= 20)
    expect(has(pod(ago(seconds)), A, ...later)).not.toBe("present");
});
