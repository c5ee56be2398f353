import type { StringMap } from "../kube/metadata.ts";
import { HOUR, LONGEST_SETTING, parseDuration } from "../time.ts";
import { quote } from "./annotations.ts";

function withinYear(text: string): number | undefined {
  const duration = parseDuration(text);
  return duration !== undefined && duration <= LONGEST_SETTING ? duration : undefined;
}

export const SETTLE_ADVICE = "has no effect. Write a duration such as 30s, up to 24h";

export function parseSettle(text: string | undefined): number | undefined {
  const duration = parseDuration(text ?? "");
  return duration !== undefined && duration <= 24 * HOUR ? duration : undefined;
}

/** Reads settings from one object's annotations, and notes each mistake in a sentence that says how to write it. */
export class AnnotationReader {
  readonly mistakes: string[] = [];
  /** The annotations that were asked for, whether or not they are there. */
  readonly keys = new Set<string>();
  readonly labels: StringMap;
  readonly #annotations: StringMap;

  constructor({ annotations, labels }: Record<"annotations" | "labels", StringMap>) {
    this.#annotations = annotations;
    this.labels = labels;
  }

  text(key: string): string | null {
    this.keys.add(key);
    return this.#annotations[key]?.trim() || null;
  }

  /** `null` where it is not set. A text that `parse` does not take counts as `instead`, and `effect` says so. */
  value<T>(
    key: string,
    parse: (word: string) => T | undefined,
    effect: string,
    instead: T | null = null,
  ): T | null {
    const text = this.text(key);
    if (!text) return null;
    const value = parse(text.toLowerCase());
    if (value === undefined) this.mistakes.push(`${key}: ${quote(text)} ${effect}.`);
    return value ?? instead;
  }

  /** In milliseconds. */
  duration(key: string): number | null {
    return this.value(
      key,
      withinYear,
      "has no effect. Write a duration such as 90s, 10m or 72h, up to 8760h",
    );
  }
}
