import { parseBoolean, quote, splitList } from "../policy/annotations.ts";
import type { StringMap } from "../kube/metadata.ts";
import {
  AFTER,
  APPROVAL,
  CIRCUIT_BREAKER,
  COOLDOWN,
  DEADLINE,
  FROZEN,
  PROGRESS_DEADLINE,
  STRATEGY,
  WINDOW,
} from "../names.ts";
import { LONGEST_SETTING, parseDuration } from "../time.ts";
import { parseWindows } from "../policy/window.ts";

export const STRATEGIES = ["rollout", "evict", "restart", "run-job"] as const;
export type Strategy = (typeof STRATEGIES)[number];

/** What a workload or a namespace says about when. */
export interface Schedule {
  frozen: boolean;
  /** As it was written. */
  window: string | null;
}

/** What a workload says about when and how it may roll. Durations are in milliseconds. */
export interface PacingSettings extends Schedule {
  cooldown: number | null;
  deadline: number | null;
  /** From the first change to the roll. */
  delay?: number | undefined;
  progressDeadline: number | null;
  approval: boolean;
  /** Such as `deployment/api`. */
  after: string[];
  circuitBreaker: boolean | null;
  strategy: Strategy | null;
}

interface Written {
  annotations: StringMap;
  labels: StringMap;
}

const WINDOW_EXAMPLE = '"Mon-Fri 02:00-04:00 Europe/Berlin"';

export function windowMistake(text: string): string | undefined {
  const windows = parseWindows(text);
  if (typeof windows !== "string") return undefined;
  return `${WINDOW}: ${quote(text)} lets no roll through, since ${windows}. Write it like ${WINDOW_EXAMPLE}.`;
}

function withinYear(text: string): number | undefined {
  const duration = parseDuration(text);
  return duration !== undefined && duration <= LONGEST_SETTING ? duration : undefined;
}

/** A freeze that is mistyped still freezes. */
export function readSchedule({ annotations, labels }: Written): Schedule {
  const frozen = [annotations[FROZEN], labels[FROZEN]].some((text) => text && parseBoolean(text) !== false);
  return { frozen, window: annotations[WINDOW]?.trim() || null };
}

/** Where a setting that guards against a roll is mistyped, it errs towards not rolling. */
export function readPacing(written: Written): { pacing: PacingSettings; mistakes: string[] } {
  const mistakes: string[] = [];
  const read = <T>(
    key: string,
    parse: (word: string) => T | undefined,
    effect: string,
    instead: T,
  ): T | null => {
    const text = written.annotations[key]?.trim();
    if (!text) return null;
    const value = parse(text.toLowerCase());
    if (value === undefined) mistakes.push(`${key}: ${quote(text)} ${effect}.`);
    return value ?? instead;
  };
  const duration = (key: string): number | null =>
    read(key, withinYear, "has no effect. Write a duration such as 90s, 10m or 72h, up to 8760h", null);
  const approval = (word: string): boolean | undefined =>
    ["manual", "auto"].includes(word) ? word === "manual" : undefined;
  const strategy = (word: string): Strategy | undefined => STRATEGIES.find((each) => each === word);

  const schedule = readSchedule(written);
  read(FROZEN, parseBoolean, 'counts as "true". Write "true" or "false"', true);
  const badWindow = schedule.window && windowMistake(schedule.window);
  if (badWindow) mistakes.push(badWindow);
  const pacing = {
    ...schedule,
    cooldown: duration(COOLDOWN),
    deadline: duration(DEADLINE),
    progressDeadline: duration(PROGRESS_DEADLINE) || null,
    approval: read(APPROVAL, approval, "counts as manual. Write manual or auto", true) ?? false,
    after: [...new Set(splitList(written.annotations[AFTER] ?? ""))],
    circuitBreaker: read(CIRCUIT_BREAKER, parseBoolean, 'has no effect. Write "true" or "false"', null),
    strategy: read(STRATEGY, strategy, `has no effect. Write one of ${STRATEGIES.join(", ")}`, null),
  };
  return { pacing, mistakes };
}

/** How many of a source's consumers may roll at once, or `undefined` if the text is no such limit. */
export function inFlightLimit(text: string, consumers: number): number | undefined {
  const [, amount, percent] = /^(\d{1,9}) ?(%)?$/.exec(text.trim()) ?? [];
  const value = Number(amount);
  if (!(value > 0) || (percent && value > 100)) return undefined;
  return percent ? Math.max(1, Math.floor((consumers * value) / 100)) : value;
}
