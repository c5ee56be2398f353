import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { afterAll, describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { auditedChange, auditRecord, awsLogs, binary, gkeEntry, json, pubSub } from "../support/feeds.ts";
import { Reroll } from "../support/reroll.ts";
import { recordingSink, serve } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { AWS, isEksToken, tokenReview } from "../support/token-review.ts";

const cluster = useCluster(
  await tokenReview((token) => token === "ya29.mock" || isEksToken(token, "prod"), afterAll),
);

/** Calls the built handler in a process of its own, from a folder with no packages in reach. */
async function invoke(space, event, env = {}) {
  const bundle = cluster.file(readFileSync("dist/lambda/index.mjs"), `${crypto.randomUUID()}.mjs`);
  const script = `const { handler } = await import(process.argv[1]);
    const result = await handler(JSON.parse(process.argv[2])).catch((error) => ({ thrown: error.message }));
    process.stdout.write(JSON.stringify(result ?? null), () => process.exit());`;
  const settings = {
    ...AWS,
    HOME: cluster.plane.folder,
    REROLL_SERVER: cluster.plane.server,
    REROLL_CERTIFICATE_AUTHORITY: readFileSync(cluster.plane.caFile, "base64"),
    REROLL_EKS_CLUSTER: "prod",
    REROLL_NAMESPACES: space.name,
    REROLL_SOAK: "0s",
    REROLL_SETTLE: "0s",
    ...env,
  };
  const args = ["--input-type=module", "-e", script, bundle, JSON.stringify(event)];
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    env: settings,
    cwd: cluster.plane.folder,
  });
  return JSON.parse(stdout.split("\n").at(-1));
}

const SCHEDULED = { source: "aws.events", "detail-type": "Scheduled Event", detail: {} };

const urlEvent = ({ headers, body }) => ({
  version: "2.0",
  rawPath: "/",
  rawQueryString: "",
  headers,
  body: btoa(body),
  isBase64Encoded: true,
  requestContext: { domainName: "function.example", http: { method: "POST" } },
});

async function swept(expect) {
  const space = await cluster.space();
  await space.run();
  expect(await invoke(space, SCHEDULED)).toBe(null);
  await space.set("secret/db", { password: "two" });
  return space;
}

describe.concurrent("Lambda, with an EKS token", () => {
  test("a schedule indexes, CloudWatch Logs roll, and a constant input finishes", async ({ expect }) => {
    const space = await swept(expect);
    expect(await invoke(space, awsLogs([await auditedChange(space, "by-ci")]))).toBe(null);
    expect(await space.changes("app")).toBe(1);
    expect((await space.event("app", "Rolled")).message).toContain("ci-bot");
    await space.rolledOut("app");
    await waitFor("a tick to finish it", async () => {
      await invoke(space, { pending: true });
      return (await space.stored("app")).state === "fresh";
    });
  });

  test("with SQS, one audit record takes a roll through its settle time and its soak, and a notification outlasts its invocation", async ({
    expect,
    onTestFinished,
  }) => {
    const [space, chat, messages] = [await swept(expect), await recordingSink(onTestFinished), []];
    const { url } = await serve(async (request, response) => {
      const { MessageBody: body, DelaySeconds, QueueUrl } = JSON.parse(await text(request));
      messages.push({ messageId: crypto.randomUUID(), body, due: Date.now() + DelaySeconds * 1000 });
      expect([request.headers["x-amz-target"], QueueUrl]).toEqual([
        "AmazonSQS.SendMessage",
        env.REROLL_QUEUE,
      ]);
      expect(request.headers.authorization).toMatch(/^AWS4-HMAC-SHA256 Credential=.*\/sqs\/aws4_request/);
      response.end("{}");
    }, onTestFinished);
    const env = {
      REROLL_QUEUE: `${url}/123456789012/reroll`,
      REROLL_SETTLE: "4s",
      REROLL_SOAK: "2s",
      REROLL_NOTIFY_URL: chat.url,
    };
    chat.answer = () => (chat.events.length > 1 ? 200 : 503);
    expect(await invoke(space, awsLogs([await auditedChange(space, "three")]), env)).toBe(null);
    await waitFor("the queue to run dry", async () => {
      const due = messages.findIndex((each) => each.due <= Date.now());
      const Records = due >= 0 && messages.splice(due, 1);
      if (Records) expect(await invoke(space, { Records }, env)).toEqual({ batchItemFailures: [] });
      return messages.length === 0;
    });
    expect([await space.changes("app"), (await space.stored("app")).state]).toEqual([1, "fresh"]);
    expect(chat.events).toMatchObject(Array(2).fill({ data: { event: "rolled", actor: "ci-bot" } }));
  });

  test("the function URL rolls, given the token, with one function deployed alone", async ({ expect }) => {
    const space = await swept(expect);
    const event = (headers) => urlEvent(binary("dev.reroll.source.changed", space.ref("secret/db"), headers));
    const env = { REROLL_AUTH_TOKEN: "t", REROLL_FUNCTIONS: "source-changed" };
    expect(await invoke(space, event())).toMatchObject({
      statusCode: 503,
      body: expect.stringContaining("REROLL_AUTH_TOKEN"),
    });
    expect((await invoke(space, event(), env)).statusCode).toBe(401);
    expect(await space.changes("app")).toBe(0);
    expect(await invoke(space, event({ authorization: "Bearer t" }), env)).toMatchObject({
      statusCode: 204,
      body: "",
    });
    expect(await space.changes("app")).toBe(1);
  });

  test("a flag's variable counts here as it does for the command", async ({ expect }) => {
    const space = await swept(expect);
    const kubeconfig = {
      REROLL_SERVER: "",
      REROLL_EKS_CLUSTER: "",
      REROLL_KUBECONFIG: cluster.plane.kubeconfig,
    };
    expect(await invoke(space, SCHEDULED, { ...kubeconfig, REROLL_NAMESPACES_TO_IGNORE: space.name })).toBe(
      null,
    );
    expect(await space.changes("app")).toBe(0);
    expect(await invoke(space, SCHEDULED, kubeconfig)).toBe(null);
    expect(await space.changes("app")).toBe(1);
  });

  test("decisions reach the decision sink before the invocation ends", async ({ expect, onTestFinished }) => {
    const [space, sink] = [await swept(expect), await recordingSink(onTestFinished)];
    await invoke(space, SCHEDULED, { REROLL_DECISION_SINK: sink.url });
    expect(
      sink.events.findLast(({ data }) => data.data.decision.action !== "record").data.data,
    ).toMatchObject({
      decision: { action: "roll" },
      write: { result: "written" },
    });
  });

  test("audit alone forwards to a sink, with no credentials", async ({ expect, onTestFinished }) => {
    const sink = await recordingSink(onTestFinished);
    const env = {
      REROLL_FUNCTIONS: "audit",
      REROLL_SINK: sink.url,
      REROLL_SERVER: "",
      AWS_ACCESS_KEY_ID: "",
    };
    await invoke({ name: "shop" }, awsLogs([auditRecord()]), env);
    await invoke({ name: "shop" }, SCHEDULED, env);
    expect(sink.subjects()).toEqual(["shop/secret/db", "*/*"]);
  });

  test.for([
    [
      "a token for another cluster",
      awsLogs([auditRecord()]),
      { REROLL_EKS_CLUSTER: "other" },
      /could not be handled/,
    ],
    ["no credentials", SCHEDULED, { AWS_ACCESS_KEY_ID: "" }, /sweep failed/],
    ["a bad setting", SCHEDULED, { REROLL_SETTLE: "5" }, /REROLL_SETTLE is invalid. Write a duration/],
    ["an unknown event", { Records: [{}] }, {}, /Not a function URL, CloudWatch Logs, SQS or schedule event/],
  ])("%s throws, so that Lambda retries", async ([, event, env, message], { expect }) => {
    expect((await invoke({ name: "shop" }, event, env)).thrown).toMatch(message);
  });
});

describe.concurrent("Cloud Run, with a GKE token", () => {
  async function launch(answer, onTestFinished, flags = []) {
    const { url } = await serve(answer, onTestFinished);
    const { server, caFile } = cluster.plane;
    const args = ["serve", "--gke", "--server", new URL(server).host, "--certificate-authority", caFile];
    return new Reroll([...args, ...flags], { GCE_METADATA_HOST: new URL(url).host });
  }

  test("a Pub/Sub push rolls", async ({ expect, onTestFinished }) => {
    const [space, asked] = [await cluster.space(), []];
    space.reroll = await launch(
      (request, response) => {
        asked.push([request.headers["metadata-flavor"], request.url]);
        response.end(JSON.stringify({ access_token: "ya29.mock", expires_in: 3599, token_type: "Bearer" }));
      },
      onTestFinished,
      ["--namespaces", space.name],
    );
    const { url } = await space.reroll.ready();
    await space.run();
    await space.checked("app");
    await space.set("secret/db", { password: "two" });
    const entry = gkeEntry({ resourceName: `core/v1/namespaces/${space.name}/secrets/db` });
    expect((await fetch(`${url}/audit`, json(pubSub(entry)))).status).toBe(204);
    await waitFor("the roll", () => space.changes("app"));
    expect(asked).toEqual([
      [
        "Google",
        expect.stringMatching(/service-accounts\/default\/token\?scopes=.*cloud-platform,.*userinfo.email$/),
      ],
    ]);
  });

  test("with Cloud Tasks, what is due later comes back as a task", async ({ expect, onTestFinished }) => {
    const [space, tasks] = [await cluster.space(), []];
    const google = await serve(async (request, response) => {
      tasks.push({
        path: request.url,
        bearer: request.headers.authorization,
        ...JSON.parse(await text(request)).task,
      });
      response.end("{}");
    }, onTestFinished);
    const queue = "/v2/projects/p/locations/l/queues/q";
    const flags = ["--namespaces", space.name, "--settle", "3s", "--queue", google.url + queue];
    const target = ["--queue-target", "https://reroll.example", "--queue-account", "reroll@p.example"];
    const token = (_, response) => response.end(JSON.stringify({ access_token: "ya29.mock" }));
    space.reroll = await (await launch(token, onTestFinished, [...flags, ...target])).ready();
    await space.run();
    await nextSecond();
    await space.checked("app");
    await space.set("secret/db", { password: "two" });
    await space.reroll.send("source.changed", space.ref("secret/db"));
    expect(tasks).toMatchObject([
      {
        path: `${queue}/tasks`,
        bearer: "Bearer ya29.mock",
        scheduleTime: (await space.stored("app")).due,
        httpRequest: {
          url: "https://reroll.example/",
          oidcToken: { serviceAccountEmail: "reroll@p.example" },
        },
      },
    ]);
    await waitFor("the queue to run dry", async () => {
      if (Date.parse(tasks[0].scheduleTime) > Date.now()) return false;
      const { headers, body } = tasks.shift().httpRequest;
      expect((await fetch(space.reroll.url, { method: "POST", headers, body: atob(body) })).status).toBe(204);
      return tasks.length === 0;
    });
    expect([await space.changes("app"), (await space.stored("app")).state]).toEqual([1, "fresh"]);
  });

  test("no service account is one line", async ({ expect, onTestFinished }) => {
    const reroll = await launch((_, response) => response.writeHead(404).end(), onTestFinished);
    expect(await reroll.exited).toBe(1);
    expect(reroll.logs).toMatchObject([
      { message: expect.stringMatching(/Cannot get a token .*HTTP 404.*service account/) },
    ]);
  });
});
