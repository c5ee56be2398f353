import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import * as z from "zod";
import { describeError } from "../../shared/errors.ts";
import { ApiClient } from "../../shared/kube/client.ts";
import { SECRETS } from "../../shared/kube/resources.ts";

const LIKE_FRAMES = "hunter2\n    at hunter2 (/hunter2.js:1:1)\n    at hunter2.js:2:2";

function thrownBy(work) {
  try {
    work();
  } catch (error) {
    return error;
  }
}

const raise = (error) => {
  throw error;
};

test.for([
  ["a message that looks like frames", () => raise(new TypeError(LIKE_FRAMES)), "TypeError"],
  ["a message that starts like a frame", () => raise(new Error(LIKE_FRAMES.slice(7))), "Error"],
  ["no message", () => raise(new RangeError()), "RangeError"],
  ["a message that is part of its name", () => raise(new TypeError("Type")), "TypeError"],
  ["JSON.parse", () => JSON.parse(LIKE_FRAMES), "SyntaxError"],
  ["one of Node's own", () => Buffer.from("", LIKE_FRAMES), "TypeError ERR_UNKNOWN_ENCODING"],
  ["a system call", () => readFileSync(`/${LIKE_FRAMES}`), "Error ENOENT"],
  ["a DOMException", () => raise(new DOMException(LIKE_FRAMES, "AbortError")), "AbortError"],
  ["zod", () => z.strictObject({}).parse({ [LIKE_FRAMES]: 1 }), "ZodError"],
  [
    "a stack with its cause's appended",
    () => {
      const error = new Error("outer");
      error.stack += `\nCaused by: ${new Error(LIKE_FRAMES).stack}`;
      throw error;
    },
    "Error",
  ],
])("an unexpected error gives its class and frames, and no more: %s", ([, work, kind]) => {
  const text = describeError(thrownBy(work));
  expect(text).toMatch(new RegExp(`^unexpected ${kind} at .*at thrownBy \\(errors.test.ts:\\d+:\\d+\\)`));
  expect(text).not.toMatch(/hunter2|\n/);
});

test.for(["", "replaced", "hunt", "Error", `while reading: ${LIKE_FRAMES}`])(
  "where the message was later changed to %j, the frames cannot be told from it and are left out",
  (message) => {
    const error = new Error(LIKE_FRAMES);
    expect(error.stack).toContain("hunter2");
    error.message = message;
    expect(describeError(error)).toBe("unexpected Error");
  },
);

test("a thrown value that is no Error is not shown", () => {
  expect(describeError("hunter2")).toBe("unexpected failure");
});

const TARGET = { resource: SECRETS, namespace: "shop" };
const answering = (body) => async () => ({ status: 200, header: () => undefined, body: body() });
const clientOf = (send) => new ApiClient({ server: "https://cluster", send });

async function watched(send) {
  const events = [];
  const options = { timeout: 1, signal: new AbortController().signal };
  for await (const event of await clientOf(send).watch(TARGET, z.looseObject({}), options))
    events.push(event);
  return events;
}

/** What is shown when `fail` throws in a request, in the body of its answer, and in the body of a watch. */
function shownFor(fail) {
  const inBody = answering(async function* () {
    yield Buffer.from("{");
    fail();
  });
  const get = (send) => clientOf(send).get(TARGET, z.unknown());
  return Promise.all(
    [get(async () => fail()), get(inBody), watched(inBody)].map((call) => call.catch(describeError)),
  );
}

test.for([
  ["TypeError", () => undefined.hunter2],
  ["RangeError", () => Array(-1)],
  ["SyntaxError", () => JSON.parse("hunter2")],
  ["TypeError ERR_INVALID_ARG_TYPE", () => Buffer.from(5)],
])("a bug in a transport is shown with its frames: %s", async ([kind, bug]) => {
  for (const text of await shownFor(bug)) {
    expect(text).toMatch(new RegExp(`^unexpected ${kind} at .*errors.test.ts:\\d+`));
    expect(text).not.toContain("hunter2");
  }
});

test.for([
  ["ECONNRESET", () => Object.assign(new Error(), { code: "ECONNRESET" })],
  [
    "ENOTFOUND",
    () => new TypeError("fetch failed", { cause: Object.assign(new Error(), { code: "ENOTFOUND" }) }),
  ],
  ["TimeoutError", () => new DOMException("", "TimeoutError")],
  ["Error", () => new Error("Network connection lost.")],
])("a failure of the network is shown as one: %s", async ([code, error]) => {
  for (const text of await shownFor(() => raise(error())))
    expect(text).toContain(`Cannot reach the API server at https://cluster (${code}).`);
});

test("a watch's events may be split at any byte, and one that is not JSON is not quoted", async () => {
  const byteByByte = (text) =>
    answering(async function* () {
      for (const byte of Buffer.from(text)) yield Uint8Array.of(byte);
    });
  expect(await watched(byteByByte('{"a":"é😀"}\n\n{"b":[1]}\n{"c'))).toEqual([{ a: "é😀" }, { b: [1] }]);
  expect(await watched(byteByByte("{}\nhunter2\n")).catch(describeError)).toMatch(
    /^Could not watch secrets in namespace shop: unexpected answer at the top level\. [^2]*$/,
  );
});
