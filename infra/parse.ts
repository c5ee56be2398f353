import * as z from "zod";
import { utf8 } from "../shared/bytes.ts";
import { RerollError } from "../shared/errors.ts";
import { tryJson } from "../shared/json.ts";
import { isNamespaceName, isObjectName } from "../shared/kube/resources.ts";
import { parseLabelSelector, type Requirement } from "../shared/kube/selector.ts";
import { parseSelector, splitList } from "../shared/policy/annotations.ts";
import type { Check } from "../shared/policy/checks.ts";
import { ALERTS } from "../shared/policy/checks.ts";
import { PEERS, type Peer } from "../shared/policy/peers.ts";
import { SOURCE_RESOURCES, type SourceKind, sourceId } from "../shared/sources/source.ts";
import { HOUR, LONGEST_SETTING, parseDuration, SECOND } from "../shared/time.ts";
import type { CustomKind } from "../shared/workloads/kinds.ts";

// How the values in settings-table.ts are written, alike as flags and as variables. Errors say how to write it.

export function duration(text: string, shortest = 0): number {
  const value = parseDuration(text);
  if (value === undefined)
    throw new RerollError("Write a duration with its unit, such as 0s, 500ms or 1m30s.");
  if (value < shortest || value > 24 * HOUR)
    throw new RerollError(`It must be from ${shortest / SECOND}s to 24h.`);
  return value;
}

export function lifetime(text: string): number {
  const value = parseDuration(text) ?? 0;
  if (value >= 5 * SECOND && value <= LONGEST_SETTING) return value;
  throw new RerollError("Write a duration from 5s to 8760h.");
}

export function objectName(text: string): string {
  if (isObjectName(text.trim())) return text.trim();
  throw new RerollError(`${JSON.stringify(text)} is not an object's name: use a-z, 0-9, "-" and ".".`);
}

export function clusterName(text: string): string {
  if (/^\P{C}{1,100}$/u.test(text.trim())) return text.trim();
  throw new RerollError("Write a name of up to 100 characters, on one line.");
}

export function clusterNames(text: string): string[] {
  const names = [...new Set(splitList(text).map(clusterName))];
  if (names.length > 0) return names;
  throw new RerollError("Name some contexts, such as staging,prod-eu.");
}

export function fleetKey(text: string): Uint8Array {
  if (text.trim().length >= 32) return utf8(text.trim());
  throw new RerollError("Write 32 random characters or more, as from openssl rand -hex 32.");
}

export function userName(text: string): string {
  if (/^[ -~]+$/.test(text.trim())) return text.trim();
  throw new RerollError("Write a name in printable ASCII.");
}

export function integer(text: string, min: number, max: number): number {
  const value = /^\d+$/.test(text.trim()) ? Number(text) : Number.NaN;
  if (value >= min && value <= max) return value;
  throw new RerollError(`Write a whole number from ${min} to ${max}.`);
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

export function lowerCaseList(text: string): string[] {
  return list(text.toLowerCase());
}

export function someOf<T extends string>(text: string, choices: readonly T[]): T[] {
  return list(text).map((word) => oneOf(word, choices));
}

export function namespace(text: string): string {
  if (isNamespaceName(text.trim())) return text.trim();
  throw new RerollError(`${JSON.stringify(text)} is not a namespace name: use a-z, 0-9 and "-".`);
}

export function namespaces(text: string): string[] {
  return list(text).map(namespace);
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

/** One or more, with white space between them. A lone `#` begins a comment. */
export function tokens(text: string): string[] {
  return text
    .replace(/(?<!\S)#(?!\S).*/g, "")
    .trim()
    .split(/\s+/)
    .map(token);
}

export function compat(text: string): Peer[] {
  if (["off", "false"].includes(lowerCaseList(text).join())) return [];
  return someOf(text.toLowerCase(), [...PEERS, "none"]).filter((word) => word !== "none");
}

export function selector(text: string): Requirement[] {
  const requirements = parseLabelSelector(text);
  if (requirements) return requirements;
  throw new RerollError('Write a label selector, such as "team=shop,tier in (web,api),!legacy".');
}

export function sourceKinds(text: string): SourceKind[] {
  const byPlural = new Map(
    Object.entries(SOURCE_RESOURCES).map(([kind, { plural }]) => [plural, kind as SourceKind]),
  );
  const kinds = someOf(text.toLowerCase(), [...byPlural.keys()]).flatMap((word) => byPlural.get(word) ?? []);
  if (kinds.includes("ConfigMap") && kinds.includes("Secret"))
    throw new RerollError("Leave at least one of configmaps and secrets.");
  return kinds;
}

export function customKinds(text: string): CustomKind[] {
  return list(text).map((entry) => {
    const [, apiVersion, kind, plural, path = "spec.template"] =
      /^([a-z0-9][-a-z0-9.]*\/v\w+)\/([A-Z]\w*)(?:\/([a-z0-9-]+))?(?:=\.?([\w-]+(?:\.[\w-]+)*))?$/.exec(
        entry,
      ) ?? [];
    if (apiVersion && kind) return { apiVersion, kind, plural, templatePath: path.split(".") };
    throw new RerollError("Write GROUP/VERSION/KIND=PATH, such as example.com/v1/Worker=spec.template.");
  });
}

export function sharedSources(text: string): { source: string; limit: number }[] {
  return list(text.replace(/\s*=\s*/g, "=")).map((entry) => {
    const [, name = "", limit] = /^([^=]+)=(\d{1,4})$/.exec(entry) ?? [];
    const source = parseSelector(name);
    if (source && !source.key && Number(limit) > 0) return { source: sourceId(source), limit: Number(limit) };
    throw new RerollError(
      "Write each source with how many consumers may roll at once, such as configmap/ca-bundle=2.",
    );
  });
}

/** Takes `NAME=QUERY`, or several as a JSON object. */
export function checks(text: string): Check[] {
  const several = z.record(z.string(), z.string()).safeParse(tryJson(text)).data;
  const [, name = "", query = ""] = /^\s*([^=\s]+)\s*=(?![=~])(.*)$/s.exec(text) ?? [];
  return Object.entries(several ?? { [name]: query }).map(([given, query]) => {
    const name = given.toLowerCase();
    if (name === ALERTS || name === "none") throw new RerollError(`Write another name than ${name}.`);
    if (/^[a-z0-9][\w.-]{0,62}$/.test(name) && query.trim()) return { name, query: query.trim() };
    throw new RerollError(
      `Write NAME=QUERY, such as 'errors=rate(errors_total{namespace="$namespace",pod=~"$pods"}[1m]) > 0'.`,
    );
  });
}

export function annotationKey(text: string): string {
  if (/^([a-z0-9.-]+\/)?[\w.-]+$/.test(text.trim())) return text.trim();
  throw new RerollError("Write an annotation's key, such as example.com/auto.");
}

/** Reads `text`. An error says where it came from. */
export function named<T>(name: string, text: string, read: (text: string) => T): T {
  try {
    return read(text);
  } catch (error) {
    throw error instanceof RerollError ? new RerollError(`${name} is invalid. ${error.message}`) : error;
  }
}

/** Reads a variable. An empty one counts as unset. */
export function variable<T>(env: object, name: string, read: (text: string) => T): T | undefined {
  const text = String(Reflect.get(env, name) ?? "");
  // Kubernetes sets REROLL_PORT=tcp://… in every pod beside a Service named reroll.
  const isServiceLink = name.endsWith("PORT") && text.startsWith("tcp://");
  return text.trim() && !isServiceLink ? named(name, text, read) : undefined;
}
