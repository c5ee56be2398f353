import { expect, test } from "vitest";
import { sourceChangedData } from "../../shared/events/types.ts";
import { eventFunction } from "../../shared/http/event-function.ts";
import { serverApp } from "../../shared/http/server-app.ts";

const DATA = { apiVersion: "v1", kind: "Secret", namespace: "shop", name: "db" };
const EVENT = { specversion: "1.0", id: "1", source: "/test", type: "ours", data: DATA };
const binary = (data, headers = {}) => ({
  headers: {
    "ce-specversion": "1.0",
    "ce-id": "1",
    "ce-source": "/test",
    "ce-type": "ours",
    "content-type": "application/json",
    ...headers,
  },
  body: typeof data === "string" ? data : JSON.stringify(data),
});
const structured = (event, type = "application/cloudevents+json") => ({
  headers: { "content-type": type },
  body: JSON.stringify(event),
});

async function post(message) {
  const handled = [];
  const fn = eventFunction("ours", sourceChangedData, async (data) => handled.push(data) && []);
  const response = await serverApp([fn], { debug() {} }, () => undefined).request("/", {
    method: "POST",
    ...message,
  });
  return { status: response.status, body: await response.text(), handled };
}

test.for([
  ["binary", binary(DATA)],
  ["structured", structured(EVENT)],
  ["structured, in mixed case", structured(EVENT, "Application/CloudEvents+JSON; charset=UTF-8")],
  ["binary, with more than a reference", binary({ ...DATA, data: { password: "x" } })],
])("a %s event reaches its function as a reference", async ([, message]) => {
  expect(await post(message)).toEqual({ status: 204, body: "", handled: [DATA] });
});

test("an event of another type is acknowledged", async () => {
  expect(await post(binary("text", { "ce-type": "theirs", "content-type": "text/plain" }))).toEqual({
    status: 204,
    body: "",
    handled: [],
  });
});

test.for([
  [{ body: "{}" }, 415, "Send a CloudEvent"],
  [structured({ ...EVENT, id: undefined }), 400, "id: missing"],
  [binary(DATA, { "ce-specversion": "0.3" }), 400, "specversion"],
  [binary("{"), 400, "not valid JSON"],
  [binary({ ...DATA, name: "../../nodes" }), 400, "name: not a valid object name"],
  [binary({ ...DATA, namespace: "a/b" }), 400, "namespace: not a valid"],
  [binary({ ...DATA, kind: "Pod" }), 400, "kind"],
  [binary(" ".repeat(1024 * 1024 + 1)), 413, "limit of 1 MiB"],
])("bad input is refused with its cause: %#", async ([message, status, cause]) => {
  expect(await post(message)).toEqual({ status, body: expect.stringContaining(cause), handled: [] });
});
