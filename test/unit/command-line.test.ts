import { readFileSync } from "node:fs";
import { Command } from "commander";
import { afterEach, describe, expect, test, vi } from "vitest";
import { commonFlags, withFlags } from "../../cli/flags.ts";
import { createLogger } from "../../infra/node/logger.ts";
import { describeError } from "../../shared/errors.ts";
import { parseDuration } from "../../shared/time.ts";
import { runToEnd } from "../support/reroll.ts";

afterEach(() => vi.unstubAllEnvs());

function flags(args, env) {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return withFlags(new Command(), commonFlags())
    .action(() => {})
    .parse(args, { from: "user" })
    .opts();
}

describe("the command line", () => {
  test("--version and --help", async () => {
    expect((await runToEnd(["--version"])).lines).toEqual([
      JSON.parse(readFileSync("package.json", "utf8")).version,
    ]);
    expect((await runToEnd(["--help"])).output).toMatch(/run .*serve .*bridge /s);
    expect(await runToEnd(["run", "--help"])).toMatchObject({
      code: 0,
      output: expect.stringContaining("--settle"),
    });
  });

  test.for([
    [["run", "--settle", "5"], {}, /--settle.*such as 0s/],
    [["run", "--port", "70000"], {}, /--port.*0 to 65535/],
    [["run", "--namespaces", "a,B_"], {}, /"B_" is not a namespace name/],
    [["run", "--namespaces", ""], {}, /at least one namespace/],
    [["run"], { REROLL_ALL: "maybe" }, /REROLL_ALL must be true or false/],
    [["serve", "swep"], {}, /swep.*sweep/],
    [["bridge"], {}, /--sink <url> is required/],
    [["bridge", "--sink", "localhost:8080"], {}, /Write a URL/],
  ])("%j with %j is refused in one line", async ([args, env, message]) => {
    expect(await runToEnd(args, env)).toMatchObject({ code: 1, lines: [expect.stringMatching(message)] });
  });

  test("each flag can come from the environment, and the command line wins", () => {
    const env = {
      REROLL_SETTLE: "1m30s",
      REROLL_NAMESPACES: "a, b",
      REROLL_ALL: "false",
      REROLL_DRY_RUN: "True",
      PORT: "1",
    };
    expect(flags([], env)).toMatchObject({
      settle: 90_000,
      namespaces: ["a", "b"],
      all: false,
      dryRun: true,
      port: 1,
    });
    expect(flags(["--all", "--namespaces", "c"], { ...env, REROLL_PORT: "2" })).toMatchObject({
      namespaces: ["c"],
      all: true,
      port: 2,
    });
  });

  test("the variable that a Service named reroll brings is not taken for a port", () => {
    expect(flags([], { REROLL_PORT: "tcp://10.0.0.1:80", PORT: "" }).port).toBe(8080);
  });

  test("durations are written as in Go", () => {
    expect(["0", "0s", "1h2m3.5s", "250ms", ".5s", "1500us"].map(parseDuration)).toEqual([
      0, 0, 3_723_500, 250, 500, 2,
    ]);
    expect(["", "1", "-1s", "1d", "s", "1s x"].map(parseDuration)).toEqual(Array(6).fill(undefined));
  });
});

describe("logs", () => {
  function logger() {
    const lines = [];
    return {
      lines,
      log: createLogger({
        level: "info",
        format: "text",
        color: false,
        write: (line) => lines.push(line.slice(9)),
      }),
    };
  }

  test("users' text cannot break a line or steer the terminal", () => {
    const { log, lines } = logger();
    log.info("Rolled", { name: "a\nb\u001b[2J", absent: undefined });
    expect(lines).toEqual(['INFO  Rolled name="a\\u000ab\\u001b[2J"']);
  });

  test("a problem is not repeated, news is, and debug lines are left out", () => {
    const { log, lines } = logger();
    for (const level of ["debug", "info", "info", "warn", "warn"]) log[level]("x");
    expect(lines).toEqual(["INFO  x", "INFO  x", "WARN  x"]);
  });

  test("an error that is not ours is not quoted", () => {
    expect(describeError(new SyntaxError('"hunter2.js:1" is not valid JSON'))).toMatch(
      /^unexpected SyntaxError in \S+\.ts:\d+$/,
    );
  });
});
