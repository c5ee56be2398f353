import { expect, test } from "vitest";
import { jsonFormat } from "../../shared/log.ts";
import { envelope } from "../support/feeds.ts";
import { cli } from "../support/reroll.ts";
import { recordingSink, serve } from "../support/servers.ts";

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

test("a letter that was cut off fails the command, and the others are sent", async ({ onTestFinished }) => {
  const sink = await recordingSink(onTestFinished);
  const input = `${letter("us").slice(0, -40)}\n${letter("eu")}`;
  const { code, stderr } = await cli(["resend", "-", "--to", sink.url], { input });
  expect([code, sink.events.length]).toEqual([2, 1]);
  expect(stderr).toContain("1 line could not be read");
});

test("a letter that keeps failing fails the command, and the others are sent", async ({ onTestFinished }) => {
  const sink = await recordingSink(onTestFinished);
  sink.answer = ({ headers }) => (headers["ce-cluster"] === "us" ? 500 : 204);
  const { code, stderr } = await cli(["resend", "-", "--to", sink.url], {
    input: letter("us") + letter("eu"),
  });
  expect([code, sink.events.at(-1).headers["ce-cluster"]]).toEqual([2, "eu"]);
  expect(stderr).toContain("keeps answering 500");
  expect(stderr).toContain("1 event sent again");
});

test("a letter that gets no answer fails the command, and the others are sent", async ({
  onTestFinished,
}) => {
  const taken = [];
  const { url } = await serve(({ headers, socket }, response) => {
    if (headers["ce-cluster"] === "us") return socket.destroy();
    taken.push(headers["ce-cluster"]);
    response.end();
  }, onTestFinished);
  const { code, stdout } = await cli(["resend", "-", "--to", url], { input: letter("us") + letter("eu") });
  expect([code, taken, stdout]).toEqual([2, ["eu"], expect.stringContaining("Not sent")]);
});

test("a token that is not accepted is named as the cause", async ({ onTestFinished }) => {
  const sink = Object.assign(await recordingSink(onTestFinished), { answer: () => 401 });
  const options = { env: { REROLL_AUTH_TOKEN: "outdated" }, input: letter() };
  const { code, stderr } = await cli(["resend", "-", "--to", sink.url], options);
  expect([code, stderr]).toEqual([2, expect.stringContaining("does not accept the token")]);
});
