// Not every host has Node's Buffer.
import { decodeBase64Url, encodeBase64 } from "hono/utils/encode";

const encoder = new TextEncoder();

export const utf8 = (text: string): Uint8Array => encoder.encode(text);

/** Takes either alphabet, and line breaks. Throws on anything else. */
export const fromBase64: (text: string) => Uint8Array = decodeBase64Url;

export const toBase64 = (bytes: Uint8Array): string => encodeBase64(new Uint8Array(bytes).buffer);
