import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { basisOf, digestOf } from "../../shared/sources/digest.ts";
import { isCause, packCauses } from "../../shared/state/causes.ts";
import { decodeState } from "../../shared/state/decode.ts";
import { encodeState } from "../../shared/state/encode.ts";
import { indexLabel } from "../../shared/state/index-labels.ts";
import { UNTRACKED } from "../../shared/state/state.ts";

fc.configureGlobal({ seed: 20261225, numRuns: 500 });

const KEY = Buffer.alloc(32, 1);
const SOURCE = { kind: "Secret", namespace: "shop", name: "db" };
const LABEL_PART = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;

// A tiny alphabet, so that different contents often share their concatenated bytes.
const word = (minLength) => fc.string({ unit: fc.constantFrom("a", "b", "\0"), minLength, maxLength: 2 });
const content = fc.uniqueArray(fc.tuple(word(1), word(0)), { selector: ([key]) => key, maxLength: 3 });
const digest = (pairs, key = KEY, source = SOURCE) =>
  digestOf(
    key,
    source,
    pairs.map(([name, value]) => ({ key: name, value: Buffer.from(value) })),
  );

describe("the digest", () => {
  test("does not depend on the order of keys", () => {
    fc.assert(fc.property(content, (pairs) => digest(pairs) === digest(pairs.toReversed())));
  });

  test("is equal only for equal content", () => {
    const contents = new Map();
    const property = fc.property(content, (pairs) => {
      const text = JSON.stringify(pairs.toSorted(([a], [b]) => (a < b ? -1 : 1)));
      expect(contents.get(digest(pairs)) ?? text).toBe(text);
      contents.set(digest(pairs), text);
    });
    fc.assert(property, { numRuns: 5000 });
  });

  test("tells an absent key from an empty one", () => {
    fc.assert(fc.property(content, (pairs) => digest(pairs) !== digest([...pairs, ["new", ""]])));
  });

  test("tells apart any two byte strings, valid UTF-8 or not", () => {
    const bytes = fc.uint8Array({ min: 0xfd, maxLength: 2 });
    fc.assert(
      fc.property(
        bytes,
        bytes,
        (a, b) => (digest([["k", a]]) === digest([["k", b]])) === Buffer.from(a).equals(b),
      ),
    );
  });

  test("is bound to the key, and to the source's kind, namespace and name", () => {
    const others = [
      { kind: "ConfigMap" },
      { namespace: "other" },
      { name: "other" },
      { namespace: "shopd", name: "b" },
    ];
    const property = fc.property(content, (pairs) => {
      const all = [
        digest(pairs),
        digest(pairs, Buffer.alloc(32, 2)),
        ...others.map((other) => digest(pairs, KEY, { ...SOURCE, ...other })),
      ];
      return new Set(all).size === all.length;
    });
    fc.assert(property);
  });

  test("has a basis that moves with the key, the workload and the selection", () => {
    const bases = [
      basisOf(KEY, "u", ["a"]),
      basisOf(Buffer.alloc(32), "u", ["a"]),
      basisOf(KEY, "v", ["a"]),
      basisOf(KEY, "u", ["a", "b"]),
    ];
    expect(new Set(bases).size).toBe(4);
  });
});

describe("labels", () => {
  test("any name gives a valid label of its own", () => {
    const name = fc.oneof(fc.string({ size: "large" }), fc.stringMatching(/^[a-z][-a-z0-9.]{55,250}[a-z]$/));
    const property = fc.property(name, (text) => {
      const label = indexLabel({ kind: "Secret", name: text });
      expect(label.replace("secret.reroll.dev/", "")).toMatch(LABEL_PART);
      expect(indexLabel({ kind: "Secret", name: `${text}x` })).not.toBe(label);
    });
    fc.assert(property);
  });

  test("a baseline fits a label and reads back, in both of its spellings", () => {
    const property = fc.property(content, fc.nat(200_000), (pairs, keyCount) => {
      const baseline = {
        basis: basisOf(KEY, "uid", []),
        digest: digest(pairs),
        keyCount,
        doubtBefore: keyCount % 2 ? 4e12 : undefined,
      };
      const key = "secret.reroll.dev/db";
      const state = { ...UNTRACKED, baselines: new Map([[key, baseline]]) };
      const usual = encodeState(state, { labels: {}, foreign: {} }).labels;
      const takenBack = encodeState(state, { labels: usual, foreign: { [key]: "git" } }).labels;
      expect(takenBack).not.toEqual(usual);
      for (const labels of [usual, takenBack]) {
        expect([LABEL_PART.test(labels[key]), decodeState({ labels, foreign: {} })]).toEqual([true, state]);
        expect(encodeState(state, { labels, foreign: {} }).changes).toBe(false);
      }
    });
    fc.assert(property);
  });

  test("markers fit a label, read back and name all their causes", () => {
    const property = fc.property(fc.array(fc.string(), { maxLength: 12 }), (sources) => {
      const causes = packCauses(sources);
      const pending = { since: 4e12, settlingSince: 5e12, causes, settle: 86_400_000 };
      const gate = {
        reason: "AwaitingApproval",
        content: "0123456789",
        template: "0123456789",
        at: 4e12,
        until: 5e12,
        other: "abcdef",
      };
      const state = {
        ...UNTRACKED,
        change: { phase: "Gated", pending, gate },
        rollout: { phase: "Running", by: "restart", at: 4e12, template: "0123456789", causes },
        slot: { phase: "Retaken", at: 4e12, causes },
        nodeCopies: { immutable: causes, cached: { causes, nodes: causes } },
        approved: gate.content,
        recentRolls: Array(5).fill(4e12),
        strikes: 10,
      };
      const { labels } = encodeState(state, { labels: {}, foreign: {} });
      expect(decodeState({ labels, foreign: {} })).toEqual(state);
      for (const value of Object.values(labels)) expect(value).toMatch(LABEL_PART);
      expect(sources.filter((source) => !isCause(causes, source))).toEqual([]);
    });
    fc.assert(property);
  });
});
