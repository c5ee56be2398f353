import { matchesLabels, type Requirement } from "../kube/selector.ts";
import { ALLOW_NAMESPACES, IGNORE, MAX_IN_FLIGHT, SETTLE } from "../names.ts";
import type { Dependency } from "../sources/dependency.ts";
import type { Source } from "../sources/read.ts";
import { sourceId } from "../sources/source.ts";
import { parseSettle, SETTLE_ADVICE } from "./annotation-reader.ts";
import { parseBoolean, splitList } from "./annotations.ts";
import type { PolicyOptions } from "./policy.ts";
import { reloaderMarks } from "./reloader.ts";

export interface SourceOptions extends PolicyOptions {
  /** Only sources with these labels roll anything. */
  resourceLabelSelector?: Requirement[] | undefined;
}

/** What a source's own metadata means for one of its consumers. */
export interface SourcePolicy {
  /** Why its changes roll nothing, if they do not. */
  ignored: string | undefined;
  maxInFlight: string | undefined;
  settle: number | undefined;
  mistakes: string[];
}

/** How many of a source's consumers may roll at once, or `undefined` if the text is no such limit. */
export function inFlightLimit(text: string, consumers: number): number | undefined {
  const [, amount, percent] = /^(\d{1,9}) ?(%)?$/.exec(text.trim()) ?? [];
  const value = Number(amount);
  if (!(value > 0) || (percent && value > 100)) return undefined;
  return percent ? Math.max(1, Math.floor((consumers * value) / 100)) : value;
}

export function allows(source: Source | undefined, namespace: string): boolean {
  return splitList(source?.annotations[ALLOW_NAMESPACES] ?? "").some(
    (entry) => entry === namespace || entry === "*",
  );
}

/** A source's annotation is never quoted: somebody may have put a value there. */
export function sourcePolicy(
  dependency: Dependency,
  source: Source | undefined,
  options: SourceOptions,
): SourcePolicy {
  const id = sourceId(dependency);
  const {
    [IGNORE]: ignore,
    [MAX_IN_FLIGHT]: limit,
    [SETTLE]: quiet,
  } = { ...source?.labels, ...source?.annotations };
  const marks = reloaderMarks(source?.annotations ?? {}, options);
  const counted = dependency.references.filter(({ consumed }) => consumed);
  const ignored =
    ((parseBoolean(ignore) || marks.ignored) && "the source is ignored") ||
    (source &&
      !matchesLabels(options.resourceLabelSelector, source.labels) &&
      "the source is outside --resource-label-selector") ||
    (!marks.marked &&
      counted.length > 0 &&
      counted.every(({ ifMarked }) => ifMarked) &&
      "the source lacks Reloader's match annotation");

  const mistakes: string[] = [];
  if (ignore !== undefined && parseBoolean(ignore) === undefined)
    mistakes.push(`${IGNORE} on ${id} has no effect. Write "true" or "false".`);
  const settle = parseSettle(quiet);
  if (quiet && settle === undefined) mistakes.push(`${SETTLE} on ${id} ${SETTLE_ADVICE}.`);
  const valid = limit && inFlightLimit(limit, 1);
  if (limit && !valid)
    mistakes.push(
      `${MAX_IN_FLIGHT} on ${id} counts as "1". Write a number above 0, or a share such as "25%".`,
    );
  return {
    ignored: ignored || undefined,
    maxInFlight: valid ? limit.trim() : limit && "1",
    settle,
    mistakes,
  };
}
