import { MILESTONES, type Milestone } from "../shared/decision/milestones.ts";
import { RerollError } from "../shared/errors.ts";
import { isNamespaceName } from "../shared/kube/resources.ts";
import { HOUR, parseDuration, SECOND } from "../shared/time.ts";

// How settings are written, alike for flags and for each host's variables. Errors say how to write it.

export const DEFAULT_SETTLE = "1s";
export const DEFAULT_KEY_NAMESPACE = "reroll-system";

export function duration(text: string, shortest = 0): number {
  const value = parseDuration(text);
  if (value === undefined)
    throw new RerollError("Write a duration with its unit, such as 0s, 500ms or 1m30s.");
  if (value < shortest || value > 24 * HOUR)
    throw new RerollError(`It must be from ${shortest / SECOND}s to 24h.`);
  return value;
}

export function integer(text: string, min: number, max: number): number {
  const value = /^\d+$/.test(text.trim()) ? Number(text) : Number.NaN;
  if (value >= min && value <= max) return value;
  throw new RerollError(`Write a whole number from ${min} to ${max}.`);
}

/** 0 is no cap. */
export function cap(text: string): number {
  return integer(text, 0, 10_000);
}

/** 0 is no limit. */
export function rate(text: string): number {
  const value = /^\d*\.?\d+$/.test(text.trim()) ? Number(text) : Number.NaN;
  if (value === 0 || (value >= 0.1 && value <= 100_000)) return value;
  throw new RerollError("Write a number from 0.1 to 100000, or 0 for no limit.");
}

export function boolean(text: string): boolean {
  const word = text.trim().toLowerCase();
  if (["true", "1", "false", "0"].includes(word)) return word === "true" || word === "1";
  throw new RerollError("Write true or false.");
}

export function oneOf<T extends string>(text: string, choices: readonly T[]): T {
  const choice = choices.find((each) => each === text.trim());
  if (choice) return choice;
  throw new RerollError(`Write one of ${choices.join(", ")}.`);
}

export function list(text: string): string[] {
  const items = text.split(/[\s,]+/).filter(Boolean);
  // An empty list would mean "all".
  if (items.length === 0) throw new RerollError("Name at least one, or leave the setting out.");
  return [...new Set(items)];
}

export function milestones(text: string): Milestone["kind"][] {
  return list(text).map((word) => oneOf(word, MILESTONES));
}

export function namespace(text: string): string {
  if (isNamespaceName(text.trim())) return text.trim();
  throw new RerollError(`${JSON.stringify(text)} is not a namespace name: use a-z, 0-9 and "-".`);
}

export function httpUrl(text: string): URL {
  if (/^\s*https?:\/\//i.test(text) && URL.canParse(text)) return new URL(text);
  throw new RerollError("Write a URL such as http://127.0.0.1:8080.");
}

/** An API server's address, ready for a path to follow. Cloud consoles show it without a scheme. */
export function serverUrl(text: string): string {
  return httpUrl(text.includes("://") ? text : `https://${text.trim()}`).href.replace(/\/+$/, "");
}

export function token(text: string): string {
  if (/^[!-~]+$/.test(text.trim())) return text.trim();
  throw new RerollError("A token is one word of printable ASCII.");
}

/** Reads a variable. An empty one counts as unset, and an error names it. */
export function variable<T>(env: object, name: string, parse: (text: string) => T): T | undefined {
  const text = String(Reflect.get(env, name) ?? "");
  try {
    return text.trim() ? parse(text) : undefined;
  } catch (error) {
    throw error instanceof RerollError ? new RerollError(`${name} is invalid. ${error.message}`) : error;
  }
}

/** The token that a server demands. Where it is `exposed`, doing without one must be asked for. */
export function serverToken(
  given: string | undefined,
  exposed: boolean,
  noAuth: boolean,
): string | undefined {
  if (noAuth) return undefined;
  if (given || !exposed) return given;
  throw new RerollError(
    "Beyond loopback, reroll demands a bearer token. Set REROLL_AUTH_TOKEN, or --no-auth (REROLL_NO_AUTH=true) if the platform guards it.",
  );
}
