import { readFileSync } from "node:fs";
import { Command } from "commander";
import { afterEach, describe, expect, test, vi } from "vitest";
import { withFlags } from "../../cli/flags.ts";
import { isLoopback } from "../../infra/node/listen.ts";
import { textFormat } from "../../infra/node/text-log.ts";
import { BRIDGE, COMMON, LAMBDA, RUN, SECRETS, SERVE, WORKER } from "../../infra/settings-table.ts";
import { flagName, readVariables, variableName } from "../../infra/variables.ts";
import { demandedTokens } from "../../infra/wiring.ts";
import { describeError } from "../../shared/errors.ts";
import { createLogger } from "../../shared/log.ts";
import { parseDuration } from "../../shared/time.ts";
import { PAGES } from "../support/manual.ts";

afterEach(() => vi.unstubAllEnvs());

function flags(args, env) {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return withFlags(new Command(), RUN)
    .action(() => {})
    .parse(args, { from: "user" })
    .opts();
}

describe("the command line", () => {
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

  test("repeating a flag adds to a list of namespaces, and replaces any other value", () => {
    const args = "--namespaces a,b --namespaces b,c --notify-on held --notify-on rolled --qps 1 --qps 2";
    expect(flags(args.split(" "), {})).toMatchObject({
      namespaces: ["a", "b", "c"],
      notifyOn: ["rolled"],
      qps: 2,
    });
  });

  test("the variable that a Service named reroll brings is not taken for a port", () => {
    expect(flags([], { REROLL_PORT: "tcp://10.0.0.1:80", PORT: "" }).port).toBe(8080);
  });

  test("only loopback, or --no-auth, does without a token", () => {
    expect(["127.0.0.2", "::1", "localhost", "0.0.0.0", "::", "127.example"].map(isLoopback)).toEqual([
      true,
      true,
      true,
      false,
      false,
      false,
    ]);
    expect([
      demandedTokens({ settings: { auth: false } }, true),
      demandedTokens({ settings: { auth: true }, tokens: "t" }, true),
      demandedTokens({ settings: { auth: true }, tokens: "t" }, false),
    ]).toEqual([undefined, "t", "t"]);
    expect([flags(["--no-auth"], {}).auth, flags([], { REROLL_NO_AUTH: "true" }).auth]).toEqual([
      false,
      false,
    ]);
  });

  test("durations are written as in Go", () => {
    expect(["0", "0s", "1h2m3.5s", "250ms", ".5s", "1500us"].map(parseDuration)).toEqual([
      0, 0, 3_723_500, 250, 500, 2,
    ]);
    expect(["", "1", "-1s", "1d", "s", "1s x"].map(parseDuration)).toEqual(Array(6).fill(undefined));
  });
});

describe("the table of settings", () => {
  test("each row is in the manual", () => {
    const words = new Set(PAGES.flatMap((page) => readFileSync(page, "utf8").split(/[^\w-]+/)));
    const missing = Object.entries({ ...RUN, ...SERVE, ...BRIDGE, ...WORKER }).filter(
      ([key, row]) => !words.has(`--${flagName(key, row)}`) && !words.has(variableName(key, row)),
    );
    expect(missing.map(([key]) => key)).toEqual([]);
  });

  const SAMPLES = [
    "7",
    "7s",
    "-",
    "http://127.0.0.1:1",
    "secrets",
    "wave",
    "x.io/v1/Kind",
    "held",
    "configmap/a=2",
    "manual",
    "02:00-04:00",
    "rollback",
    "evict",
    "errors=up",
  ];
  const accepts = (row) => (text) => {
    try {
      return row.read(text) !== undefined;
    } catch {
      return false;
    }
  };

  test.for(Object.keys(COMMON))(
    "%s means the same as a flag, as a variable, on Lambda and on Workers",
    (key) => {
      const row = LAMBDA[key];
      const text = row.takes ? (row.choices ?? SAMPLES).find(accepts(row)) : "true";
      const expected = flags([`--${flagName(key, row)}`, ...(row.takes ? [text] : [])], {})[key];
      expect(expected).not.toEqual(row.default);
      const env = { [variableName(key, row)]: text };
      expect([flags([], env)[key], readVariables(env, LAMBDA)[key], readVariables(env, WORKER)[key]]).toEqual(
        [expected, expected, expected],
      );
    },
  );

  test("a secret has no flag", () => {
    expect(Object.keys(SECRETS).filter((key) => key in { ...RUN, ...SERVE, ...BRIDGE })).toEqual([]);
  });

  test("Lambda and Workers leave PORT and K_SINK alone", () => {
    expect(readVariables({ PORT: {}, K_SINK: "http://127.0.0.1:1" }, WORKER).sink).toBeUndefined();
  });
});

describe("logs", () => {
  function logger() {
    const lines = [];
    return {
      lines,
      log: createLogger("info", textFormat(false), (line) => lines.push(line.slice(9))),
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
      /^unexpected SyntaxError at command-line\.test\.ts:\d+:\d+(?!.*hunter2)/,
    );
  });
});
