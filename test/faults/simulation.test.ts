import { readFileSync } from "node:fs";
import { build } from "esbuild";
import { describe, expect, test } from "vitest";
import { runTool } from "../support/tool.ts";

/** Runs the simulation in a process of its own, since it takes over the clock. `fault` replaces some text in one file of the product. */
async function simulate(name, args, [file, text, faulty] = []) {
  const outfile = `dist/test/sim-${name.replace(/\W+/g, "-")}.js`;
  const setup = (bundle) =>
    bundle.onLoad({ filter: new RegExp(`${file}$`) }, ({ path }) => {
      const contents = readFileSync(path, "utf8");
      expect(contents).toContain(text);
      return { contents: contents.replace(text, faulty), loader: "ts" };
    });
  const options = { bundle: true, platform: "node", format: "esm", packages: "external", outfile };
  await build({ ...options, entryPoints: ["test/sim/main.ts"], plugins: file ? [{ name, setup }] : [] });
  return runTool(process.execPath, [outfile, ...args], {}).catch((error) => error.stdout || error.message);
}

/** Each search starts at a seed that shows its fault, and goes on if the stories change. Short ones shrink faster. */
const SEARCH = ["--stories=300", "--no-rarities"];
const EVERY_KEY = [
  "dependency-facts.ts",
  "source, selectionOf(dependency));\n  const basis",
  'source, ["any:*"]);\n  const basis',
];

/** By seed, what a story is about. */
const KEPT = {
  2012: "slow passes that race for one record",
  2984: "a pass that loses a race for its record six times over",
  2387: "a failed workload with no pods that stops reading the bad source",
  3060: "a halted password that was rolled back together with a ConfigMap, which is put back",
  4128: "a halted password that the recovered pod does not have",
  12247: "a pod that is written to after it was shown to have started before a write",
  2013: "a stuck release that no longer names the source of which its old pod has a node's copy",
  856: "a source that was made immutable unseen, and came back mutable with the same content",
  1354: "an immutable source that came and went while the record had it as missing",
  1592: "an immutable source that has gone for good, with a new pod and no key",
  66: "a value that is put back, and was changed in the second that wait is given",
  2785: "a source that is made anew with the same value, while a change to another waits",
  21208: "a source that was there only briefly at the time that wait is given",
  22174: "a copy of the source that somebody else makes, before a release reads more of it",
};

describe("the simulation", { timeout: 300_000 }, () => {
  test("finds no fault in its first 10 stories, or in those that have once shown one", async () => {
    const seeds = [...Array.from({ length: 10 }, (_, i) => i + 1), ...Object.keys(KEPT)];
    expect(await simulate("sound", [`--seeds=${seeds}`])).toBe(
      `${seeds.length} stories, of which 0 failed.\n`,
    );
  });

  test.for([
    [
      "wait overlooks a pod that is no workload's",
      3,
      /wait for db exits with 0/,
      ["consumers.ts", "...ofOthers.flat()", ""],
    ],
    [
      "what only a stuck release's old pod reads is not judged",
      3,
      /stuck.*fresh/s,
      ["decision/pods.ts", 'ask(facts, { evidence: "formerDependencies" })', "[]"],
    ],
    [
      "a value that is as it was is taken to have been so all along",
      5,
      /"x".*fresh/s,
      ["decision/timeline.ts", "if (oneStep || now.absent) return", "if (true) return"],
    ],
    [
      "a pod of the write's own second is taken to have come after it",
      6,
      /has another/,
      ["placement.ts", '(!then) return "after"', '(true) return "after"'],
    ],
    [
      "a wave has no end",
      239,
      /was given the bad password after/,
      ["waves/admit.ts", "!skipsWaves &&", "false &&"],
    ],
    ["a key that no pod reads counts", 889, /rolled needlessly/, EVERY_KEY],
    [
      "a pod that has an older value is only reported",
      1211,
      /stays stale .* for no reason/,
      ["decision/pods.ts", "sinceOf(facts, each) > rolledAt", "false"],
    ],
    [
      "a mounted file is taken to follow its source at once",
      85,
      /has another/,
      ["decision/proof.ts", "ends.filter((end) => end > now)", "[]"],
    ],
    [
      "a new key forgets what the pods have",
      47,
      /loseKey/,
      ["dependency-facts.ts", "version === timeline.version || isUntouched", "true"],
    ],
  ])("finds that %s, and tells it in a few steps", async ([name, from, told, fault]) => {
    const story = await simulate(name, [`--from=${from}`, ...SEARCH], fault);
    expect(story).toMatch(told);
    expect(story.match(/ms pass/g).length).toBeLessThanOrEqual(6);
  });

  test("tells a seed's story the same, whichever seeds ran before it", async () => {
    const story = await simulate("search", ["--from=887", ...SEARCH], EVERY_KEY);
    const [, seed] = /Seed (\d+)/.exec(story);
    expect(Number(seed)).toBeGreaterThan(887);
    const again = await simulate("again", [`--from=${seed}`, "--stories=1", "--no-rarities"], EVERY_KEY);
    expect(again.split("\n\n")[0]).toBe(story.split("\n\n")[0]);
  });
});
