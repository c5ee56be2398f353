import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { runToEnd } from "../support/reroll.ts";

describe("the command line", () => {
  test("--version and --help", async () => {
    expect((await runToEnd(["--version"])).lines).toEqual([
      JSON.parse(readFileSync("package.json", "utf8")).version,
    ]);
    expect((await runToEnd(["--help"])).output).toMatch(
      /run .*serve .*bridge .*status .*explain .*plan .*graph .*sync .*replay /s,
    );
    expect(await runToEnd(["run", "--help"])).toMatchObject({
      code: 0,
      output: expect.stringContaining("--settle"),
    });
  });

  test.for([
    [["run", "--settle", "5"], {}, /--settle.*such as 0s/],
    [["run", "--port", "70000"], {}, /--port.*0 to 65535/],
    [["run", "--namespaces", "a,B_"], {}, /"B_" is not a namespace name/],
    [["run", "--namespaces", ""], {}, /Name at least one/],
    [["run"], { REROLL_ALL: "maybe" }, /REROLL_ALL is invalid. Write true or false/],
    [["serve", "--host", "0.0.0.0"], {}, /Beyond loopback.*REROLL_AUTH_TOKEN.*--no-auth/],
    [["run"], { REROLL_HOST: "::", REROLL_NO_AUTH: "false" }, /Beyond loopback/],
    [["serve"], { REROLL_AUTH_TOKEN: "two words" }, /^(?!.*two).*REROLL_AUTH_TOKEN is invalid/],
    [["serve", "--server", "127.0.0.1:1"], {}, /one of --gke and --eks-cluster/],
    [["bridge"], { K_SINK: "http://127.0.0.1:1", K_CE_OVERRIDES: "{" }, /K_CE_OVERRIDES is not valid JSON/],
    [
      ["bridge"],
      { K_SINK: "http://127.0.0.1:1", K_CE_OVERRIDES: '{"extensions":{"a-b":"c"}}' },
      /a-b.*cannot name an extension/,
    ],
    [["serve", "swep"], {}, /swep.*sweep/],
    [["bridge"], {}, /--sink <url> is required/],
    [["bridge", "--sink", "localhost:8080"], {}, /Write a URL/],
  ])("%j with %j is refused in one line", async ([args, env, message]) => {
    expect(await runToEnd(args, env)).toMatchObject({ code: 1, lines: [expect.stringMatching(message)] });
  });
});
