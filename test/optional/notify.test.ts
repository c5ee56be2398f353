import { text } from "node:stream/consumers";
import { describe, test } from "vitest";
import { formatFor } from "../../shared/notify/notifier.ts";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { crashOnBad } from "../support/fleet.ts";
import { JOURNAL_2, journalEvents } from "../support/journal.ts";
import { ON, secret, workload } from "../support/manifests.ts";
import { Reroll, runToEnd } from "../support/reroll.ts";
import { serve } from "../support/servers.ts";

const cluster = useCluster();

/** A chat's webhook. `answers` are given in turn, and then 200. */
async function target(onTestFinished, answers = []) {
  const received = [];
  const { url } = await serve(async (request, response) => {
    received.push({ at: Date.now(), body: JSON.parse(await text(request)) });
    const answer = answers.shift() ?? [200];
    if (answer !== "hang") response.writeHead(...answer).end();
  }, onTestFinished);
  return { received, env: { REROLL_NOTIFY_URL: `${url}/hooks/t0ken?key=t0ken` } };
}

const events = journalEvents(JOURNAL_2);
const roll = events.find(({ data }) => data.decision.action === "roll" && data.write.result === "written");

async function notifyFunction(env, ...args) {
  const reroll = await new Reroll(["serve", "notify", ...args], env).ready();
  const headers = { "content-type": "application/cloudevents+json" };
  return {
    reroll,
    post: (event) => fetch(reroll.url, { method: "POST", headers, body: JSON.stringify(event) }),
  };
}

describe.concurrent("notifications", () => {
  test("tell of a roll that the command has made", async ({ expect, onTestFinished }) => {
    const [{ received, env }, space] = [await target(onTestFinished), await cluster.space()];
    await space.start("run", ["--pending-interval", "1s"], env);
    await space.deploy();
    await space.cli(["sync", "deploy/app", "--force", "--key-namespace", space.name]);
    expect((await waitFor("a message", () => received[0])).body).toMatchObject({ reason: "Forced" });
  });

  test("tell of each milestone once, from racing instances, and never of a value", async ({
    expect,
    onTestFinished,
  }) => {
    const { received, env } = await target(onTestFinished);
    const space = await cluster.space();
    const { reroll } = await notifyFunction(env);
    await space.start("run", ["--settle", "0s"], env);
    await space.start("run", ["--settle", "0s", "--notify-format", "cloudevents"], {
      REROLL_NOTIFY_URL: reroll.url,
    });
    const told = (event) =>
      waitFor(`to be told "${event}"`, () => received.find(({ body }) => body.event === event));
    cluster.kubelet.failsProbe.set(space.name, (pod) => pod.config.password === "hunter2");
    await space.deploy(
      secret("db", { password: "one" }),
      workload("app", {
        annotations: { ...ON, "reroll.dev/approval": "manual" },
        probe: true,
        spec: { progressDeadlineSeconds: 2 },
      }),
    );
    await space.set("secret/db", { password: "hunter2" });
    const [, command] = /Run reroll (approve deployment\/app -n \S+ --change \w+)/.exec(
      (await told("awaiting-approval")).body.text,
    );
    await space.cli(command.split(" "));
    await told("failed");
    await space.kubectl(["rollout", "undo", "deployment/app"]);
    await told("reverted");
    await space.delete("secret/db");
    await told("held");
    expect(received.map(({ body }) => body.event)).toEqual([
      "awaiting-approval",
      "rolled",
      "failed",
      "reverted",
      "held",
    ]);
    expect(received[1].body).toMatchObject({
      namespace: space.name,
      workload: "deployment/app",
      sources: ["secret/db"],
      text: `Restarted deployment/app in namespace ${space.name}: secret/db changed. Changed keys of secret/db: password. secret/db was written by the field manager "tester". Trace ${received[1].body.trace}.`,
    });
    expect(JSON.stringify(received)).not.toMatch(/hunter2|aHVudGVy/);
  });

  test("tell of a change to many consumers once, and not for each", async ({ expect, onTestFinished }) => {
    const { received, env } = await target(onTestFinished);
    const space = await cluster.space();
    await Promise.all([1, 2].map(() => space.start("run", ["--approval", "manual"], env)));
    // A short progress deadline would fail the good value too, on a busy machine.
    crashOnBad(space);
    cluster.kubelet.failsProbe.set(space.name, (pod) => pod.config.password === "bad");
    const names = [..."abcdef"];
    await space.deploy(
      secret("db", { password: "one" }),
      ...names.map((name) => workload(name, { probe: true })),
    );
    const told = (event, count = 1) =>
      waitFor(`to be told "${event}"`, () => received.filter(({ body }) => body.event === event)[count - 1]);
    for (const [i, password] of ["bad", "fixed"].entries()) {
      await space.set("secret/db", { password });
      const { text } = (await told("awaiting-approval", i + 1)).body;
      for (const name of names) await space.waits(name, "AwaitingApproval");
      await space.cli(/Run reroll (approve secret\/db -n \S+ --change \w+)/.exec(text)[1].split(" "));
      await told(["halted", "completed"][i]);
    }
    await space.delete("secret/db");
    await told("held");
    for (const name of names) await space.marked(name, "held");
    await space.reroll.idle();
    expect(received.map(({ body }) => body.event).join()).toBe(
      "awaiting-approval,rolled,failed,halted,awaiting-approval,rolled,completed,held",
    );
    expect(received[3].body.text).toMatch(/^Halted at deployment\/\w .*That halts 5 more of its consumers/);
  });

  test("a target that hangs or is dead delays no roll, and its URL stays out of the log", async ({
    expect,
    onTestFinished,
  }) => {
    const { received, env } = await target(onTestFinished, [[500], "hang"]);
    const space = await cluster.space();
    await space.start("run", ["--settle", "0s"], env);
    await space.deploy();
    for (const rolls of [1, 2]) {
      await space.set("secret/db", { password: `value-${rolls}` });
      expect(await space.rolled("app", rolls)).toBe(rolls);
      await waitFor("the retry, which is never answered", () => received.length >= 2);
    }
    expect(space.reroll.output).toContain("Got 500 from the notification target");
    expect(space.reroll.output).not.toContain("t0ken");
  });

  const actor = "<!channel> <users/all> *a* [b](http://c) & d";
  const escaped = "&lt;!channel&gt; &lt;users/all&gt; *a* [b](http://c) &amp; d";
  test.for([
    ["slack", (body) => body.mrkdwn === false && body.text, escaped],
    ["google-chat", (body) => body.cardsV2[0].card.sections[0].widgets[0].textParagraph.text, escaped],
    [
      "teams",
      (body) => body.attachments[0].content.body[0].inlines.find(({ type }) => type === "TextRun").text,
      actor,
    ],
  ])("names stay text in %s", async ([format, textOf, expected], { expect, onTestFinished }) => {
    const { received, env } = await target(onTestFinished);
    const { post } = await notifyFunction(env, "--notify-format", format);
    await post({ ...roll, data: { ...roll.data, milestones: [{ ...roll.data.milestones[0], actor }] } });
    expect(textOf(received[0].body)).toContain(expected);
  });

  test("after a 429, nothing is sent until its Retry-After, and the sender is told to try again", async ({
    expect,
    onTestFinished,
  }) => {
    const { received, env } = await target(onTestFinished, [[429, { "retry-after": "2" }], [200], [404]]);
    const { reroll, post } = await notifyFunction(env);
    expect((await post(roll)).status).toBe(503);
    await waitFor("the target to be asked again", async () => (await post(roll)).status === 204);
    expect([(await post(roll)).status, received.length]).toEqual([204, 3]);
    expect(received[1].at - received[0].at).toBeGreaterThanOrEqual(2000);
    await reroll.logged({ level: "error", status: 404 });
  });

  test("only what --notify-on names is sent, and a broken decision is refused", async ({
    expect,
    onTestFinished,
  }) => {
    const { received, env } = await target(onTestFinished);
    const { post } = await notifyFunction(
      {},
      "--notify-url-file",
      cluster.file(`\ufeff${env.REROLL_NOTIFY_URL}\r\n`),
      "--notify-on",
      "held",
    );
    for (const event of events) expect((await post(event)).status).toBe(204);
    expect([...new Set(received.map(({ body }) => body.event))]).toEqual(["held"]);
    expect((await post({ ...roll, data: { version: 1 } })).status).toBe(400);
  });

  test("a missing or mistyped URL stops the start, without showing it", async ({ expect }) => {
    expect(await runToEnd(["serve", "notify"])).toMatchObject({
      code: 1,
      output: expect.stringContaining("REROLL_NOTIFY_URL"),
    });
    const { code, output } = await runToEnd(["serve", "notify"], {
      REROLL_NOTIFY_URL: "hooks.example/t0ken",
    });
    expect([code, output.includes("REROLL_NOTIFY_URL is invalid"), output.includes("t0ken")]).toEqual([
      1,
      true,
      false,
    ]);
  });

  test("the format follows from the host", ({ expect }) => {
    const hosts = [
      "hooks.slack.com",
      "chat.googleapis.com",
      "a.b.logic.azure.com",
      "hooks.slack.com.example",
    ];
    expect(hosts.map((host) => formatFor(new URL(`https://${host}/`)))).toEqual([
      "slack",
      "google-chat",
      "teams",
      "webhook",
    ]);
  });
});
