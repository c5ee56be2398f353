import { execFile } from "node:child_process";

/** Runs kubectl or helm, and gives what it prints. */
export function runTool(path, args, env, input) {
  // `replace` reads the version and then writes, so it can lose to reroll or a controller. A person would run it again.
  const lostRace = (error) =>
    args.some((arg) => arg.endsWith("replace")) && error.message.includes("has been modified");
  return new Promise((resolve, reject) => {
    const child = execFile(path, args, { env, maxBuffer: 1 << 28 }, (error, stdout) => {
      if (!error) resolve(stdout);
      else if (lostRace(error)) resolve(runTool(path, args, env, input));
      else reject(error);
    });
    child.stdin.on("error", () => {}).end(input);
  });
}
