import { closest, distance } from "fastest-levenshtein";
import type { StringMap } from "../kube/metadata.ts";
import { isAddressedToUs } from "../names.ts";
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

const MOST_UNHEEDED = 5;

/** Reads settings from one object's annotations, and notes each mistake in a sentence that says how to write it. */
export class AnnotationReader {
  readonly mistakes: string[] = [];
  /** The annotations that were asked for, whether or not they are there. */
  readonly keys = new Set<string>();
  /** The same for labels. */
  readonly labelKeys = new Set<string>();
  readonly #written: Record<"annotations" | "labels", StringMap>;
  readonly #place: string | undefined;

  /**
   * `place` names an object other than the workload, such as `secret/db`. Its texts are never quoted, since somebody may
   * have put a value there.
   */
  constructor(written: Record<"annotations" | "labels", StringMap>, place?: string) {
    this.#written = written;
    this.#place = place;
  }

  text(key: string): string | null {
    this.keys.add(key);
    return this.#written.annotations[key]?.trim() || null;
  }

  label(key: string): string | null {
    this.labelKeys.add(key);
    return this.#written.labels[key] || null;
  }

  /** `null` where it is not set. A text that `parse` does not take counts as `instead`, and `effect` says so. */
  value<T>(
    key: string,
    parse: (word: string) => T | undefined,
    effect: string,
    instead: T | null = null,
  ): T | null {
    const text = this.text(key);
    return text ? (this.#parsed(key, text, parse, effect) ?? instead) : null;
  }

  /** The same for a setting that may also be a label: the annotation's value and then the label's, where they are set. */
  values<T>(key: string, parse: (word: string) => T | undefined, effect: string, instead?: T): T[] {
    return [this.text(key), this.label(key)]
      .map((text) => (text ? (this.#parsed(key, text, parse, effect) ?? instead) : undefined))
      .filter((value) => value !== undefined);
  }

  /** A sentence for each label or annotation that looks meant for reroll, and that nobody has asked for. */
  unheeded(): string[] {
    const asked = { annotations: this.keys, labels: this.labelKeys };
    const known = [...new Set([...this.keys, ...this.labelKeys])];
    const advice = (key: string): string => {
      if (known.includes(key)) return `Write it as ${this.keys.has(key) ? "an annotation" : "a label"}`;
      const near = closest(key.toLowerCase(), known);
      return distance(near, key.toLowerCase()) <= 3
        ? `Write ${near}`
        : `There, reroll reads only ${known.join(", ")}`;
    };
    return (["annotations", "labels"] as const)
      .flatMap((form) =>
        Object.keys(this.#written[form]).filter((key) => isAddressedToUs(key) && !asked[form].has(key)),
      )
      .slice(0, MOST_UNHEEDED)
      .map((key) => `${key} on ${this.#place} has no effect. ${advice(key)}.`);
  }

  /** In milliseconds. */
  duration(key: string): number | null {
    return this.value(
      key,
      withinYear,
      "has no effect. Write a duration such as 90s, 10m or 72h, up to 8760h",
    );
  }

  #parsed<T>(
    key: string,
    text: string,
    parse: (word: string) => T | undefined,
    effect: string,
  ): T | undefined {
    const value = parse(text.toLowerCase());
    const subject = this.#place ? `${key} on ${this.#place}` : `${key}: ${quote(text)}`;
    if (value === undefined) this.mistakes.push(`${subject} ${effect}.`);
    return value;
  }
}
