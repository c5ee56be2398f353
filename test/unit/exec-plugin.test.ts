import { rmSync } from "node:fs";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { findConnection } from "../../infra/node/connection.ts";
import { describeError } from "../../shared/errors.ts";
import { kubeconfigText } from "../local/control-plane.ts";
import { useFiles } from "../support/journal.ts";
import { gate } from "../support/servers.ts";

const file = useFiles();

afterEach(() => vi.useRealTimers());

/** A plugin that is a shell script. Gives a function that tells the Authorization header, or the error. */
async function plugin(script, more = {}) {
  const exec = { command: "/bin/sh", args: ["-c", script], interactiveMode: "Never", ...more };
  const kubeconfig = file(kubeconfigText({ server: "https://127.0.0.1:1" }, { exec }));
  const { credentials } = await findConnection({ kubeconfig }, {});
  return (rejected = false) =>
    credentials(rejected).then(({ headers }) => headers.authorization, describeError);
}

const print = (status) => `echo '${JSON.stringify({ kind: "ExecCredential", status })}'`;

/** Its token is the number of its runs. */
function counting(status = {}) {
  const runs = file("");
  return plugin(`echo >> ${runs}; n=$(grep -c '' ${runs}); ${print({ token: "'$n'", ...status })}`);
}

test("a credential with no expiry is kept until it is rejected, so nobody is asked to log in twice", async () => {
  const header = await counting();
  expect([...(await Promise.all([header(), header()])), await header()]).toEqual(Array(3).fill("Bearer 1"));
  expect(await header(true)).toBe("Bearer 2");
});

test("a credential is kept until it expires", async () => {
  const header = await counting({ expirationTimestamp: new Date(Date.now() + 3_600_000).toISOString() });
  expect([await header(), await header()]).toEqual(["Bearer 1", "Bearer 1"]);
  vi.setSystemTime(Date.now() + 3_600_001);
  expect(await header()).toBe("Bearer 2");
});

test("a plugin that is not interactive finds its standard input at its end", async () => {
  expect(await (await plugin(`cat; ${print({ token: "t" })}`))()).toBe("Bearer t");
});

test("a silent plugin is ended after a minute", async () => {
  const header = await plugin("exec sleep 600");
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const answer = header();
  while (vi.getTimerCount() === 0) await new Promise(setImmediate);
  vi.advanceTimersByTime(60_000);
  expect(await answer).toMatch(/gave no answer in time/);
});

test("a plugin that has shown a prompt gets the time that a login takes", async () => {
  const [prompt, waiting] = [gate(), file("")];
  const write = vi.spyOn(process.stderr, "write").mockImplementation(prompt.open);
  onTestFinished(() => write.mockRestore());
  const header = await plugin(
    `echo Enter ABCD >&2; while [ -e ${waiting} ]; do sleep 0.05; done; ${print({ token: "t" })}`,
  );
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const answer = header();
  expect(String(await prompt.opened)).toBe("Enter ABCD\n");
  vi.advanceTimersByTime(600_000);
  rmSync(waiting);
  expect(await answer).toBe("Bearer t");
});

test.for([
  [print({}), /gave no ExecCredential/],
  [print({ clientKeyData: "hunter2" }), /gave no ExecCredential/],
  [print({ token: ["hunter2"] }), /gave no ExecCredential/],
  ["echo hunter2; exit 3", /failed: exit code 3\./],
  ["kill -9 $$", /failed: SIGKILL\./],
])("a plugin that does `%s` is an error that does not quote its output", async ([script, cause]) => {
  const message = await (await plugin(script))();
  expect(message).toMatch(cause);
  expect(message).not.toContain("hunter2");
});

test("a plugin that cannot be run says why", async () => {
  expect(await (await plugin("", { command: file("") }))()).toMatch(/could not be run: permission denied/);
});
