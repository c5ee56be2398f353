import { Command, InvalidArgumentError, Option } from "commander";
import { outcomeOf } from "./outcome.ts";
import { shrink, storyOf, tell } from "./story.ts";
import { play } from "./world.ts";

function whole(text) {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Write a whole number above 0.");
}

const flags = new Command("npm run sim --")
  .description("Runs reroll against an in-memory cluster on a virtual clock, with one story for each seed.")
  .option("--from <seed>", "the first seed", whole, 1)
  .option("--stories <count>", "how many seeds to run", whole, 100_000)
  .addOption(
    new Option("--seeds <list>", "run only these, as in 17,204")
      .argParser((text) => text.split(",").map(whole))
      .conflicts(["from", "stories"]),
  )
  .option("--failures <count>", "stop after so many have failed", whole, 1)
  .option(
    "--no-rarities",
    "leave out the long episodes with deleted and immutable sources, and apps that watch",
  )
  .option("--verbose", "show each decision of a story that has failed")
  .option(
    "--outcomes <seed>",
    "print what each step of a story with no faults leads to, for a real cluster to be held against",
    whole,
  )
  .parse()
  .opts();

const showTime = () => new Date(Date.now()).toISOString().slice(14, 23);
const VERBOSE = {
  onStep: (_world, step) => console.log(showTime(), `the pause after ${step.do} is over`),
  onDecision: ({ workload, decision: { action, reason, sources }, write }) =>
    console.log(showTime(), workload.name, action, reason, sources.join(), write.result),
};

if (flags.outcomes) {
  const outcomes = [];
  const onStep = async ({ user, kubelet }) =>
    outcomes.push(await outcomeOf(user, (name) => kubelet.runs.get(name).has?.flatMap(Object.values)));
  await play(storyOf(flags.outcomes, { calm: true }), { onStep });
  await new Promise((resolve) => process.stdout.write(JSON.stringify(outcomes), resolve));
  process.exit();
}

let [played, failed] = [0, 0];
while (played < (flags.seeds?.length ?? flags.stories) && failed < flags.failures) {
  const story = storyOf(flags.seeds?.[played] ?? flags.from + played, { rarities: flags.rarities });
  if ((await play(story)).length > 0) {
    failed++;
    const short = await shrink(story, async (each) => (await play(each)).length > 0);
    console.log(
      `${tell(short)}\nWrong: ${[...new Set(await play(short, flags.verbose && VERBOSE))].join("\n")}\n`,
    );
  }
  if (++played % 1000 === 0) console.error(`${played} stories`);
}
console.log(`${played} ${played === 1 ? "story" : "stories"}, of which ${failed} failed.`);
process.exitCode = failed > 0 ? 1 : 0;
