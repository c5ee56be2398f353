import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { decodeEvents } from "../../shared/events/decode.ts";
import { inBinaryMode, toCloudEvent } from "../../shared/events/encode.ts";
import { decodeHeaderValue } from "../../shared/events/header-value.ts";
import { Problem } from "../../shared/events/problem.ts";
import { request } from "../support/apps.ts";
import { binary, envelope, json } from "../support/feeds.ts";

const TYPE = "dev.reroll.source.changed";
const DATA = { apiVersion: "v1", kind: "Secret", namespace: "shop", name: "db" };
const EVENT = envelope(TYPE, DATA);
const CHANGED = { type: TYPE, data: DATA };
const structured = (event) => json(event, "application/cloudevents+json");
const batch = (events) => json(events, "application/cloudevents-batch+json");
const gzipped = ({ headers, body, ...rest }) => ({
  ...rest,
  headers: { ...headers, "content-encoding": "gzip" },
  body: gzipSync(body),
});
const post = (init, options) => request("/", init, options);

describe("CloudEvents", () => {
  test.for([
    ["binary", binary(TYPE, DATA)],
    ["binary, in mixed case", binary(TYPE, DATA, { "content-type": "Application/JSON; Charset=UTF-8" })],
    ["binary, with a quoted and encoded type", binary('"dev%2ereroll.source.changed"', DATA)],
    ["binary, with a byte-order mark", binary(TYPE, `\ufeff${JSON.stringify(DATA)}`)],
    ["binary, with more than a reference", binary(TYPE, { ...DATA, data: { password: "x" } })],
    ["gzipped", gzipped(binary(TYPE, DATA))],
    ["structured, with null attributes", structured({ ...EVENT, time: null, datacontenttype: null })],
    ["structured, in mixed case", json(EVENT, "Application/CloudEvents+JSON; charset=UTF-8")],
    [
      "data_base64",
      structured({
        ...EVENT,
        data: undefined,
        datacontenttype: "application/json",
        data_base64: btoa(JSON.stringify(DATA)),
      }),
    ],
    ["a batch, with a repeat", json([EVENT, EVENT], "APPLICATION/cloudevents-batch+json")],
  ])("%s reaches its function as a reference", async ([, init]) => {
    expect(await post(init)).toMatchObject({ status: 204, body: "", headers: {}, handled: [CHANGED] });
    expect((await post(init)).handled[0].data).toEqual(DATA);
  });

  test("another type is acknowledged and counted, whatever its data", async () => {
    const answer = await post(binary("theirs", "{ not JSON"));
    expect(answer).toMatchObject({ status: 204, body: "", handled: [] });
    expect(answer.metrics).toContain('reroll_events_total{type="other",outcome="ignored"} 1');
  });

  test("a batch's good events are handled, and its bad one is named", async () => {
    const answer = await post(batch([EVENT, { ...EVENT, id: "" }, envelope("dev.reroll.sweep")]));
    expect(answer).toMatchObject({ status: 400, body: expect.stringContaining("index 1: id: empty") });
    expect(answer.handled.map(({ type }) => type)).toEqual([TYPE, "dev.reroll.sweep"]);
    expect((await post(batch([]))).status).toBe(204);
  });

  test("a failure is 503 with Retry-After, and quotes no foreign error", async () => {
    const answer = await post(batch([EVENT, 5]), { fail: () => true });
    expect(answer).toMatchObject({
      status: 503,
      headers: { "retry-after": "1", "content-type": "application/problem+json" },
    });
    expect(answer.body).not.toContain("hunter2");
  });

  const endless = () =>
    new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(1 << 20)) });
  test.for([
    [json({}), 415, "Send a CloudEvent"],
    [json(EVENT, "application/cloudevents+avro"), 415, "Send a CloudEvent"],
    [binary(TYPE, DATA, { "content-type": "text/plain" }), 415, "must be application/json"],
    [binary(TYPE, DATA, { "content-encoding": "br" }), 415, "gzip"],
    [binary(TYPE, DATA, { "content-encoding": "gzip" }), 400, "not valid gzip"],
    [structured({ ...EVENT, id: undefined }), 400, "id: missing"],
    [structured({ ...EVENT, data_base64: "e30=" }), 400, "both data and data_base64"],
    [structured({ ...EVENT, data: JSON.stringify(DATA) }), 400, "expected object"],
    [structured({ ...EVENT, data: undefined, data_base64: "!" }), 400, "data_base64 is not valid base64"],
    [batch(EVENT), 400, "must be a JSON array"],
    [binary(TYPE, DATA, { "ce-specversion": "0.3" }), 400, "specversion"],
    [binary(TYPE, DATA, { "ce-subject": "%c0%a0" }), 400, "ce-subject is not percent-encoded UTF-8"],
    [binary(TYPE, "{"), 400, "not valid JSON"],
    [binary(TYPE, { ...DATA, name: "../../nodes" }), 400, "name: not a valid object name"],
    [binary(TYPE, { ...DATA, namespace: "a/b" }), 400, "namespace: not a valid"],
    [binary("dev.reroll.workload.changed", DATA), 400, "one of apps/v1 Deployment"],
    [binary(TYPE, "[".repeat(1_000_000)), 400, "deeper than the limit of 128"],
    [binary(TYPE, `[${"{},".repeat(500_000)}{}]`), 413, "limit of 1000000 values"],
    [batch(Array(1001).fill(EVENT)), 413, "limit of 1000 events"],
    [{ ...binary(TYPE, ""), body: endless(), duplex: "half" }, 413, "The body is over the limit of 16 MiB"],
    [gzipped(binary(TYPE, " ".repeat(17 << 20))), 413, "decompressed data is over the limit"],
  ])("bad input is refused with its cause: %#", async ([init, status, cause]) => {
    const headers = { "content-type": "application/problem+json" };
    expect(await post(init)).toMatchObject({
      status,
      headers,
      body: expect.stringContaining(cause),
      handled: [],
    });
  });

  test("brackets in a string are no nesting", async () => {
    expect((await post(binary(TYPE, { ...DATA, note: `\\"${"[".repeat(200)}` }))).status).toBe(204);
  });

  test("a problem fits Knative's dead-letter attribute", async () => {
    expect(
      (await new Problem(503, '厕"'.repeat(900)).toResponse().arrayBuffer()).byteLength,
    ).toBeLessThanOrEqual(768);
  });

  test("any text survives a header, and a bare percent sign is itself", async () => {
    const property = fc.asyncProperty(fc.string({ unit: "grapheme", minLength: 1 }), async (actor) => {
      const { headers, body } = inBinaryMode(toCloudEvent({ ...CHANGED, actor }, "/test"));
      expect(decodeEvents(new Headers(headers), Buffer.from(body))[0].attributes.authid).toBe(actor);
    });
    await fc.assert(property, { seed: 1 });
    expect(decodeHeaderValue("100% a%20b%zz")).toBe("100% a b%zz");
  });

  test("the handshake consents without a token, and other methods are told what is allowed", async () => {
    for (const path of ["/", "/audit"]) {
      const answer = await request(
        path,
        { method: "OPTIONS", headers: { "webhook-request-origin": "sender.example" } },
        { token: "t" },
      );
      expect(answer).toMatchObject({
        status: 200,
        headers: {
          "webhook-allowed-origin": "sender.example",
          "webhook-allowed-rate": "*",
          allow: "POST, OPTIONS",
        },
      });
      expect(await request(path, { method: "GET" })).toMatchObject({
        status: 405,
        headers: { allow: "POST, OPTIONS" },
      });
    }
  });
});

describe("Knative", () => {
  const workload = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "api" };
  const whole = {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { namespace: "shop", name: "db", annotations: { a: "hunter2" } },
    data: { a: "hunter2" },
  };
  const sweep = (data) => [{ type: "dev.reroll.sweep", data }];

  test.for([
    ["apiserver.ref.update", DATA, [{ ...CHANGED, data: { ...DATA, existed: true } }]],
    ["apiserver.ref.delete", DATA, [{ ...CHANGED, data: { ...DATA, existed: true } }]],
    ["apiserver.resource.add", whole, [CHANGED]],
    ["apiserver.ref.add", workload, [{ type: "dev.reroll.workload.changed", data: workload }]],
    ["apiserver.ref.delete", workload, []],
    [
      "apiserver.ref.update",
      { apiVersion: "v1", kind: "Namespace", name: "shop" },
      sweep({ namespace: "shop" }),
    ],
    ["apiserver.ref.update", { ...DATA, apiVersion: "example.com/v1" }, []],
    ["sources.ping", "", sweep({})],
    ["sources.ping", "hello", sweep({})],
    ["sources.ping", { pending: true }, sweep({ pending: true })],
  ])("%s with %j", async ([type, data, events]) => {
    const { status, handled } = await post(binary(`dev.knative.${type}`, data));
    expect([status, handled]).toEqual([204, events]);
  });

  test("a dead letter is logged by its subject alone", async () => {
    const extensions = { "ce-knativeerrorcode": "503", "ce-knativeerrordata": "hunter2" };
    const { status, handled, log } = await request(
      "/dead-letter",
      binary("dev.knative.apiserver.resource.update", whole, extensions),
    );
    expect([status, handled]).toEqual([204, []]);
    expect(JSON.parse(log)).toMatchObject({ level: "error", subject: "shop/secret/db", status: 503 });
    expect(log).not.toContain("hunter2");
  });
});

test.for([
  ["/", { authorization: "Bearer s3cret" }, 204],
  ["/", { authorization: "bearer  s3cret" }, 204],
  ["/?access_token=s3cret", {}, 204],
  ["/", {}, 401],
  ["/", { authorization: "Bearer s3cre" }, 401],
  ["/", { authorization: "Basic s3cret" }, 401],
  ["/audit?access_token=", {}, 401],
  ["/dead-letter", {}, 401],
])("with a token, POST %s with %j is %i", async ([path, headers, status]) => {
  const answer = await request(path, binary(TYPE, DATA, headers), { token: "s3cret" });
  expect([answer.status, answer.handled.length]).toEqual([status, status === 204 ? 1 : 0]);
});

test("large bodies beyond 20 MiB in all are told to come again, and small ones are still taken", async () => {
  const large = gzipped(binary(TYPE, JSON.stringify(DATA) + " ".repeat(15 << 20)));
  const answers = await Promise.all([large, large, large, binary(TYPE, DATA)].map((init) => post(init)));
  expect(answers.map(({ status }) => status).sort()).toEqual([204, 204, 503, 503]);
  expect([answers[3].status, (await post(large)).status]).toEqual([204, 204]);
});
