import type { Has } from "../record/state.ts";
import type { Span, Timeline } from "../record/timeline.ts";
import { MINUTE, SECOND, wholeSecond } from "../time.ts";
import type { DependencyFacts, PodEvidence } from "./inputs.ts";

// What one pod has of one dependency. Every answer that reroll gives about pods comes from `podHas`.

/** The longest that a mounted file lags by default. The kubelet syncs a pod every 60 to 90 s, and its cache may be a little behind. */
export const KUBELET_DELAY = 2 * MINUTE;
/** Dates that are closer than this may be in the wrong order. */
const NEAR = 2 * SECOND;

type Content = Pick<DependencyFacts, "source" | "digest" | "declared" | "watched">;

export type Placement = NonNullable<PodEvidence["placed"]>[string];

/** A pod, as a reader of one source. */
type Reader = PodEvidence & { placement: Placement | undefined };

/** The pod read the source at some time from `from` on, and before `to`. A container got it at `start`. */
interface Read {
  from: number;
  to: number;
  start?: number;
}

/** Enough to tell a workload's pods apart. */
export const podTag = ({ uid }: Pick<PodEvidence, "uid">): string => uid.slice(0, 8);

export function worst(answers: Has[]): Has {
  return (["older", "unknown", "unproven"] as const).find((each) => answers.includes(each)) ?? "present";
}

/** Whether anything speaks against it. */
export const isInDoubt = (has: Has): boolean => has === "older" || has === "unknown";

/** A container gets its variables when it starts. A volume is filled earlier, before the image is pulled. */
function readsAtStart(pod: PodEvidence, asFiles: boolean, now: number): Read[] {
  if (pod.starts.length === 0) return asFiles && pod.scheduled ? [{ from: pod.madeAt, to: now + 1 }] : [];
  return pod.starts.map((start) => {
    const from = Math.max(pod.madeAt, asFiles ? start - (pod.kubeletDelay ?? KUBELET_DELAY) : start);
    return { from, to: Math.max(from + 1, start + SECOND), start };
  });
}

/** Whether a read may have fallen into a span, which begins at `from`. */
function fallsInto(read: Read, pod: Reader, from: number, span: Span, next: Span | undefined): boolean {
  // A container that starts again finds the files that its pod has had before, and so may one that starts late.
  if (span.absent && !pod.restarted && !(span.unseen && pod.placement === "before")) {
    if (read.start === undefined || read.start < from) return false;
    const start = Math.max(read.start, pod.madeAt);
    return start + SECOND <= span.until || (start < span.until && pod.placement !== "after");
  }
  // A pod's version can show that a read came before its date, but only until the pod is written to again.
  const wasSharpened = next?.after !== undefined && span.suspects?.includes(podTag(pod));
  if (read.to <= from || read.from >= span.until + (wasSharpened ? NEAR : 0)) return false;
  const isClose = span.undated !== undefined || read.from >= wholeSecond(span.until - 1);
  if (!isClose) return true;
  return span.suspects ? span.suspects.includes(podTag(pod)) : pod.placement !== "after";
}

/** Where the times are close, a pod that has not changed since before a write shows that its containers started first. */
function sharpened(read: Read, pod: PodEvidence, past: Span[]): Read {
  const isNear = (at: number): boolean => at < read.to && at > read.from - NEAR;
  const before = past.find(({ until }, i) => pod.version < (past[i + 1]?.after ?? 0) && isNear(until));
  return before && read.start !== undefined
    ? { ...read, from: Math.min(read.from, before.until - 1), to: before.until }
    : read;
}

/** A read that is known to have come after a span, although its date is in it, belongs to what followed. */
function spansOfRead(read: Read, pod: Reader, past: Span[]): Span[] {
  const found: Span[] = [];
  let { to } = read;
  for (const [i, span] of past.entries()) {
    const from = past[i - 1]?.until ?? 0;
    if (fallsInto({ ...read, to }, pod, from, span, past[i + 1])) found.push(span);
    else if (to > from && read.from < span.until) to = Math.max(to, span.until + 1);
  }
  return found;
}

function spansOf(reads: Read[], pod: Reader, { past }: Timeline): Span[] {
  return [...new Set(reads.flatMap((read) => spansOfRead(sharpened(read, pod, past), pod, past)))];
}

/** The spans of time from which a pod may have its content. */
export function spansRead(
  evidence: PodEvidence,
  dependency: Content,
  timeline: Timeline,
  now: number,
): Span[] {
  const pod = { ...evidence, placement: evidence.placed?.[dependency.source] };
  const live = pod.uses[dependency.source]?.live ?? (dependency.declared ? "files" : undefined);
  if (!live) return [];
  const starts = (!dependency.declared && pod.uses[dependency.source]?.starts) || pod.starts;
  const atStart = readsAtStart({ ...pod, starts }, live !== "variables" || dependency.declared === true, now);
  // An app that watches its files may have taken any content since, and nothing confirms that it has let go of it.
  const watches = dependency.watched && live !== "variables";
  const own = [
    ...atStart,
    ...(watches ? starts.map((start) => ({ from: Math.max(pod.madeAt, start), to: now + 1 })) : []),
  ];
  const { reloadedAt } = timeline;
  if (!reloadedAt || pod.madeAt > reloadedAt || own.length === 0) return spansOf(own, pod, timeline);

  // Until a reload is confirmed, the app may or may not have read its files again.
  if (!(pod.reloadedBy && pod.reloadedBy >= reloadedAt))
    return spansOf([...own, { from: reloadedAt, to: now + 1 }], pod, timeline);
  const since = own
    .filter(({ to }) => to > reloadedAt)
    .map((read) => ({ ...read, from: Math.max(read.from, reloadedAt) }));
  // Unlike a start, a reload has an exact date, so it reads nothing that was over by then.
  const reloaded = spansOf([{ from: reloadedAt, to: pod.reloadedBy + 1 }, ...since], pod, timeline).filter(
    ({ until }) => until > reloadedAt,
  );
  // A reload proves nothing about variables, which are read only at the start.
  // If it was only sent, it proves nothing about the files either.
  const doubted = spansOf(own, pod, timeline).filter(
    ({ unseen }) => pod.sent || (unseen && live !== "files"),
  );
  const unconfirmed = doubted.map((span) => (pod.sent ? { until: span.until } : span));
  return [...reloaded, ...unconfirmed.map((span) => ({ ...span, digest: timeline.digest, unseen: true }))];
}

/**
 * Until when a pod's mounted files may hold another content, whatever it read at its start. Its app may read them at any
 * time, and a container that starts again will. It is 0 if they cannot.
 */
export function refreshedBy(
  pod: PodEvidence,
  { source, digest }: Content,
  timeline: Timeline,
  now: number,
): number {
  const { live = "variables" } = pod.uses[source] ?? {};
  if (live === "variables" || !pod.scheduled) return 0;
  const { past, reloadedAt = Infinity } = timeline;
  const arrivedBy = (pod.reloadedBy ?? 0) >= reloadedAt ? reloadedAt : 0;
  const life = { from: pod.madeAt, to: now + 1 };
  const mayDiffer = (span: Span): boolean =>
    span.digest !== digest || Boolean(span.unseen && !span.unlikely && (!span.undated || span.missed));
  // While a source is missing, its files stay as they were.
  const replacedAt = (span: Span, next = past[past.indexOf(span) + 1]): number =>
    next?.absent ? replacedAt(next) : span.until;
  const ends = spansOf([life], { ...pod, placement: pod.placed?.[source] }, timeline)
    .filter((span) => !span.absent && span.until > arrivedBy && mayDiffer(span))
    .map((span) => replacedAt(span) + (pod.kubeletDelay ?? KUBELET_DELAY));
  return Math.max(0, ...ends.filter((end) => end > now));
}

export function withPlacement(pod: PodEvidence, { source }: Content, placement: Placement): PodEvidence {
  return { ...pod, placed: { ...pod.placed, [source]: placement } };
}

/** A missing source has no version that would show whether it has come and gone. So each start has to be looked at. */
export function isUnchecked(pod: PodEvidence, { source }: Content, { checkedUntil }: Timeline): boolean {
  return (
    checkedUntil !== undefined &&
    pod.uses[source]?.live !== undefined &&
    (!pod.name || pod.starts.some((start) => start >= checkedUntil))
  );
}

/** Whether it matters which came first, the pod or the source's write. */
export function hangsOnPlacement(
  pod: PodEvidence,
  dependency: Content,
  timeline: Timeline,
  now: number,
): boolean {
  const spansIf = (placement: Placement): string =>
    spansRead(withPlacement(pod, dependency, placement), dependency, timeline, now)
      .map(({ until }) => until)
      .join();
  return (
    isUnchecked(pod, dependency, timeline) ||
    (timeline.past.length > 0 && spansIf("before") !== spansIf("after"))
  );
}

/** What a pod has if it read the source in this span. */
export function hasFrom(span: Span, pod: PodEvidence, { source, digest }: Content): Has {
  if (span.digest !== digest) return "older";
  if (!span.unseen) return "present";
  const isEarlier = pod.placed?.[source] === "before" || pod.version < Number(span.undated);
  return span.unlikely || (span.undated && !span.missed && !isEarlier) ? "unproven" : "unknown";
}

/**
 * What a pod has of a dependency: by the pin that it names, by when it read the source against the contents that the
 * source has had, and by a confirmed reload. A pod that has yet to read it will get the present content.
 */
export function podHas(pod: PodEvidence, dependency: Content, timeline: Timeline, now: number): Has {
  const placement = isUnchecked(pod, dependency, timeline) ? pod.placed?.[dependency.source] : "after";
  return worst([
    pod.uses[dependency.source]?.pin ?? "present",
    pod.uses[dependency.source]?.copy ?? "present",
    placement ? ({ before: "unknown", after: "present" } as const)[placement] : "unproven",
    refreshedBy(pod, dependency, timeline, now) > 0 ? "unproven" : "present",
    ...spansRead(pod, dependency, timeline, now).map((span) => hasFrom(span, pod, dependency)),
  ]);
}
