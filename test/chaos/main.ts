import { once } from "node:events";
import { copyFileSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import pMap from "p-map";
import { option } from "../../cli/flags.ts";
import { integer } from "../../infra/parse.ts";
import { spawnTied } from "../local/processes.ts";
import { Cluster } from "../support/plane.ts";
import { runChaos } from "./run.ts";

const program = new Command("npm run chaos --")
  .description(
    "Makes random edits on the local control plane while it breaks everything around reroll, and checks the outcome.",
  )
  .argument("[seed...]", 'any words. One with "breaker" in it has the circuit breaker on', [
    "1",
    "2",
    "3-breaker",
    "4-breaker",
  ])
  .addOption(
    option("--operations <number>", "for each seed", (text) => integer(text, 1, 1_000_000)).default(2500),
  )
  .addOption(
    option("--jobs <number>", "how many seeds run side by side", (text) => integer(text, 1, 64)).default(2),
  )
  .option("--unconditional", "take the tests out of reroll's patches, to see the checks fail")
  .parse();

function keep(journals) {
  const folder = mkdtempSync(join(tmpdir(), "reroll-chaos-"));
  for (const [i, path] of journals.entries()) copyFileSync(path, join(folder, `journal-${i}.jsonl`));
  return folder;
}

async function runSeed(seed) {
  const cluster = new Cluster();
  const started = Date.now();
  try {
    await cluster.start();
    const onCheck = ({ operations, rolls, excused, mostInFlight, violations }) =>
      console.log(
        `seed ${seed}: ${operations} operations, ${rolls} rolls (${excused} for a record that was behind), at most ${mostInFlight} in flight, ${violations.length} violations, ${Math.round((Date.now() - started) / 1000)} s`,
      );
    const options = { ...program.opts(), seed, circuitBreaker: seed.includes("breaker"), onCheck };
    const { counts, violations, journals } = await runChaos(cluster, options);
    const done = Object.entries(counts)
      .sort()
      .map(([what, count]) => `${what} ${count}`);
    const lines = [
      `seed ${seed} has ended with ${violations.length} violations`,
      done.join(", "),
      ...violations,
    ];
    if (violations.length > 0) lines.push(`The journals, for reroll replay, are in ${keep(journals)}`);
    console.log(lines.join("\n  "));
    return violations.length === 0;
  } finally {
    await cluster.stop();
  }
}

/** A seed's proxy and kubelet need a thread to themselves, so each seed gets a process. */
async function runApart(seed) {
  const { operations, unconditional } = program.opts();
  const flags = [`--operations=${operations}`, ...(unconditional ? ["--unconditional"] : [])];
  const child = spawnTied(process.execPath, [process.argv[1], ...flags, "--", seed], { stdio: "inherit" });
  const [code] = await once(child, "close");
  return code === 0;
}

const [seeds] = program.processedArgs;
const passed = await pMap(seeds, seeds.length > 1 ? runApart : runSeed, { concurrency: program.opts().jobs });
if (passed.includes(false)) process.exitCode = 1;
