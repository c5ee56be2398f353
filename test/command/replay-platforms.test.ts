import { Console } from "node:console";
import { appendFileSync } from "node:fs";
import { Writable } from "node:stream";
import { gzipSync } from "node:zlib";
import yaml from "js-yaml";
import { describe, expect, test } from "vitest";
import { InputReader } from "../../cli/replay/input.ts";
import { TimeOrder } from "../../cli/replay/time-order.ts";
import { jsonFormat } from "../../shared/log.ts";
import { BUILT_IN_KINDS } from "../../shared/workloads/kinds.ts";
import { auditRecord, envelope, gkeEntry } from "../support/feeds.ts";
import { JOURNAL_2, journalEvents, toLines, useFiles } from "../support/journal.ts";
import { cli, jsonLines } from "../support/reroll.ts";

const file = useFiles();
const DECISIONS = journalEvents(JOURNAL_2).sort((a, b) => a.data.snapshot.now - b.data.snapshot.now);
const replay = (...paths) => cli(["replay", "-v", ...paths]);
const clean = await replay(file(toLines(DECISIONS)));

const REQUEST = "8f507cfc-1a2b-4c3d-9e8f-0123456789ab";
const STREAM = "2030/01/01/[$LATEST]0123456789abcdef0123456789abcdef";
const TIME = "2030-01-01T00:00:00.000Z";
const ORDINARY = [
  jsonFormat("info", "Rolled 100%s", { workload: "deployment/app" }),
  JSON.stringify({ _aws: { Timestamp: 1, CloudWatchMetrics: [] }, rolls: 1 }),
];

/** One invocation for each value, which it logs among ordinary lines. */
const invocations = (values) =>
  values.map((value) => ({
    time: value?.time ?? TIME,
    lines: value ? [ORDINARY[0], JSON.stringify(value), ORDINARY[1]] : ORDINARY,
  }));

function consoleLog(...args) {
  let text = "";
  const write = (chunk, _encoding, done) => {
    text += chunk;
    done();
  };
  new Console(new Writable({ write })).log(...args);
  return text;
}

const lambdaText = (values) =>
  invocations(values).flatMap(({ time, lines }) =>
    [
      "INIT_START Runtime Version: nodejs:22.v29\tRuntime Version ARN: arn:aws:lambda:eu-west-1::runtime:f4\n",
      `${time}\tundefined\tINFO\t${consoleLog(ORDINARY[0])}`,
      `START RequestId: ${REQUEST} Version: $LATEST\n`,
      ...lines.map((line) => `${time}\t${REQUEST}\tINFO\t${consoleLog(line)}`),
      `${time}\t${REQUEST}\tERROR\tError: refused\n    at send (file:///var/task/index.mjs:1:2)\n`,
      `${time} ${REQUEST} Task timed out after 3.00 seconds\n\n`,
      `END RequestId: ${REQUEST}\n`,
      `REPORT RequestId: ${REQUEST}\tDuration: 12.34 ms\tBilled Duration: 13 ms\t\nXRAY TraceId: 1-5e3\tSampled: true\t\n`,
    ].map((message) => ({ time, message })),
  );

const lambdaJson = (as) => (values) =>
  invocations(values).flatMap(({ time, lines }) =>
    [
      { time, type: "platform.start", record: { requestId: REQUEST } },
      ...lines.map((line) => ({ timestamp: time, level: "INFO", requestId: REQUEST, message: as(line) })),
      { time, type: "platform.report", record: { requestId: REQUEST, status: "success" } },
    ].map((record) => ({ time, message: JSON.stringify(record) })),
  );

const asLines = (prefix) => (events) =>
  events.map(({ time, message }) => `${prefix(time)}${message.trimEnd()}\n`).join("");
const filtered = (events) => ({
  events: events.map(({ time, message }) => ({
    logStreamName: STREAM,
    timestamp: Date.parse(time),
    message,
    ingestionTime: Date.parse(time),
    eventId: "3".repeat(56),
  })),
  searchedLogStreams: [{ logStreamName: STREAM, searchedCompletely: true }],
});
const s3Export = (events) => gzipSync(events.map(({ time, message }) => `${time} ${message}\n`).join(""));
const pretty = (message) =>
  message.startsWith("{") ? `\n${JSON.stringify(JSON.parse(message), null, 4)}` : message;
const tail = asLines((time) => `${time.replace("Z", "000+00:00")} ${STREAM} `);

const CLOUDWATCH = {
  "as written": asLines(() => ""),
  "exported to S3": s3Export,
  "filter-log-events": (events) => JSON.stringify(filtered(events), null, 4),
  "filter-log-events on one line": (events) => JSON.stringify(filtered(events)),
  "filter-log-events --output text": (events) =>
    `${filtered(events)
      .events.map(
        (e) => `EVENTS\t${e.eventId}\t${e.ingestionTime}\t${STREAM}\t${e.message}\t${e.timestamp}\n`,
      )
      .join("")}SEARCHEDLOGSTREAMS\t${STREAM}\tTrue\n`,
  tail,
  "tail --color on": asLines(
    (time) => `\u001b[32m${time.replace("Z", "000+00:00")}\u001b[0m \u001b[36m${STREAM}\u001b[0m `,
  ),
  "tail --format short": asLines((time) => `${time.slice(0, 19)} `),
  "tail --format json": (events) => tail(events.map((each) => ({ ...each, message: pretty(each.message) }))),
};

const reversedKeys = (_key, value) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value;
const jsonPayload = (line) => ({ jsonPayload: { ...JSON.parse(line, reversedKeys), time: undefined } });
const textPayload = (line) => ({ textPayload: line });
const cloudLogging = (values, payload = jsonPayload) =>
  invocations(values)
    .flatMap(({ time, lines }) =>
      [
        { httpRequest: { status: 204 } },
        { textPayload: "Default STARTUP TCP probe succeeded after 1 attempt." },
        { jsonPayload: { sidecar: "ready" } },
        ...lines.map(payload),
      ].map((entry) => ({
        ...entry,
        logName: "projects/p/logs/run.googleapis.com%2Fstdout",
        timestamp: time,
      })),
    )
    .map((entry, i) => ({ insertId: i.toString(16).padStart(24, "0"), ...entry }))
    .reverse();
const asYaml = (entries) =>
  entries
    .map((entry) => `---\n${yaml.dump(entry, { sortKeys: true, noArrayIndent: true, skipInvalid: true })}`)
    .join("");

const workerEvent = (logs, event = { cron: "* * * * *" }) =>
  `${JSON.stringify({ outcome: "ok", scriptName: "reroll", exceptions: [], logs, eventTimestamp: 1, event }, null, 4)}\n`;
const HEADINGS = [
  "POST https://reroll.example.workers.dev/ - Ok @ 1/1/2030, 12:00:00 AM",
  '"*/5 * * * *" @ 1/1/2030, 12:00:00 AM - Exceeded CPU Limit',
  "Queue reroll (2 messages) - Exception Thrown @ 1/1/2030, 12:00:00 AM",
];

const FORMATS = {
  ...Object.fromEntries(
    Object.entries({
      text: lambdaText,
      JSON: lambdaJson(String),
      "JSON with objects": lambdaJson(JSON.parse),
    }).flatMap(([format, log]) =>
      Object.entries(CLOUDWATCH).map(([name, tool]) => [
        `Lambda's ${format}, ${name}`,
        (values) => tool(log(values)),
      ]),
    ),
  ),
  "gcloud's JSON": (values) => JSON.stringify(cloudLogging(values), null, 2),
  "gcloud's JSON with doubles": (values) =>
    JSON.stringify(cloudLogging(values), null, 2).replace(/(?<=": )\d+(?=,?$)/gm, (digits) =>
      digits.length > 9 ? Number(digits).toExponential().replace("e+", "E") : `${digits}.0`,
    ),
  "gcloud's JSON with textPayload": (values) => JSON.stringify(cloudLogging(values, textPayload), null, 2),
  "gcloud's YAML": (values) => asYaml(cloudLogging(values)),
  "gcloud's YAML with textPayload": (values) => asYaml(cloudLogging(values, textPayload)),
  "wrangler's JSON": (values) =>
    invocations(values)
      .map(({ lines }) => workerEvent(lines.map((line) => ({ message: [line], level: "log", timestamp: 1 }))))
      .join(""),
  "wrangler's pretty format": (values) =>
    [
      "\n ⛅️ wrangler 4.86.0\n───────────────────\n",
      "Successfully created tail, expires at 1/1/2030, 6:00:00 AM\nConnected to reroll, waiting for logs...\n",
      ...invocations(values).flatMap(({ lines }, i) => [
        consoleLog(HEADINGS[i % HEADINGS.length]),
        ...lines.map((line) => consoleLog("  (log)", line)),
      ]),
    ].join(""),
  "kubectl logs": (values) =>
    invocations(values)
      .flatMap(({ lines }) => lines.map((line) => consoleLog(line)))
      .join(""),
};

async function read(content) {
  const reader = new InputReader([file(content)], BUILT_IN_KINDS);
  const inputs = [];
  for await (const input of reader.read()) inputs.push(input);
  return { inputs, skipped: reader.skipped, reader };
}

describe.concurrent.for(Object.entries(FORMATS))("%s", ([, exported]) => {
  test("gives the journal's timeline, and no complaint", async () => {
    expect(clean.stderr).toMatch(/^30 decisions, \d+ rolls, 0 decided otherwise today\.\n$/);
    expect(await replay(file(exported(DECISIONS)))).toEqual(clean);
  });

  test("gives audit records and dead letters, also from a line that is read in pieces", async () => {
    const data = { apiVersion: "v1", kind: "Secret", namespace: "shop", name: "lost" };
    const event = JSON.stringify({ ...envelope("dev.reroll.source.changed", data), time: TIME });
    const letter = { ...JSON.parse(jsonFormat("warn", "An event was given up on", { event })), time: TIME };
    const record = auditRecord({}, { stageTimestamp: TIME, requestObject: { data: "x".repeat(200_000) } });
    const { inputs, skipped } = await read(exported([record, letter]));
    expect(inputs.map((each) => [each.event.data.name, each.deadLetter])).toEqual([
      ["db", undefined],
      ["lost", true],
    ]);
    expect(skipped).toBe(0);
  });

  test("with the journal off says so", async () => {
    const { inputs, skipped, reader } = await read(exported([undefined]));
    expect([inputs, skipped]).toEqual([[], 0]);
    expect(reader.nothingFound().message).toMatch(/only \d+ other log lines\. .* journal is on/);
  });
});

describe.concurrent("an export", () => {
  test.for([
    ["no events", '{\n  "events": [],\n  "searchedLogStreams": []\n}', /There is no decision/],
    ["only log lines", CLOUDWATCH["filter-log-events"](lambdaText([undefined])), /other log lines/],
    ["only reads", toLines([auditRecord({}, { verb: "get" })]), /1 record about other things/],
  ])("with %s exits 2", async ([, content, cause]) => {
    expect(await replay(file(content))).toMatchObject({ code: 2, stderr: expect.stringMatching(cause) });
  });

  test("to S3 of streams that ran side by side is one timeline", async () => {
    const streams = [0, 1].map((n) => DECISIONS.filter(({ time }) => Date.parse(time) % 2 === n));
    expect(await replay(...streams.map((each) => file(s3Export(lambdaText(each)))))).toEqual(clean);
  });

  test("of GKE's audit log comes out oldest first, also from YAML", async () => {
    const times = ["2030-01-01T00:00:02.000Z", "2030-01-01T00:00:01.000Z"];
    const entries = times.map((timestamp) => gkeEntry({}, { timestamp }));
    for (const content of [JSON.stringify(entries), asYaml(entries)]) {
      const { stdout } = await replay(file(content), "-o", "json");
      expect(jsonLines(stdout).map(({ time }) => time)).toEqual([times[1], times[0]]);
    }
  });

  test("in YAML keeps a digest that looks like a number", async () => {
    const decision = structuredClone(DECISIONS[0]);
    decision.data.snapshot.dependencies[0].digest = "1234e567";
    const { inputs } = await read(asYaml(cloudLogging([decision])).replace("'1234e567'", "1234e567"));
    expect(inputs[0].record.snapshot.dependencies[0].digest).toBe("1234e567");
  });

  const one = DECISIONS.slice(0, 1);
  const limit = "Log size limit exceeded: More than 256KB of data was logged during a single request.";
  test.for([
    [workerEvent([{ message: [limit] }]), /dropped log lines/],
    [workerEvent([], { type: "overload", message: "" }), /dropped log lines/],
    [consoleLog("  (warn)", limit), /dropped log lines/],
    [toLines([{ time: TIME, type: "platform.logsDropped", record: {} }]), /dropped log lines/],
    [workerEvent([{ message: ['{"hunter2":'] }]), /cut short, or not JSON/],
    ['---\ninsertId: "hunter2\n', /cut short, or not YAML/],
    [asYaml(cloudLogging(one)).replace(/now: \d+/, "now: 1.79875e+12"), /rounded.*--format=json/],
    [`${jsonFormat("warn", "An event was given up on", { event: "hunter2" })}\n`, /dead letter's event/],
  ])("says what it lost, and goes on: %#", async ([damaged, cause]) => {
    const { stdout, stderr } = await replay(file(damaged + toLines(DECISIONS)));
    expect(stdout).toBe(clean.stdout);
    expect(stderr).toMatch(cause);
    expect(stderr).not.toContain("hunter2");
  });

  const asEvents = (values) => filtered(lambdaText(values)).events;
  test.for([
    ["gcloud", "[", cloudLogging, "]"],
    ["filter-log-events", '{"events": [', (values) => asEvents(values).reverse(), "]}"],
  ])(
    "by %s of 50 MB, newest first, fits a 32 MB heap",
    { timeout: 300_000 },
    async ([, start, wrap, end]) => {
      const path = file(start);
      for (let round = 330; round > 0; round--) {
        const values = structuredClone(DECISIONS);
        for (const { data } of values) data.snapshot.now += round * 3_600_000;
        appendFileSync(path, JSON.stringify(wrap(values)).slice(1, -1) + (round > 1 ? "," : end));
      }
      const { stdout, stderr } = await cli(["replay", path, "-v", "-o", "json"], {
        env: { NODE_OPTIONS: "--max-old-space-size=32" },
      });
      const times = jsonLines(stdout).map(({ time }) => time);
      expect(stderr).toMatch(/^9900 decisions/);
      expect(times).toEqual([...times].sort());
    },
  );
});

test("sorting through a file keeps the order of equal times", () => {
  const order = new TimeOrder();
  const items = Array.from({ length: 300 }, (_, i) => ({ i, time: (i * 7) % 5 }));
  for (const item of items) order.add({ ...item, filler: "x".repeat(50_000) }, item.time);
  expect([...order.sorted()].map(({ i }) => i)).toEqual(
    items.sort((a, b) => a.time - b.time).map(({ i }) => i),
  );
  order.close();
});
