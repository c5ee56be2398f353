import { CloudEvent, HTTP } from "cloudevents";
import { type RerollEvent, subjectOf } from "./types.ts";

export interface HttpMessage {
  headers: Record<string, string>;
  body: string;
}

/** An event as a binary-mode CloudEvent, with a new id. */
export function encodeEvent(event: RerollEvent, source: string): HttpMessage {
  const { headers, body } = HTTP.binary(
    new CloudEvent<unknown>({ type: event.type, data: event.data, source, subject: subjectOf(event) }),
  );
  const entries = Object.entries(headers).map(([name, value]) => [name, String(value)]);
  return { headers: Object.fromEntries(entries), body: String(body) };
}
