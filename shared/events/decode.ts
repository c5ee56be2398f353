import * as z from "zod";
import { parseBase64, parseJson, parseOrRefuse } from "./body.ts";
import { decodeHeaderValue } from "./header-value.ts";
import { Problem } from "./problem.ts";

// The `cloudevents` package is not used for reading: it invents a missing `id`, refuses a mixed-case
// content type, does not decode headers, and quotes the body in its errors.

const MAX_BATCH = 1000;

const required = z.string("missing, or not a string").min(1, "empty");

const attributesSchema = z.looseObject({
  specversion: z.literal("1.0", 'must be "1.0"'),
  id: required,
  source: required,
  type: required,
  datacontenttype: z.string().nullish(),
});

const structuredSchema = attributesSchema
  .extend({ data: z.unknown().optional(), data_base64: z.string().nullish() })
  .refine(({ data, data_base64 }) => data == null || data_base64 == null, "has both data and data_base64");

export type Attributes = z.infer<typeof attributesSchema>;

export interface ReceivedEvent {
  attributes: Attributes;
  /** A JSON value, or bytes that are not yet parsed, since the event may not be for us. */
  data: unknown;
}

function mediaTypeOf(contentType: string | null | undefined): string {
  return (contentType ?? "").split(";")[0]?.trim().toLowerCase() ?? "";
}

/** An event's data as a JSON value. Bytes count as JSON unless their content type says otherwise. */
export function jsonData({ attributes, data }: ReceivedEvent): unknown {
  if (!(data instanceof Uint8Array)) return data;
  const mediaType = mediaTypeOf(attributes.datacontenttype);
  if (mediaType !== "" && !/[/+]json$/.test(mediaType))
    throw new Problem(415, "The event's data must be application/json.");
  return parseJson(data, "The event's data");
}

export function isCloudEvent(headers: Headers): boolean {
  const structured = mediaTypeOf(headers.get("content-type")).startsWith("application/cloudevents");
  return structured || ["ce-specversion", "ce-type", "ce-id"].some((name) => headers.has(name));
}

/** Reads an event in the JSON format. */
export function fromJson(value: unknown, what: string): ReceivedEvent {
  const { data, data_base64, ...attributes } = parseOrRefuse(structuredSchema, value, what);
  return { attributes, data: data_base64 ? parseBase64(data_base64, "data_base64") : data };
}

function fromHeaders(headers: Headers, body: Uint8Array): ReceivedEvent {
  const found: Record<string, unknown> = {};
  for (const [name, header] of headers) {
    if (!name.startsWith("ce-")) continue;
    const value = decodeHeaderValue(header);
    if (value === undefined) throw new Problem(400, `The header ${name} is not percent-encoded UTF-8.`);
    found[name.slice(3)] = value;
  }
  const attributes = { ...found, datacontenttype: headers.get("content-type") };
  return {
    attributes: parseOrRefuse(attributesSchema, attributes, "CloudEvent"),
    data: body.length > 0 ? body : undefined,
  };
}

/** Reads CloudEvents 1.0 in binary, structured or batch mode. A bad member of a batch stands as its problem. */
export function decodeEvents(headers: Headers, body: Uint8Array): (ReceivedEvent | Problem)[] {
  const mediaType = mediaTypeOf(headers.get("content-type"));
  if (mediaType === "application/cloudevents+json")
    return [fromJson(parseJson(body, "The body"), "CloudEvent")];
  if (mediaType === "application/cloudevents-batch+json") {
    const batch = parseJson(body, "The body");
    if (!Array.isArray(batch)) throw new Problem(400, "A batch must be a JSON array.");
    if (batch.length > MAX_BATCH)
      throw new Problem(413, `The batch is over the limit of ${MAX_BATCH} events.`);
    return batch.map((value, index) => Problem.caught(() => fromJson(value, `CloudEvent at index ${index}`)));
  }
  if (mediaType.startsWith("application/cloudevents") || !isCloudEvent(headers)) {
    throw new Problem(
      415,
      "Send a CloudEvent: with ce-* headers, as application/cloudevents+json, or as a JSON batch.",
    );
  }
  return [fromHeaders(headers, body)];
}
