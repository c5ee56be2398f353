import * as z from "zod";
import { RerollError } from "../../shared/errors.ts";
import { parseSelector } from "../../shared/policy/annotations.ts";
import { CHANGE_DUE, SOURCE_CHANGED, SWEEP, WORKLOAD_CHANGED } from "../../shared/reconcile/event.ts";
import { sourceId } from "../../shared/sources/source.ts";
import { HOUR, parseDuration, SECOND, wholeSecond } from "../../shared/time.ts";
import { traceIn } from "../../shared/trace.ts";
import { BUILT_IN_KINDS } from "../../shared/workloads/kinds.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import { type Input, timeOf } from "./input.ts";

export interface Filter {
  cluster?: string;
  namespace?: string;
  /** `kind/name`, or a name of any kind. */
  workload?: string;
  source?: string;
  /** A trace ID, or how it begins. */
  change?: string;
  /** The further traces that it has been found to stand for. */
  aliases?: Set<string>;
  since?: number;
  until?: number;
}

export function workloadFilter(text: string): string {
  const named = BUILT_IN_KINDS.parseName(text);
  if (named || !text.includes("/")) return named ? workloadId(named) : text;
  // A journal can have custom kinds, which are known by their own name only.
  if (/^[\w.-]+\/[a-z0-9.-]+$/.test(text)) return text.toLowerCase();
  throw new RerollError("Write KIND/NAME, such as deploy/api.");
}

export function sourceFilter(text: string): string {
  const source = parseSelector(text);
  if (text.includes("/") && (!source || source.key))
    throw new RerollError("Write secret/NAME or configmap/NAME.");
  return source ? sourceId(source) : text;
}

/** An audit ID with its dashes does as well, and so does a `traceparent`. */
export function changeFilter(text: string): string {
  const digits = text
    .trim()
    .replace(/^00-(\w{32})-\w{16}-\w\w$/, "$1")
    .replaceAll("-", "")
    .toLowerCase();
  if (/^[0-9a-f]{6,32}$/.test(digits)) return digits;
  throw new RerollError(
    "Write a change's trace ID, or its first six digits or more. reroll history -o wide shows it.",
  );
}

/** An audit record's ID also stands for the change whose author it names, even if that had a trace by then. */
export function tracesBehind(input: Input, change: string): string[] {
  if (!("record" in input) || "asRecorded" in input.record) return [];
  const { trigger, snapshot } = input.record;
  if (trigger.type !== SOURCE_CHANGED) return [];
  const dependency = snapshot.dependencies.find(({ source }) => source === sourceId(trigger.data));
  const isAuthors = trigger.data.writes?.some(
    ({ actor, trace }) => actor === dependency?.actor && trace?.startsWith(change),
  );
  return isAuthors && dependency?.trace ? [dependency.trace] : [];
}

function tracesOf(input: Input): (string | undefined)[] {
  const event = "record" in input ? input.record.trigger : input.event;
  const writes = (event.type === SOURCE_CHANGED && event.data.writes) || [];
  const own = "record" in input ? input.record.traces : writes.map(({ trace }) => trace);
  return [traceIn(event.traceparent), ...(own ?? [])];
}

/** A duration is that long ago. A time with no zone is in UTC, as the timeline is. */
export function timeFilter(text: string): number {
  const ago = parseDuration(text.replace(/^\s*(\d+)d/, (_all, days) => `${24 * days}h`));
  if (ago !== undefined) return Date.now() - ago;
  const [, date, clock = "00:00", zone = "Z"] =
    /^(\d{4}-\d\d-\d\d)(?:[T ]([\d:.]+) ?(Z|[+-]\d\d:\d\d)?)?$/i.exec(text.trim()) ?? [];
  const time = z.iso.date().safeParse(date).success
    ? Date.parse(`${date}T${clock}${zone.toUpperCase()}`)
    : Number.NaN;
  if (Number.isNaN(time))
    throw new RerollError("Write a time such as 2030-01-31T14:00:00Z, or how long ago, such as 90m.");
  return time;
}

/** The timeline shows whole seconds, so the end of a range takes in all of its second. A date takes in its day. */
export function untilFilter(text: string): number {
  const time = timeFilter(text);
  if (z.iso.date().safeParse(text.trim()).success) return time + 24 * HOUR - 1;
  return time === wholeSecond(time) ? time + SECOND - 1 : time;
}

function subjects(input: Input): { namespace: string | undefined; workloads: string[]; sources: string[] } {
  if ("record" in input) {
    const { workload, snapshot } = input.record;
    const sources = snapshot.dependencies.map(({ source }) => source);
    return {
      namespace: workload.namespace,
      workloads: [workloadId(workload)],
      sources,
    };
  }
  const { type, data } = input.event;
  const ids = type === SWEEP ? [] : [type === CHANGE_DUE ? data.source : workloadId(data)];
  return {
    namespace: data.namespace,
    workloads: type === WORKLOAD_CHANGED ? ids : [],
    sources: type === SOURCE_CHANGED || type === CHANGE_DUE ? ids : [],
  };
}

export function passes(
  input: Input,
  { cluster, namespace, workload, source, change, aliases, since, until }: Filter,
): boolean {
  const about = subjects(input);
  const names = (wanted: string | undefined, ids: string[]): boolean =>
    !wanted || ids.some((id) => id === wanted || id.endsWith(`/${wanted}`));
  const time = timeOf(input);
  return (
    (!cluster || ("record" in input ? input.record : input.event).cluster === cluster) &&
    (!namespace || (about.namespace ?? namespace) === namespace) &&
    names(workload, about.workloads) &&
    names(source, about.sources) &&
    (!change || tracesOf(input).some((trace) => trace?.startsWith(change) || aliases?.has(trace ?? ""))) &&
    (since === undefined || time >= since) &&
    (until === undefined || time <= until)
  );
}
