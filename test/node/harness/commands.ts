import { once } from "node:events";
import { text } from "node:stream/consumers";
import { RerollError } from "../../../shared/errors.ts";
import { spawnTied } from "../../local/processes.ts";

interface Options {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  /** Lets the command print to the terminal. */
  show?: boolean;
  /** Runs it also after an interrupt. */
  cleanUp?: boolean;
}

/** Aborting it ends every running command, so that the `finally` blocks above them run. */
export const interrupt = new AbortController();

/** Resolves to the command's standard output, once it and all that it started have ended. */
export async function run([program = "", ...args]: string[], options: Options = {}): Promise<string> {
  const { cwd, env, show, cleanUp } = options;
  if (!cleanUp) interrupt.signal.throwIfAborted();
  const output = show ? "inherit" : "pipe";
  // Descendants inherit the fourth pipe, so "close" waits for them too.
  const child = spawnTied(program, args, { cwd, env, stdio: ["ignore", output, output, "pipe"] });
  const kill = (): unknown => child.pid && child.exitCode === null && process.kill(-child.pid, "SIGKILL");
  interrupt.signal.addEventListener("abort", kill);
  try {
    const [[code], stdout, stderr] = await Promise.all([
      once(child, "close").catch(() => Promise.reject(new RerollError(`Cannot run ${program}. Install it.`))),
      child.stdout ? text(child.stdout) : "",
      child.stderr ? text(child.stderr) : "",
    ]);
    if (code === 0) return stdout;
    if (!cleanUp) interrupt.signal.throwIfAborted();
    if (show) throw new ShownFailure();
    const tail = `${stdout}${stderr}`.trim().split("\n").slice(-20).join("\n");
    throw new RerollError(`This failed: ${[program, ...args].join(" ")}\n${tail}`);
  } finally {
    interrupt.signal.removeEventListener("abort", kill);
  }
}

/** The command has said what went wrong. */
export class ShownFailure extends Error {}

/** Gives a command private mount and PID namespaces, and any further ones, which end with it. */
export function unshared(command: string[], ...namespaces: string[]): string[] {
  return ["unshare", "--mount", "--pid", ...namespaces, "--fork", "--kill-child", "--mount-proc", ...command];
}
