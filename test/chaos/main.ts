import { copyFileSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { option } from "../../cli/flags.ts";
import { integer } from "../../infra/parse.ts";
import { Cluster } from "../support/plane.ts";
import { runChaos } from "./run.ts";

const program = new Command("npm run chaos --")
  .description(
    "Makes random edits on the local control plane while it breaks everything around reroll, and checks the outcome.",
  )
  .argument("[seed...]", "any words", ["1", "2", "3", "4"])
  .addOption(
    option("--operations <number>", "for each seed", (text) => integer(text, 1, 1_000_000)).default(2500),
  )
  .option("--unconditional", "take the tests out of reroll's patches, to see the checks fail")
  .parse();

function keep(journals) {
  const folder = mkdtempSync(join(tmpdir(), "reroll-chaos-"));
  for (const [i, path] of journals.entries()) copyFileSync(path, join(folder, `journal-${i}.jsonl`));
  return folder;
}

for (const seed of program.processedArgs[0]) {
  const cluster = new Cluster();
  const started = Date.now();
  try {
    await cluster.start();
    const onCheck = ({ operations, rolls, mostInFlight, violations }) =>
      console.log(
        `seed ${seed}: ${operations} operations, ${rolls} rolls, at most ${mostInFlight} in flight, ${violations.length} violations, ${Math.round((Date.now() - started) / 1000)} s`,
      );
    const { counts, violations, journals } = await runChaos(cluster, { ...program.opts(), seed, onCheck });
    console.log(
      `  ${Object.entries(counts)
        .sort()
        .map(([what, count]) => `${what} ${count}`)
        .join(", ")}`,
    );
    for (const violation of violations) console.log(`  ${violation}`);
    if (violations.length > 0) {
      console.log(`  The journals, for reroll replay, are in ${keep(journals)}`);
      process.exitCode = 1;
    }
  } finally {
    await cluster.stop();
  }
}
