import { CloudEvent, HTTP } from "cloudevents";
import { encodeHeaderValue } from "./header-value.ts";
import { type RerollEvent, subjectOf } from "./types.ts";

export interface HttpMessage {
  headers: Record<string, string>;
  body: string;
}

/** An event as a binary-mode CloudEvent, with a new id. The actor travels in the Auth Context extension. */
export function encodeEvent(
  event: RerollEvent,
  source: string,
  extensions: Record<string, string> = {},
): HttpMessage {
  const { type, data, actor } = event;
  const authtype = actor?.startsWith("system:serviceaccount:") ? "service_account" : "user";
  const attributes = {
    ...(actor && { authtype, authid: actor }),
    ...extensions,
    type,
    source,
    subject: subjectOf(event),
  };
  const { headers, body } = HTTP.binary(new CloudEvent<unknown>({ ...attributes, data }));
  const entries = Object.entries(headers).map(([name, value]) => [
    name,
    name.startsWith("ce-") ? encodeHeaderValue(String(value)) : String(value),
  ]);
  return { headers: Object.fromEntries(entries), body: String(body) };
}
