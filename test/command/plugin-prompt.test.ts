import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { promisify } from "node:util";
import { describe, test } from "vitest";
import { kubeconfigText } from "../local/control-plane.ts";
import { waitFor } from "../local/processes.ts";
import { useFiles } from "../support/journal.ts";
import { cli, MAIN, Reroll } from "../support/reroll.ts";
import { serve } from "../support/servers.ts";

const file = useFiles();

const PRINT_TOKEN = `echo '{"kind":"ExecCredential","status":{"token":"'$token'"}}'`;

/** A kubeconfig whose plugin runs `script`, which sets `token`, and the headers that its server then gets. */
async function withPlugin(script, interactiveMode, onTestFinished) {
  const sent = [];
  const { url } = await serve((request, response) => {
    sent.push(request.headers.authorization);
    response.writeHead(403).end("{}");
  }, onTestFinished);
  const exec = { command: "/bin/sh", args: ["-c", `${script}; ${PRINT_TOKEN}`], interactiveMode };
  const env = { PATH: process.env.PATH, KUBECONFIG: file(kubeconfigText({ server: url }, { exec })) };
  return { sent, env };
}

const ASK = `case $KUBERNETES_EXEC_INFO in
  *'"interactive":true'*) [ -t 0 ] && [ -t 2 ] && printf 'PIN: ' >&2 && read token;;
  *) token=unasked$(cat);;
esac`;

describe.concurrent("a credential plugin", () => {
  test.for(["status", "run"])(
    "has its prompt shown while `reroll %s` waits for it",
    async (command, context) => {
      const waiting = file("");
      const script = `echo Enter the code ABCD >&2; while [ -e ${waiting} ]; do sleep 0.05; done; token=hunter2`;
      const { sent, env } = await withPlugin(script, undefined, context.onTestFinished);
      const reroll = new Reroll([command], env);
      context.onTestFinished(() => reroll.stop("SIGKILL"));
      await waitFor("the prompt", () => reroll.output.includes("Enter the code ABCD"));
      rmSync(waiting);
      await reroll.exited;
      context.expect(sent[0]).toBe("Bearer hunter2");
      context.expect(reroll.output).not.toContain("hunter2");
    },
  );

  // The flags of `script` are these on Linux only.
  test.skipIf(process.platform !== "linux").for([
    ["Always", "Bearer 1234"],
    ["IfAvailable", "Bearer 1234"],
    [undefined, "Bearer 1234"],
    ["Never", "Bearer unasked"],
  ])(
    "on a terminal, with interactiveMode %s, leads to %s",
    async ([mode, header], { expect, onTestFinished }) => {
      const { sent, env } = await withPlugin(ASK, mode, onTestFinished);
      const run = promisify(execFile)(
        "script",
        ["-qc", `'${process.execPath}' '${MAIN}' status`, "/dev/null"],
        { env },
      );
      run.child.stdout.on("data", (text) => text.includes("PIN: ") && run.child.stdin.write("1234\n"));
      await run;
      expect(sent[0]).toBe(header);
    },
  );

  test("does not get a standard input that is a pipe", async ({ expect, onTestFinished }) => {
    const { sent, env } = await withPlugin(ASK, "IfAvailable", onTestFinished);
    await cli(["status"], { env, input: "piped" });
    expect(sent[0]).toBe("Bearer unasked");
  });

  test.for([
    ["Always", /needs a terminal/],
    ["Sometimes", /exec.interactiveMode.*IfAvailable/],
  ])(
    "with interactiveMode %s and no terminal is an error",
    async ([mode, cause], { expect, onTestFinished }) => {
      const { sent, env } = await withPlugin(ASK, mode, onTestFinished);
      expect(await cli(["status"], { env })).toMatchObject({ code: 2, stderr: expect.stringMatching(cause) });
      expect(sent).toEqual([]);
    },
  );
});
