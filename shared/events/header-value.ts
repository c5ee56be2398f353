import { utf8 } from "../bytes.ts";

/** Percent-encodes an attribute for a `ce-` header, as the HTTP binding demands. */
export function encodeHeaderValue(text: string): string {
  return text.replace(/[^!#$&-~]+/g, (run) =>
    Array.from(utf8(run), (byte) => `%${byte.toString(16).toUpperCase().padStart(2, "0")}`).join(""),
  );
}

/**
 * Undoes quoting and percent-encoding. Knative's Go SDK encodes nothing, so a bare `%` stands for
 * itself. Gives `undefined` for bytes that are not UTF-8.
 */
export function decodeHeaderValue(header: string): string | undefined {
  const quoted = header.length > 1 && header.startsWith('"') && header.endsWith('"');
  const text = quoted ? header.slice(1, -1).replace(/\\(.)/g, "$1") : header;
  try {
    return text.replace(/(?:%[0-9a-f]{2})+/gi, decodeURIComponent);
  } catch {
    return undefined;
  }
}
