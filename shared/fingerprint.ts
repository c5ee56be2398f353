import { createHash } from "node:crypto";

/** JSON with sorted keys and without nulls, which API server versions differ in writing. */
export function canonical(value: unknown): string {
  return JSON.stringify(value, (_key, item: unknown) => {
    if (typeof item !== "object" || item === null || Array.isArray(item)) return item;
    const entries = Object.entries(item).filter(([, field]) => field !== null);
    return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}

/** An unkeyed hash of `length` hex digits, for names and comparisons. Never give it source values. */
export function fingerprint(value: unknown, length: number): string {
  return createHash("sha256").update(canonical(value)).digest("hex").slice(0, length);
}
