import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "vitest";
import { kubeconfigText } from "../local/control-plane.ts";
import { useFiles } from "../support/journal.ts";
import { cli, MAIN } from "../support/reroll.ts";
import { serve } from "../support/servers.ts";

const file = useFiles();

const MESSAGE = "bad value hunter2\n    at hunter2 (hunter2.js:1:1)";
const THROWS = {
  "a call": "throw error",
  "a callback": "process.nextTick(() => { throw error; })",
  "a promise that nothing awaits": "Promise.reject(error)",
};

// The fault is planted in a built-in that the command calls as it reads the kubeconfig.
test.concurrent.for(
  Object.keys(THROWS).flatMap((where) => [
    ["run", where, 1],
    ["status", where, 2],
  ]),
)(
  "a crash of `reroll %s` in %s gives its stack frames, and not its message",
  async ([command, where, exit], context) => {
    const { expect, onTestFinished } = context;
    const fault = `URL.canParse = () => { const error = new TypeError(${JSON.stringify(MESSAGE)}); ${THROWS[where]}; return true; };`;
    const { url } = await serve(() => {}, onTestFinished);
    const env = {
      KUBECONFIG: file(kubeconfigText({ server: url }, {})),
      NODE_OPTIONS: `--require ${file(fault, `${crypto.randomUUID()}.cjs`)}`,
    };
    const { code, stdout, stderr } = await cli([command], { env });

    expect(stdout + stderr).not.toContain("hunter2");
    expect(stderr.trim().split("\n")).toEqual([
      expect.stringMatching(/unexpected TypeError at .*URL.canParse/),
    ]);
    const [, name, line] = /\bconnectionFromKubeconfig \((\S+):(\d+):\d+\), at /.exec(stderr);
    expect(readFileSync(join(dirname(MAIN), name), "utf8").split("\n")[line - 1]).toContain("URL.canParse(");
    expect(code).toBe(exit);
  },
);
