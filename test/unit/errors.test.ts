import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import * as z from "zod";
import { describeError } from "../../shared/errors.ts";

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
