import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { basisOf, digestOf } from "../../shared/sources/digest.ts";
import { formatBaseline, indexLabel, parseBaseline } from "../../shared/state/index-labels.ts";
import {
  formatPending,
  formatRolling,
  isCause,
  packCauses,
  parsePending,
  parseRolling,
} from "../../shared/state/causes.ts";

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
      const spellings = [formatBaseline(baseline), formatBaseline(baseline, formatBaseline(baseline))];
      expect(new Set(spellings).size).toBe(2);
      for (const value of spellings)
        expect([LABEL_PART.test(value), parseBaseline(value)]).toEqual([true, baseline]);
    });
    fc.assert(property);
  });

  test("markers fit a label, read back and name all their causes", () => {
    const property = fc.property(fc.array(fc.string(), { maxLength: 12 }), (sources) => {
      const causes = packCauses(sources);
      const pending = { since: 4e12, settlingSince: 5e12, causes, settle: 86_400_000 };
      const rolling = { after: "absorb", at: 4e12, template: "0123456789", causes };
      expect([parsePending(formatPending(pending)), parseRolling(formatRolling(rolling))]).toEqual([
        pending,
        rolling,
      ]);
      for (const value of [formatPending(pending), formatRolling(rolling)]) expect(value).toMatch(LABEL_PART);
      expect(sources.filter((source) => !isCause(causes, source))).toEqual([]);
    });
    fc.assert(property);
  });
});
