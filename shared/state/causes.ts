import { fingerprint } from "../fingerprint.ts";

/** The value of `reroll.dev/pending`: a roll is waiting. */
export interface Pending {
  since: number;
  /** When the limit on settling began to run: `since`, or the end of a hold. */
  settlingSince: number;
  /** The `--settle` in force, so that a look-up can tell until when. */
  settle: number;
  causes: string;
}

const ROLLING_AFTER = ["roll", "absorb", "revert", "evict", "restart", "job"] as const;

/** The value of `reroll.dev/rolling`: older pods remain. */
export interface Rolling {
  after: (typeof ROLLING_AFTER)[number];
  at: number;
  /** The fingerprint of the pod template as it was found then, before any roll of ours. */
  template: string;
  causes: string;
}

const TAG_LENGTH = 4;
const MAX_TAGS = 7;
const ALL = "all";

/** Names a set of sources in the few characters that a label value has room for. */
export function packCauses(sources: string[]): string {
  if (sources.length === 0 || sources.length > MAX_TAGS) return ALL;
  const tags = sources.map((source) => fingerprint(source, TAG_LENGTH));
  return [...new Set(tags)].sort().join("");
}

export function isCause(causes: string, source: string): boolean {
  const tags: string[] = causes.match(new RegExp(`.{${TAG_LENGTH}}`, "g")) ?? [];
  return causes === ALL || tags.includes(fingerprint(source, TAG_LENGTH));
}

export function formatPending({ since, settlingSince, causes, settle }: Pending): string {
  return `${since}.${settlingSince}.${causes}.${settle.toString(36)}`;
}

export function parsePending(value: string | undefined): Pending | undefined {
  const [, since, settlingSince, causes, settle] =
    /^(\d{1,14})\.(\d{1,14})\.(\w+)\.([0-9a-z]{1,6})$/.exec(value ?? "") ?? [];
  if (!causes || !settle) return undefined;
  return {
    since: Number(since),
    settlingSince: Number(settlingSince),
    causes,
    settle: Number.parseInt(settle, 36),
  };
}

export function formatRolling({ after, at, template, causes }: Rolling): string {
  return `${after}.${at}.${template}.${causes}`;
}

export function parseRolling(value: string | undefined): Rolling | undefined {
  const [, word, at, template, causes] = /^(\w+)\.(\d+)\.(\w+)\.(\w+)$/.exec(value ?? "") ?? [];
  const after = ROLLING_AFTER.find((each) => each === word);
  return after && template && causes ? { after, at: Number(at), template, causes } : undefined;
}
