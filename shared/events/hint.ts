import { isObjectName } from "../kube/resources.ts";

/** The CloudEvents extension that carries the hint. */
export const HINT_ATTRIBUTE = "rerollconsumers";

/** A workload that consumes a source, or without `name` a kind that has some. */
export interface Hint {
  apiVersion: string;
  kind: string;
  name?: string | undefined;
}

/** Up to here, getting each by name costs less than one list. */
const MOST_NAMED = 4;
const LONGEST_HINT = 2048;

export function formatHint(consumers: Hint[]): string {
  const named = consumers.length <= MOST_NAMED;
  return [
    ...new Set(consumers.map(({ apiVersion, kind, name }) => `${apiVersion}:${kind}:${named ? name : ""}`)),
  ].join();
}

/** A hint that cannot be read is no hint. */
export function parseHint(text: string | undefined): Hint[] | undefined {
  if (!text || text.length > LONGEST_HINT) return undefined;
  const hints = text.split(",").map((entry) => {
    const [apiVersion = "", kind = "", name] = entry.split(":");
    return { apiVersion, kind, name: name || undefined };
  });
  return hints.every(({ kind, name }) => kind && (!name || isObjectName(name))) ? hints : undefined;
}
