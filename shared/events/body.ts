import { getStreamAsArrayBuffer, MaxBufferError } from "get-stream";
import type * as z from "zod";
import { fromBase64 } from "../bytes.ts";
import { tryJson } from "../json.ts";
import { Problem } from "./problem.ts";

const MIB = 1024 * 1024;

/** The API server's largest audit batch is 10 MiB when it truncates. The limit also holds after decompression. */
const MAX_BYTES = 16 * MIB;
const MAX_NESTING = 128;

function tooLarge(what: string): Problem {
  return new Problem(413, `${what} is over the limit of ${MAX_BYTES / MIB} MiB.`);
}

/** Stops reading at the limit. */
async function collect(stream: ReadableStream<Uint8Array>, what: string): Promise<Uint8Array> {
  try {
    // Cancelling a request's body would cut the connection before the refusal is sent.
    const chunks = stream.values({ preventCancel: true });
    // The copy is not resizable, which Web APIs may insist on.
    return new Uint8Array((await getStreamAsArrayBuffer(chunks, { maxBuffer: MAX_BYTES })).slice(0));
  } catch (error) {
    throw error instanceof MaxBufferError ? tooLarge(what) : error;
  }
}

export async function gunzip(bytes: Uint8Array): Promise<Uint8Array> {
  try {
    return await collect(
      new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
      "The decompressed data",
    );
  } catch (error) {
    throw error instanceof Problem ? error : new Problem(400, "The data is not valid gzip.");
  }
}

export async function readBody({ headers, body }: Request): Promise<Uint8Array> {
  const encoding = headers.get("content-encoding")?.trim().toLowerCase() || "identity";
  if (encoding !== "identity" && encoding !== "gzip")
    throw new Problem(415, "The only content encoding taken is gzip.");
  if (Number(headers.get("content-length")) > MAX_BYTES) throw tooLarge("The body");
  const bytes = body ? await collect(body, "The body") : new Uint8Array();
  return encoding === "gzip" ? gunzip(bytes) : bytes;
}

/** `JSON.parse` has no such limit, and would build millions of arrays from one body of brackets. */
function checkNesting(text: string): void {
  let depth = 0;
  let inString = false;
  for (let i = 0; i < text.length; i++) {
    const char = text[i];
    if (char === '"') inString = !inString;
    else if (inString) i += char === "\\" ? 1 : 0;
    else if (char === "}" || char === "]") depth--;
    else if ((char === "{" || char === "[") && ++depth > MAX_NESTING) {
      throw new Problem(400, `The JSON is nested deeper than the limit of ${MAX_NESTING}.`);
    }
  }
}

export function parseBase64(text: string, what: string): Uint8Array {
  try {
    return fromBase64(text);
  } catch {
    throw new Problem(400, `${what} is not valid base64.`);
  }
}

/** Parses outside JSON. The problem never quotes it. */
export function parseJson(input: string | Uint8Array, what: string): unknown {
  const text = typeof input === "string" ? input : new TextDecoder().decode(input);
  checkNesting(text);
  const value = tryJson(text);
  if (value === undefined) throw new Problem(400, `${what} is not valid JSON.`);
  return value;
}

/** Checks outside input against a schema. The problem names the field, and never quotes the input. */
export function parseOrRefuse<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new Problem(
    400,
    `Invalid ${what}: ${[issue?.path.join("."), issue?.message].filter(Boolean).join(": ")}`,
  );
}
