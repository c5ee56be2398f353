import { z } from "zod";
import { Problem } from "../http/problem.ts";

const required = z.string("missing, or not a string").min(1, "empty");

const envelopeSchema = z.object({
  specversion: z.literal("1.0", 'must be "1.0"'),
  id: required,
  source: required,
  type: required,
  data: z.unknown().optional(),
});

/** The attributes that the functions use. */
export type ReceivedEvent = z.infer<typeof envelopeSchema>;

/** Parses outside input. The problem names the field, and never quotes the input. */
export function parseOrRefuse<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new Problem(
    400,
    `Invalid ${what}: ${[issue?.path.join("."), issue?.message].filter(Boolean).join(": ")}`,
  );
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Problem(400, "The body is not valid JSON.");
  }
}

/**
 * Reads a CloudEvent in binary or structured mode. The `cloudevents` package is not used for this:
 * it invents a missing `id`, refuses a mixed-case content type, and quotes the body in its errors.
 */
export function decodeEvent(headers: Headers, body: string): ReceivedEvent {
  const mediaType = (headers.get("content-type") ?? "").split(";")[0]?.trim().toLowerCase() ?? "";
  if (mediaType === "application/cloudevents+json")
    return parseOrRefuse(envelopeSchema, parseJson(body), "CloudEvent");
  if (
    mediaType.startsWith("application/cloudevents") ||
    !(headers.has("ce-specversion") || headers.has("ce-type"))
  ) {
    throw new Problem(415, "Send a CloudEvent: with ce-* headers, or as application/cloudevents+json.");
  }
  const attributes = ["specversion", "id", "source", "type"].map((name) => [name, headers.get(`ce-${name}`)]);
  const json = mediaType === "" || /[/+]json$/.test(mediaType);
  const event = parseOrRefuse(envelopeSchema, Object.fromEntries(attributes), "CloudEvent");
  if (body.trim() === "") return event;
  return { ...event, data: json ? parseJson(body) : body };
}
