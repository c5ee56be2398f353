import { MIXED, type Span, type Timeline } from "../record/timeline.ts";
import { countOf } from "../sources/consumed.ts";
import { MISSING } from "../sources/read.ts";
import { SECOND, wholeSecond } from "../time.ts";
import type { DependencyFacts } from "./inputs.ts";

// Which content a dependency has had, and when. Kubernetes keeps no such history, so it is put together from what reroll
// has seen, the few minutes that the API server remembers, and the times in `managedFields`. Whatever those leave open is marked as such.

const MOST_SPANS = 12;
/** A record does not keep a time of 0. */
const NONE_CHECKED = SECOND;

type Seen = Omit<Timeline, "past" | "since" | "origin">;

function seenNow({
  digest,
  keys,
  version,
  whole,
  writtenAt,
  seenAt,
  required,
  createdAt,
  immutableSince,
}: DependencyFacts): Seen {
  const absent = (required && createdAt === undefined) || undefined;
  const immutable = immutableSince !== undefined || undefined;
  return {
    digest,
    keyCount: countOf(keys),
    version,
    whole,
    writtenAt: writtenAt ?? 0,
    seenAt,
    absent,
    immutable,
  };
}

/** Pods start without it. */
function isDoneWithout({ version, required, gone }: DependencyFacts): boolean {
  return version === MISSING && !required && !gone;
}

/** By when the last write to a consumed key was over. Its date has whole seconds. */
function writeEnd({ writtenAt, seenAt }: DependencyFacts): number {
  return writtenAt === null ? seenAt : Math.min(writtenAt + SECOND, seenAt);
}

/** Removing a key leaves no date. So any edit since the keys were written may have been one, and there may have been one more. */
function afterLastDate(dependency: DependencyFacts): Span[] {
  const { digest, version, writtenAt, editedAt, seenAt, fixedKeys, applied, origin } = dependency;
  if (origin?.dated || !editedAt) return [];
  const undated: Span = { digest, until: seenAt, unseen: true, undated: version };
  if (fixedKeys) return applied ? [{ ...undated, unlikely: true }] : [];
  const edited: Span = { digest, until: Math.min(editedAt + SECOND, seenAt), unseen: true };
  return editedAt === writtenAt ? [undated] : [edited, undated];
}

/** Leaves out the latest writes, which are known to have changed nothing in it. */
function atOrigin(dependency: DependencyFacts): DependencyFacts {
  const { version, writtenAt, editedAt, whole } = dependency.origin ?? dependency;
  return { ...dependency, version, writtenAt, editedAt, whole };
}

/** Adds the spans that reach further than the last. Beyond the limit, the oldest two become one that nobody saw. */
function extended(past: Span[], spans: Span[]): Span[] {
  const all = [...past];
  for (const span of spans) if (span.until > (all.at(-1)?.until ?? 0)) all.push(span);
  const [last, ...rest] = all.slice(-MOST_SPANS);
  return last && all.length > MOST_SPANS
    ? [{ until: last.until, digest: last.digest, unseen: true }, ...rest]
    : all;
}

/** Where none of its keys is there, it has no date of its own. They may have been removed at any time since the source was made. */
function withDates(dependency: DependencyFacts): DependencyFacts {
  const { keys, origin, createdAt, editedAt = createdAt } = dependency;
  return origin && createdAt && countOf(keys) === 0
    ? { ...dependency, writtenAt: createdAt, editedAt }
    : dependency;
}

/** All that the source itself tells. Before its last write, it may have had any content. */
export function firstTimeline(present: DependencyFacts): Timeline {
  const dependency = withDates(atOrigin(present));
  const { digest, version, writtenAt, createdAt, required, undated } = dependency;
  const unseen: Span = { digest, until: writeEnd(dependency), unseen: true };
  const tail = afterLastDate(dependency);
  // Applying a source together with its workload puts both into one second.
  const sinceMade = tail.length > 0 ? tail : [{ ...unseen, undated: version }];
  const spans =
    writtenAt === createdAt
      ? [{ ...unseen, until: createdAt, absent: required }, ...sinceMade]
      : [unseen, ...tail];
  const now = seenNow(present);
  const past = writtenAt !== null || undated || now.absent ? spans : [];
  const checkedUntil = isDoneWithout(present) ? NONE_CHECKED : undefined;
  return { ...now, since: writtenAt ?? 0, origin: version, checkedUntil, past: extended([], past) };
}

/** The watch's word can come after another event has found the write. */
function withStep(
  span: Span,
  { from, to, version }: NonNullable<DependencyFacts["step"]>,
  digest: string,
): Span {
  if (span.step === `${from}>${to}`)
    return { until: span.until, digest: span.digest === MIXED ? digest : span.digest, absent: span.absent };
  // A source can be missing more than once, so a step from there may be a later one.
  return from !== MISSING && span.step?.startsWith(`${from}>`) ? { ...span, after: version } : span;
}

/** A source can have come and gone while it was thought missing. So the starts that nobody has looked at stay open once it is there. */
function withUnchecked(before: Timeline, present: DependencyFacts): Timeline {
  const { digest, checkedUntil } = before;
  const { createdAt, seenAt, version } = atOrigin(present);
  if (checkedUntil === undefined || createdAt === undefined) return before;
  // With other content, the second in which it was made gets a span of its own.
  const until = digest === present.digest ? Math.min(createdAt + SECOND, seenAt) : createdAt;
  const spans: Span[] = [
    { digest, until: Math.min(checkedUntil, until) },
    { digest, until, unseen: true, unlikely: true },
  ];
  return { ...before, origin: version, past: extended(before.past, spans) };
}

/** From when each start has to be looked at, while an optional source is missing. The earlier ones are judged by the spans. */
function uncheckedFrom(before: Timeline, { digest, seenAt, step }: DependencyFacts): number {
  const foundAt = before.version && before.version !== MISSING ? wholeSecond(seenAt) : NONE_CHECKED;
  const from = before.checkedUntil ?? foundAt;
  if (step?.to !== MISSING) return from;
  // The watch's word of a deletion leaves no span of doubt, although it tells nothing of the time since.
  const leavesNoDoubt =
    step.from === before.version
      ? before.digest === digest
      : before.past.some((span) => span.step === `${step.from}>${MISSING}` && span.digest === digest);
  return leavesNoDoubt ? Math.min(from, wholeSecond(step.at + SECOND)) : from;
}

/** The timeline once the source has been read again. */
export function nextTimeline(before: Timeline, present: DependencyFacts): Timeline {
  const checkedUntil = isDoneWithout(present) ? uncheckedFrom(before, present) : undefined;
  const wasImmutable = present.version === MISSING ? (before.immutable ?? before.wasImmutable) : undefined;
  return { ...nextSpans(withUnchecked(before, present), present), checkedUntil, wasImmutable };
}

function nextSpans(before: Timeline, present: DependencyFacts): Timeline {
  const dependency = atOrigin(present);
  const { digest, version, step, seenAt, writtenAt, createdAt, whole, origin } = dependency;
  const now = seenNow(present);
  const past = before.past.map((span) => (step ? withStep(span, step, before.digest) : span));
  const same = digest === before.digest;
  if (dependency.delivered) return { ...now, since: before.since, past: [] };
  if (same && version === before.version) return { ...before, ...now, past };
  if (same && !before.version) {
    const first = firstTimeline(present);
    // An earlier version of reroll has followed it, and has kept no proof.
    const unproven = first.past.map((span) => ({ ...span, unlikely: true }));
    return { ...before, ...now, origin: first.origin, past: extended(past, unproven) };
  }

  const followed = step?.from === before.version;
  const oneStep = (followed && step.to === version) || origin?.previous === before.version;
  const knownUntil = Math.min(Math.max(before.seenAt, followed ? step.at : 0), seenAt);
  const known: Span = { digest: before.digest, until: knownUntil, absent: before.absent };
  const gap = (until: number): Span =>
    oneStep ? { ...known, until } : { ...known, until, unseen: true, step: `${before.version}>${version}` };
  const isKnown = (span: Span): boolean => span.digest === before.digest && !span.unseen;
  const tail = oneStep ? [] : afterLastDate(dependency).map((span) => ({ ...span, missed: true }));
  const timeline = (since: number, ...spans: Span[]): Timeline => ({
    ...before,
    ...now,
    since,
    origin: version,
    past: extended(past, [
      known,
      ...spans.map((span) => (followed && !isKnown(span) ? { ...span, after: step.version } : span)),
    ]),
  });

  const end = writeEnd(dependency);
  if (same) {
    if (oneStep || now.absent) return { ...before, ...now, past };
    const gaps = [gap(end), ...tail];
    if (origin?.replacedOther)
      return timeline(origin.dated ? end : seenAt, ...gaps.map((span) => ({ ...span, digest: MIXED })));
    // Its keys were written, and nothing at all differs. So something was changed, and changed back.
    const cameBack = whole === before.whole && (writtenAt ?? 0) > before.writtenAt;
    return cameBack
      ? timeline(end, { ...gap(end), digest: MIXED }, ...tail)
      : timeline(before.since, ...gaps);
  }
  // A pod that needs the source has got the last content, or has not started.
  if (now.absent) return timeline(seenAt, gap(seenAt));
  if (before.absent && writtenAt === createdAt && !dependency.remade?.hadOther)
    return timeline(end, { ...known, until: createdAt }, ...tail);

  const removed = now.keyCount < before.keyCount || Boolean(dependency.changes?.removed.length);
  const dated =
    writtenAt !== null && (oneStep ? writtenAt > before.writtenAt : !removed && end > before.seenAt);
  if (dated) return timeline(end, gap(writtenAt), { digest: MIXED, until: end }, ...tail);
  // A step that comes later can still tell which pods are older than the write.
  const undated: Span = { digest: MIXED, until: seenAt, ...(!followed && { step: `${before.version}>` }) };
  return timeline(seenAt, gap(oneStep ? knownUntil : seenAt - SECOND), undated);
}

/** The timeline for one key that is there and has a date. Of the undated writes, only one in its date's own second can have changed it. */
export function ofDatedKey(timeline: Timeline): Timeline {
  const past = timeline.past.map((span, i, all) =>
    span.undated && !span.missed
      ? { ...span, until: Math.min(span.until, (all[i - 1]?.until ?? 0) + SECOND) }
      : span,
  );
  return { ...timeline, past };
}
