import { fingerprint } from "../fingerprint.ts";

const TAG_LENGTH = 4;
const MAX_TAGS = 7;
const ALL = "all";
export const NO_CAUSES = "none";

/** Names a set of sources in the few characters that a label value has room for. */
export function packCauses(sources: string[]): string {
  const distinct = [...new Set(sources)];
  if (distinct.length === 0 || distinct.length > MAX_TAGS) return ALL;
  return [...new Set(distinct.map((source) => fingerprint(source, TAG_LENGTH)))].sort().join("");
}

export function isCause(causes: string | undefined, source: string): boolean {
  const tags: string[] = causes?.match(new RegExp(`.{${TAG_LENGTH}}`, "g")) ?? [];
  return causes === ALL || (tags.length > 0 && tags.includes(fingerprint(source, TAG_LENGTH)));
}

/** Stands for another workload in a label. */
export function tagOf(text: string): string {
  return fingerprint(text, 6);
}
