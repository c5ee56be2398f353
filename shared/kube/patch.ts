import type { StringMap } from "./metadata.ts";

/** One step of a JSON Patch. */
export interface PatchOperation {
  op: "test" | "add" | "remove";
  path: string;
  value?: unknown;
}

export function pointer(...path: (string | number)[]): string {
  return path.map((part) => `/${String(part).replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
}

/** Sets labels or annotations, and leaves the others. An object that `hasNone` gets the map first. */
export function addEntries(
  form: "labels" | "annotations",
  added: StringMap,
  hasNone: boolean,
): PatchOperation[] {
  const path = pointer("metadata", form);
  const entries = Object.entries(added).map(
    ([key, value]): PatchOperation => ({ op: "add", path: path + pointer(key), value }),
  );
  if (entries.length === 0 || !hasNone) return entries;
  return [{ op: "test", path, value: null }, { op: "add", path, value: {} }, ...entries];
}
