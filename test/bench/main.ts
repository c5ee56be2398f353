import { cpus, totalmem } from "node:os";
import { Argument, Command } from "commander";
import { measurePin } from "./pin.ts";
import { measureScale } from "./scale.ts";
import { measureSize, SIZES } from "./size.ts";
import { measureWorker } from "./worker.ts";

/** The timed sweeps would fall into the counts. */
const REROLL = ["run", "--settle=0s", "--sweep-interval=0s", "--pending-interval=0s"];

const program = new Command("npm run bench --")
  .description("Measures reroll on the local control plane, beside a bare client that makes the same writes.")
  .addArgument(
    new Argument("[part...]", "what to measure")
      .choices(["small", "large", "pin", "worker", "scale"])
      .default(["small", "large", "pin", "worker"]),
  )
  .option("--peer <command>", "also measure this controller at each size; it gets KUBECONFIG")
  .parse();
const { peer } = program.opts();

const report = (figure, value) => console.log(`  ${figure}: ${value}`);

console.log(
  `${cpus().length} cores of ${cpus()[0].model}, ${(totalmem() / 2 ** 30).toFixed(0)} GiB, Node ${process.versions.node}`,
);
for (const part of program.processedArgs[0]) {
  if (part === "worker") {
    console.log("\nWorker");
    measureWorker(report);
  } else if (part === "pin") {
    console.log("\nThe pin function, with one ConfigMap and one Secret");
    await measurePin(report);
  } else if (part === "scale") {
    for (const workloads of [2500, 10_000]) {
      console.log(`\n${workloads} workloads in ${workloads / 20} namespaces`);
      await measureScale(workloads, workloads / 20, REROLL, report);
    }
  } else {
    for (const command of peer ? [REROLL, peer] : [REROLL]) {
      console.log(
        `\n${command === peer ? peer : "reroll"}, with ${SIZES[part].workloads} workloads and ${SIZES[part].unused} unused Secrets`,
      );
      await measureSize(SIZES[part], command, report);
    }
  }
}
