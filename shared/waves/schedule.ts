import { conditionAfter } from "../record/record.ts";
import type { SourceSpec, SourceStatus, Ticket } from "../record/source-record.ts";
import { askedHalt } from "../record/source-record.ts";
import { needsFix } from "../record/state.ts";
import { pollAt, SECOND } from "../time.ts";
import type { Situation } from "./admit.ts";
import { admit } from "./admit.ts";
import { describeProgress, nextChanges } from "./change.ts";
import type { Consumer, Queue } from "./consumer.ts";
import { haltOn, nextHalts } from "./halts.ts";
import type { News } from "./news.ts";
import { newsOf } from "./news.ts";
import { Tally } from "./tally.ts";
import { isAwaited, LAPSE, stands } from "./tickets.ts";

/** The first wave waits so long for all consumers to have seen the change, so that it can choose among them. */
const PATIENCE = 2 * SECOND;
/** After a list of the consumers, the next waits this long for each of them. So the work stays in step with their number. */
const REST_FOR_EACH = 4;
const FIRST_POLL = 30 * SECOND;
const MOST_TOLD = 50;

export interface Schedule {
  status: SourceStatus;
  /** The consumers that are to be looked at, since the record now says something else to them. */
  wake: Consumer[];
  news: News[];
}

/** Until when the first wave waits for consumers that are settling, or have not seen the source's present version. */
function gatheredAt({ queue, consumers, tally }: Situation): number {
  const waiting = consumers.filter(({ waits }) => waits === "here");
  const isBegun = waiting.every(({ owes }) => owes.every((value) => tally.of(value).soaked > 0));
  const isLate = ({ state, version, namespace }: Consumer): boolean =>
    state.change.phase === "Settling" ||
    (namespace === waiting[0]?.namespace && version !== waiting[0].version);
  return queue.source && !isBegun && consumers.some(isLate)
    ? Math.min(...waiting.map(({ since }) => since)) + PATIENCE
    : 0;
}

/** No event need tell when a ticket lapses or a wake-up was lost. So an unfinished change is polled, less and less often. */
function pollOf(
  { change, tickets }: SourceStatus,
  isBusy: boolean,
  before: number | undefined,
  now: number,
): number | undefined {
  if (tickets.length === 0 && !isBusy) return undefined;
  const lapses = tickets.map(({ at }) => at + LAPSE).filter((at) => at > now);
  const isMoving = !change || change.state === "rolling";
  const poll = Math.min(isMoving ? now + FIRST_POLL : pollAt(now, change.since, FIRST_POLL), ...lapses);
  return before && before > now && before <= poll ? before : Math.ceil(poll);
}

/** The status with what follows from its change, for `kubectl get` and `kubectl wait`. */
function withSummary(status: SourceStatus, now: number): SourceStatus {
  const { change, conditions } = status;
  const state = change?.state ?? "idle";
  const told = {
    reason: state.replace(/^./, (letter) => letter.toUpperCase()),
    message: change ? describeProgress(change) : "",
  };
  const isReady = ["idle", "done", "withdrawn"].includes(state);
  return {
    ...status,
    state,
    progress: change && `${change.done}/${change.total}`,
    conditions: [
      conditionAfter(conditions, { type: "Ready", status: isReady ? "True" : "False", ...told }, now),
      ...(state === "halted" || state === "failed"
        ? [conditionAfter(conditions, { type: "Stalled", status: "True", ...told }, now)]
        : []),
    ],
  };
}

/** The consumers' own notes of a node's copy go with their records, and the copy may outlast those. */
function copiedAt({ source }: Queue, consumers: Consumer[], before: SourceStatus): number | undefined {
  const noted = consumers.filter(({ state }) => source && state.nodeCopies.cached?.causes.includes(source));
  return Math.max(before.copiedAt ?? 0, ...noted.map(({ changedAt }) => changedAt)) || undefined;
}

function holdersOf(tickets: Ticket[], consumers: Consumer[]): Consumer[] {
  const byUid = new Map(tickets.map((ticket) => [ticket.uid, ticket]));
  return consumers.filter((each) => {
    const ticket = byUid.get(each.uid);
    return ticket && each.waits === "here" && isAwaited(ticket, each);
  });
}

/**
 * Picks who may go now, from a SourceRecord and the records of all its consumers. It is pure: no clock, no cluster, no source value.
 *
 * @example
 * const { status, wake } = schedule(queue, record.spec, record.status, consumers, now);
 * // Store `status` under the record's resource version, and then look at `wake`.
 */
export function schedule(
  queue: Queue,
  spec: SourceSpec,
  before: SourceStatus,
  consumers: Consumer[],
  now: number,
): Schedule {
  const halts = queue.source
    ? nextHalts(queue, consumers, [...before.halts, ...askedHalt(spec, before, queue.namespace)], spec, now)
    : [];
  const known = { queue, consumers, halts, now, tally: new Tally(consumers, spec) };
  const { change: found, history } = nextChanges(known, before);
  const news = found ? newsOf(known, found) : [];
  const isPromoted =
    found?.promoted || (spec.promote?.change === found?.id && spec.promote?.at !== before.handled.promote);
  const change = found && {
    ...found,
    promoted: isPromoted || undefined,
    told: [...found.told, ...news.map(({ tag }) => tag)].slice(-MOST_TOLD),
  };
  const situation = { ...known, promoted: change?.promoted ? change.values : [] };
  const gathered = gatheredAt(situation);
  const admission = admit(situation, before, now < gathered);
  const handled = {
    freeze: spec.freeze?.at,
    resume: spec.resume?.at,
    fail: spec.fail?.at,
    promote: spec.promote?.at,
  };
  // Nobody is lined up until the first roll has begun, since its notification needs a list of all consumers.
  const next = change?.done === 0 && change.rolling === 0 ? [] : admission.next;
  const status = {
    ...before,
    ...admission,
    next,
    halts,
    change,
    history,
    handled,
    copiedAt: copiedAt(queue, consumers, before),
    restUntil: now + REST_FOR_EACH * consumers.length,
  };
  const isBusy =
    consumers.some(
      ({ waits, inFlight, state }) => waits || inFlight || state.change.gate?.reason === "Halted",
    ) || change?.state === "rolling";

  const latest = consumers.find(({ waits }) => waits === "here");
  const needsLook = (each: Consumer): boolean => {
    const { gate } = each.state.change;
    const isHeld = haltOn(each, halts) !== undefined;
    if (each.waits) return isHeld && !needsFix(each.state);
    if (gate?.reason === "Malformed") return spec.resume?.at !== before.handled.resume;
    if (gate?.reason === "Halted")
      return (
        !isHeld && (haltOn(each, before.halts) !== undefined || spec.resume?.at !== before.handled.resume)
      );
    // Others wait for it, and it may have missed the event of the latest change.
    return (
      each.slot !== undefined &&
      each.namespace === latest?.namespace &&
      Number(each.version) < Number(latest.version)
    );
  };
  return {
    status: withSummary(
      { ...status, due: now < gathered ? gathered : pollOf(status, isBusy, before.due, now) },
      now,
    ),
    wake: [...holdersOf(status.tickets, consumers), ...consumers.filter(needsLook)],
    news,
  };
}

/** The workloads whose records `moveUp` needs. */
export function inLine({ tickets, next }: SourceStatus): string[] {
  return [...tickets, ...next.slice(0, tickets.length)].map(({ uid }) => uid);
}

/**
 * Under a cap, gives the ticket of each roll that has passed to the next in line. That takes only the records that are
 * `inLine`. If anything else has happened, it gives `undefined`, and `schedule` has to see them all.
 */
export function moveUp(
  queue: Queue,
  before: SourceStatus,
  listed: Consumer[],
  now: number,
): Schedule | undefined {
  const next = [...before.next];
  const tickets: Ticket[] = [];
  for (const ticket of before.tickets) {
    const holder = listed.find(({ uid }) => uid === ticket.uid);
    if (!holder) return undefined;
    const isOwed = holder.owes.length > 0 || holder.waits !== undefined;
    if (isOwed ? stands(ticket, holder, now) : holder.inFlight) {
      tickets.push(ticket);
      continue;
    }
    const place = next.findIndex(({ pool }) => pool === ticket.pool);
    const successor = listed.find(({ uid }) => uid === next[place]?.uid);
    if (isOwed || holder.slot || (queue.source && !holder.soaked) || successor?.waits !== "here")
      return undefined;
    tickets.push(...next.splice(place, 1).map((each) => ({ ...each, at: now })));
  }
  const passed = before.next.length - next.length;
  const change = before.change && {
    ...before.change,
    done: before.change.done + passed,
    queued: Math.max(0, before.change.queued - passed),
  };
  const status = { ...before, tickets, next, change };
  return {
    status: withSummary({ ...status, due: pollOf(status, true, before.due, now) }, now),
    wake: holdersOf(tickets, listed),
    news: [],
  };
}
