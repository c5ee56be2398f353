import { appendFileSync, readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { JsonScanner } from "../../cli/replay/json-scanner.ts";
import { aks, auditRecord, awsLogs, envelope, eventList, gkeEntry, pubSub } from "../support/feeds.ts";
import { copiesOf, JOURNAL, JOURNAL_2, journalEvents, toLines, useFiles } from "../support/journal.ts";
import { cli, jsonLines, onTerminal } from "../support/reroll.ts";
import { recordingSink } from "../support/servers.ts";

const file = useFiles();
const TEXT = readFileSync(JOURNAL, "utf8");
const LINES = TEXT.trim().split("\n");
const clean = await cli(["replay", JOURNAL]);
const entries = async (...args) => jsonLines((await cli(["replay", JOURNAL, "-o", "json", ...args])).stdout);
const isRoll = ({ data }) => data.decision.action === "roll" && data.write.result === "written";

describe.concurrent("a journal", () => {
  test("in format 1 replays with no cluster, down to the keys that changed", async () => {
    expect(clean).toMatchObject({
      code: 0,
      stderr: "60 decisions, 7 rolls, 60 in format 1, shown as recorded.\n",
    });
    expect(clean.stdout).toMatch(
      /^\S+Z +shop\/deployment\/worker +roll +configmap\/settings changed \[level\]$/m,
    );
    expect(clean.stdout).toMatch(/billing +hold +configmap\/settings is missing.* \[-mode\]/);
    expect(clean.stdout).not.toContain("nothing changed");
    expect(await entries("-v")).toHaveLength(60);
  });

  test("in format 2 is decided the same today, also after lines in format 1", async () => {
    expect(await cli(["replay", JOURNAL, JOURNAL_2])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/deployment\/app +roll +secret\/db changed \[password\] .* by ci-bot$/m),
      stderr: "90 decisions, 12 rolls, 0 decided otherwise today, 60 in format 1, shown as recorded.\n",
    });
  });

  test("that starts at a roll says which keys it cannot know", async () => {
    const { stdout } = await cli(["replay", "-"], {
      input: toLines(journalEvents().filter(isRoll).slice(0, 2)),
    });
    expect(stdout).toMatch(/api .*\[password\]\n.*worker .*\[keys unknown\]\n$/);
  });

  test.for([
    [
      "another decision",
      ({ decision }) => Object.assign(decision, { action: "skip", reason: "Someday" }),
      /recorded: +skip \(Someday\).*\n.*today: +roll \(Changed\)/,
    ],
    [
      "less evidence than is needed",
      ({ snapshot }) => Object.assign(snapshot.workload, { rolloutUnderWay: true }),
      /today: +asks for evidence that the record lacks: pods/,
    ],
  ])("with %s shows both, and exits 1", async ([, edit, shown]) => {
    const events = journalEvents(JOURNAL_2);
    edit(events.find(isRoll).data);
    expect(await cli(["replay", file(toLines(events))])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(shown),
      stderr: expect.stringContaining("1 decided otherwise"),
    });
  });

  test("can be filtered by workload, source, namespace and time", async () => {
    const names = async (...args) =>
      [...new Set((await entries(...args)).map(({ workload }) => workload))].sort();
    expect(await names("--workload", "deploy/api")).toEqual(["deployment/api"]);
    expect(await names("--workload", "worker")).toEqual(["deployment/worker"]);
    expect(await names("--source", "cm/settings")).toEqual(["deployment/billing", "deployment/worker"]);
    expect(await names("-n", "other")).toEqual([]);
    const { time } = journalEvents().filter(isRoll)[1];
    expect(await entries("--since", time, "--until", time.replace("T", " ").replace("Z", ""))).toMatchObject([
      { action: "roll", changes: [{ keys: "level" }] },
    ]);
    expect(await names("--since", "1s")).toEqual([]);
  });

  test("up to a time has all of that second, and refuses a time that cannot be", async () => {
    const { time } = (await entries()).find(({ action }) => action === "roll");
    const second = time.replace(/\.\d+/, "");
    const day = second.slice(0, 10);
    expect((await entries("--since", second, "--until", day)).length).toBeGreaterThan(0);
    expect(await entries("--since", second, "--until", second)).toContainEqual(
      expect.objectContaining({ time }),
    );
    expect(await entries("--since", "36500d")).toEqual(await entries());
    for (const [args, why] of [
      [["--since", "2027-02-31"], "Write a time"],
      [["--since", "1h", "--until", "2h"], "later than --until"],
    ])
      expect(await cli(["replay", JOURNAL, ...args])).toMatchObject({
        code: 2,
        stderr: expect.stringContaining(why),
      });
  });

  test("from exports that overlap has each decision once", async () => {
    expect(await cli(["replay", JOURNAL, JOURNAL])).toEqual(clean);
  });

  test("cannot steer the terminal", async () => {
    const [event] = journalEvents().filter(isRoll);
    event.data.workload.name = "a\u001b[2J\nb";
    expect((await cli(["replay", "-"], { input: toLines([event]) })).stdout).toContain("a\\u001b[2J\\u000ab");
  });

  test.skipIf(process.platform !== "linux")(
    "on a terminal has a progress bar, and colour unless NO_COLOR is set",
    () => {
      expect(onTerminal(["replay", JOURNAL])).toMatch(new RegExp(`Reading .*%.*${"\u001b"}\\[32mroll`, "s"));
      expect(onTerminal(["replay", JOURNAL], { NO_COLOR: "1" })).not.toContain("[32m");
    },
  );

  test("streams: 50 MB in one JSON array fit a 32 MB heap", { timeout: 300_000 }, async () => {
    const path = file("[");
    for (let i = 0; i < 5; i++)
      appendFileSync(path, `${JSON.stringify(copiesOf(journalEvents(), 100)).slice(1, -1)},`);
    appendFileSync(path, `${LINES[0]}]`);
    const { code, stderr } = await cli(["replay", path], {
      env: { NODE_OPTIONS: "--max-old-space-size=32" },
    });
    expect([code, stderr]).toEqual([
      0,
      "30001 decisions, 3500 rolls, 30001 in format 1, shown as recorded.\n",
    ]);
  });
});

describe.concurrent("files as people have them", () => {
  const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");
  const pretty = journalEvents()
    .map((event) => JSON.stringify(event, null, 2))
    .join("\n");
  test.for([
    ["gzip", gzipSync(TEXT)],
    ["a JSON array", JSON.stringify(journalEvents())],
    ["a pretty array", JSON.stringify(journalEvents(), null, "\t")],
    ["pretty objects with CRLF", pretty.replaceAll("\n", "\r\n")],
    ["objects with nothing between them", LINES.join("")],
    ["byte-order marks and blank lines", `\ufeff${LINES.join("\n \n\n\ufeff")}`],
    ["CR alone", LINES.join("\r")],
    ["UTF-16 with CRLF", utf16(TEXT.replaceAll("\n", "\r\n"))],
    ["gzipped big-endian UTF-16", gzipSync(utf16(TEXT).swap16())],
    [
      "kubectl's prefix and timestamps",
      TEXT.replace(/^(?=.)/gm, "[pod/reroll-7d9-x/reroll] 2030-01-01T00:00:00.123456789Z "),
    ],
  ])("%s, from a file and from standard input", async ([, content]) => {
    expect(await cli(["replay", file(content)])).toEqual(clean);
    expect(await cli(["replay", "-"], { input: content })).toEqual(clean);
  });

  test("the logs of several pods, one after the other, are one timeline", async () => {
    const ofPod = (lines, pod) => lines.map((line) => `[pod/${pod}/reroll] ${line}\n`).join("");
    const logs = ofPod(LINES.slice(20), "b") + ofPod(LINES.slice(0, 20), "a");
    expect(await cli(["replay", file(logs)])).toEqual(clean);
  });

  test("several files are one timeline", async () => {
    expect(
      await cli(["replay", file(LINES.slice(0, 20).join("\n")), file(gzipSync(LINES.slice(20).join("\n")))]),
    ).toEqual(clean);
  });

  test("skipped lines are reported by number, never quoted, and cost no good line", async () => {
    const newer = LINES[0].replace('"version":1', '"version":3');
    const noise = [
      "hunter2",
      "[INFO] hunter2",
      '{"level":"info","message":"hunter2"}',
      '{"data":{"a":',
      newer,
    ];
    const { code, stdout, stderr } = await cli(["replay", "-"], {
      input: [...noise, ...LINES, LINES[0].slice(0, 99)].join("\r\n"),
    });
    expect([code, stdout]).toEqual([0, clean.stdout]);
    expect(stderr.split("\n")).toEqual([
      "stdin: skipped lines 1-2: not JSON",
      "stdin: skipped line 3: not a decision, a CloudEvent or an audit record",
      "stdin: skipped line 4: cut short, or not JSON",
      "stdin: skipped line 5: A decision in format 3, which needs a newer reroll",
      "stdin: skipped line 66: cut short, or not JSON",
      "60 decisions, 7 rolls, 60 in format 1, shown as recorded, 6 lines skipped.",
      "",
    ]);
  });

  test("a line that is lost from a pretty array costs only its object", async () => {
    const [first, ...others] = JSON.stringify(journalEvents(), null, 1).split('  "specversion"');
    const damaged = `${first}  "specvers\n${others.join('  "specversion"')}`;
    const { stderr } = await cli(["replay", "-"], { input: damaged });
    expect(stderr).toMatch(/^stdin: skipped line 2: cut short, or not JSON\n.*\n59 decisions/s);
  });

  test.for([
    ["an object", `{"a":"${"x".repeat(17 << 20)}"}`],
    ["a string", `"${"x".repeat(17 << 20)}"`],
  ])("%s over 16 MiB is skipped, and the next line is read", async ([, large]) => {
    expect(await cli(["replay", file(`${large}\n${TEXT}`)])).toMatchObject({
      stdout: clean.stdout,
      stderr: expect.stringContaining("skipped line 1: an object over the limit of 16 MiB\n60 decisions"),
    });
  });

  test("a CRLF that two reads split is one line end", async () => {
    const path = file(`${" ".repeat(64 * 1024 - 1)}\r\nhunter2\r\n${TEXT}`);
    expect((await cli(["replay", path])).stderr).toContain("skipped line 2: not JSON");
  });

  test("a gzip file that is cut short gives what it has", async () => {
    const { code, stdout } = await cli(["replay", file(gzipSync(TEXT).subarray(0, -1000))]);
    expect([code, stdout.length > 500, clean.stdout.startsWith(stdout)]).toEqual([0, true, true]);
  });

  test("whatever lies between whole lines, each of them is found", () => {
    const junk = fc.oneof(
      fc.nat(LINES[0].length - 1).map((length) => LINES[0].slice(0, length)),
      fc.string({ unit: fc.constantFrom(...'{[",:\\ a') }),
    );
    const property = fc.property(fc.array(fc.option(junk, { freq: 2 })), (lines) => {
      const scanner = new JsonScanner();
      const pieces = lines.map((text, i) => ({
        text: text ?? `{"whole":${i}}`,
        line: i + 1,
        first: true,
        last: true,
      }));
      const found = [...scanner.scan(pieces), ...scanner.end()].flatMap(({ value }) => value?.whole ?? []);
      expect(found).toEqual(lines.flatMap((text, i) => (text === null ? [i] : [])));
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  test.for([
    [["/absent"], 2, /Cannot read \/absent: there is no such file/],
    [[file(gzipSync(TEXT).fill(255, 10, 99))], 2, /its gzip data is damaged/],
    [[file("")], 2, /There is no decision/],
    [["test"], 2, /Cannot read test: it is a folder/],
    [["LICENSE"], 2, /There is no decision, CloudEvent or audit record in LICENSE/],
    [[file(JSON.stringify(auditRecord())), "--html", file("")], 0, /The page is empty/],
    [[JOURNAL, "--html", JOURNAL], 2, /would overwrite the input/],
    [[JOURNAL, "--since", "01/02/2030"], 2, /Write a time such as/],
    [[JOURNAL, "--speed", "2"], 2, /--speed goes with --to/],
  ])("what cannot be done is said: %#", async ([args, code, cause]) => {
    expect(await cli(["replay", ...args])).toMatchObject({ code, stderr: expect.stringMatching(cause) });
  });
});

describe("raw events", () => {
  const time = "2030-01-01T00:00:00.000Z";
  const record = auditRecord({}, { stageTimestamp: time, requestObject: { data: "hunter2" } });
  const data = { apiVersion: "v1", kind: "Secret", namespace: "shop", name: "db" };

  test("show what they become, from each feed and export", async () => {
    const entry = gkeEntry({}, { timestamp: time });
    const message = JSON.stringify(record);
    const inputs = [
      ...[
        record,
        eventList(record),
        entry,
        [entry],
        pubSub(entry),
        aks(record),
        aks(record).records[0],
        awsLogs([record]),
      ],
      { events: [{ timestamp: 1, message }] },
      { ...envelope("dev.reroll.source.changed", { ...data, data: "hunter2" }), time, authid: "ci-bot" },
      envelope("google.cloud.pubsub.topic.v1.messagePublished", pubSub(entry)),
    ];
    const input = `${toLines([...inputs, auditRecord({}, { verb: "get" }), envelope("theirs")])}${time} ${message}\n`;
    const { stdout, stderr } = await cli(["replay", "-", "-o", "json"], { input });
    expect(stdout).not.toContain("hunter2");
    expect(jsonLines(stdout)).toMatchObject(
      Array(12).fill({
        time,
        type: "dev.reroll.source.changed",
        subject: "shop/secret/db",
        actor: "ci-bot",
        data,
      }),
    );
    expect(stderr).toBe("12 events, 2 about other things.\n");
  });

  test("--to sends them in order, with retries, and --speed keeps them apart", async () => {
    const sink = await recordingSink(onTestFinished);
    const arrivals = [];
    sink.answer = () => (arrivals.push(Date.now()) === 3 ? 503 : 204);
    const later = auditRecord({ name: "later" }, { stageTimestamp: "2030-01-01T00:01:40Z" });
    const startedAt = Date.now();
    const options = {
      input: toLines([record, later, auditRecord({ name: "last" })]),
      env: { REROLL_AUTH_TOKEN: "t" },
    };
    expect(await cli(["replay", "-", "--to", sink.url, "--speed", "50"], options)).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/status=503\n3 events sent/),
    });
    expect(sink.subjects()).toEqual(["db", "later", "last", "last"].map((name) => `shop/secret/${name}`));
    expect(sink.events[0].headers).toMatchObject({ authorization: "Bearer t", "ce-time": time });
    expect(arrivals[1] - startedAt).toBeGreaterThanOrEqual(2000);
  });

  test("--to keeps apart the triggers of a journal that share an id", async () => {
    const sink = await recordingSink(onTestFinished);
    const events = journalEvents().filter(isRoll).slice(0, 2);
    for (const { data } of events) data.trigger.origin.id = "1";
    await cli(["replay", "-", "--to", sink.url], { input: toLines(events) });
    expect(sink.subjects()).toEqual(["shop/deployment/api", "shop/configmap/settings"]);
  });

  test("--to sends each trigger of a journal once, and says when the function refuses", async () => {
    const sink = await recordingSink(onTestFinished);
    await cli(["replay", JOURNAL, "--to", sink.url]);
    expect(sink.events).toHaveLength(new Set(journalEvents().map(({ data }) => data.trigger.origin.id)).size);
    for (const [status, message] of [
      [400, /failed/],
      [401, /Set REROLL_AUTH_TOKEN/],
    ]) {
      sink.answer = () => status;
      expect(await cli(["replay", JOURNAL, "--to", sink.url])).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(message),
      });
    }
  });
});

// Never edit the fixture: it pins the records and the labels of gates, caps, strategies and further kinds.
test("a journal with every kind of wait in format 1 shows each reason", async ({ expect }) => {
  const { code, stdout, stderr } = await cli(["replay", "test/fixtures/journal-v1-pacing.jsonl"]);
  expect([code, stderr]).toEqual([
    0,
    expect.stringMatching(/^(\d+) decisions, \d+ rolls, \1 in format 1, shown as recorded\.\n$/),
  ]);
  for (const words of [
    "is frozen",
    "awaits reroll approve",
    "waits for the window",
    "cooldown",
    "circuit breaker",
    "cycle",
    "is halted",
    "waits its turn",
    "slot under",
    "evicting",
  ])
    expect(stdout).toContain(words);
});
