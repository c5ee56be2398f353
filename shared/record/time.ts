import * as z from "zod";

/** Milliseconds in memory and in the journal, where 0 is none. A record has RFC 3339. */
export const time = z.codec(
  z.union([z.iso.datetime(), z.number()]).optional(),
  z.number().min(0).max(8.64e15),
  {
    decode: (at) => (typeof at === "string" ? Date.parse(at) : (at ?? 0)),
    encode: (at) => (at ? new Date(at).toISOString() : undefined),
  },
);
