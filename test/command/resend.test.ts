import { expect, test } from "vitest";
import { jsonFormat } from "../../shared/log.ts";
import { envelope } from "../support/feeds.ts";
import { cli } from "../support/reroll.ts";
import { recordingSink } from "../support/servers.ts";

function letter(cluster) {
  const event = JSON.stringify({ ...envelope("dev.reroll.sweep", {}), cluster });
  return `${jsonFormat("error", "An event was given up on", { event })}\n`;
}

test("each cluster's dead letters go with that cluster's token", async ({ onTestFinished }) => {
  const sink = await recordingSink(onTestFinished);
  const env = { REROLL_AUTH_TOKEN: "eu:one us:two" };
  const { code } = await cli(["resend", "-", "--to", sink.url], { env, input: letter("us") + letter("eu") });
  expect([code, sink.events.map(({ headers }) => headers.authorization)]).toEqual([
    0,
    ["Bearer us:two", "Bearer eu:one"],
  ]);
});

test.for([
  ["a log with no dead letter", jsonFormat("info", "Ready", {}), 0],
  ["text that is no such log", "12:00:00 ERROR An event was given up on", 2],
])("%s sends nothing", async ([, input, code], { onTestFinished }) => {
  const sink = await recordingSink(onTestFinished);
  expect([(await cli(["resend", "-", "--to", sink.url], { input })).code, sink.events]).toEqual([code, []]);
});
