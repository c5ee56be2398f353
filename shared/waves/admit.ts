import { inFlightLimit } from "../policy/waves.ts";
import type { Halt, SourceStatus, Ticket } from "../record/source-record.ts";
import { SHARED, spansNamespaces } from "../record/source-record.ts";
import { needsFix } from "../record/state.ts";
import { isLump, overlaps } from "../record/values.ts";
import type { Consumer, Queue } from "./consumer.ts";
import { haltOn } from "./halts.ts";
import { byFairness, bySafety, overdue, tierOf } from "./order.ts";
import type { Tally } from "./tally.ts";
import { isAwaited, stands, ticketFor, usedTicket } from "./tickets.ts";

/** So many tickets are out at a time. A larger wave gets more as these are used. */
const MOST_TICKETS = 250;
/** Under a cap up to `MOST_FOLLOWED`, each list of the consumers lines up this share of them. */
const LINED_UP = 1 / 20;
const MOST_FOLLOWED = 50;
/** A roll in flight takes so many newer values at once. Then it has to show how it does. */
const MOST_REPEATS = 3;
const MOST_LAPSED = 50;

export type Admission = Pick<SourceStatus, "tickets" | "next" | "lapsed" | "servedLast">;

export interface Situation {
  queue: Queue;
  consumers: Consumer[];
  tally: Tally;
  halts: Halt[];
  /** The values that skip their waves. */
  promoted: string[];
  now: number;
}

/** Whether `reroll.dev/wave` puts somebody before a consumer who has not passed yet. */
function tierCheck(consumers: Consumer[]): (consumer: Consumer) => boolean {
  const active = consumers.filter(({ inFlight, waits, turn }) => inFlight || (waits && !turn?.unjudged));
  const lower = [0, 1, 2].map((tier) => active.filter((each) => tierOf(each) < tier));
  return (consumer) =>
    (lower[tierOf(consumer)] ?? []).some((other) =>
      other.inFlight
        ? other !== consumer && overlaps([...other.has, ...other.owes], consumer.owes)
        : overlaps(other.owes, consumer.owes) && overdue(other) >= overdue(consumer),
    );
}

/** Whether each value that a consumer is owed has room for it in its present wave. */
function hasRoom({ owes, turn, slot, inFlight, state }: Consumer, tally: Tally): boolean {
  // One that has failed has nothing to lose.
  if (state.health.phase === "Failed" || slot?.phase === "Failed") return true;
  return owes.every((value) => {
    const { soaked, exposed, judges, reserved, total } = tally.of(value);
    if (turn?.unjudged) return soaked > 0 || exposed + judges === 0;
    if (inFlight && total > 1 && (slot?.repeats ?? 0) >= MOST_REPEATS) return false;
    return (
      soaked + exposed < tally.waveOf(value, turn?.waves).limit &&
      (soaked > 0 || !reserved || slot !== undefined)
    );
  });
}

/** Whether a consumer would exceed a cap, beside those that are `busy`. */
function isCapped({ queue, consumers }: Situation, consumer: Consumer, busy: Set<Consumer>): boolean {
  const { turn, namespace, owes } = consumer;
  const own = turn?.cap && turn.queue === queue.name ? inFlightLimit(turn.cap, consumers.length) : undefined;
  const isShared = queue.name.startsWith(SHARED);
  // More tickets than the installation lets roll would only wait there.
  const cap = Math.min(
    own ?? queue.cap,
    queue.cap,
    spansNamespaces(queue.name) ? queue.cap : queue.capPerNamespace,
  );
  if (busy.size < Math.min(cap, queue.capPerNamespace)) return false;
  const others = [...busy].filter(
    (each) => each !== consumer && (!isShared || overlaps([...each.has, ...each.owes], owes)),
  );
  return (
    others.length >= cap ||
    others.filter((each) => each.namespace === namespace).length >= queue.capPerNamespace
  );
}

/** Hands out tickets, and lines up who gets the next ones. With `paused`, it only keeps those that are out. */
export function admit(situation: Situation, before: SourceStatus, paused: boolean): Admission {
  const { queue, consumers, tally, halts, promoted, now } = situation;
  const held = new Map(before.tickets.map((ticket) => [ticket.uid, ticket]));
  const free = consumers.filter((each) => !haltOn(each, halts) || needsFix(each.state));
  const busy = new Set(consumers.filter(({ inFlight }) => inFlight));
  const [tickets, next, waiting]: [Ticket[], Ticket[], Consumer[]] = [[], [], []];
  const lapsed = before.lapsed.filter((uid) => free.some((each) => each.uid === uid && each.waits));
  const count = (consumer: Consumer): void => {
    if (consumer.turn?.unjudged) return;
    busy.add(consumer);
    tally.expose(consumer);
  };
  for (const consumer of free) {
    const ticket = held.get(consumer.uid);
    const isOverdue = ticket !== undefined && isAwaited(ticket, consumer);
    if (ticket && stands(ticket, consumer, now)) {
      tickets.push(ticket);
      count(consumer);
    } else if (consumer.waits === "here" || (isOverdue && consumer.waits)) {
      waiting.push(consumer);
      if (isOverdue && consumer.waits === "here" && !lapsed.includes(consumer.uid)) lapsed.push(consumer.uid);
    }
  }

  const comesLater = tierCheck(free.filter(({ uid }) => !lapsed.includes(uid)));
  const ordered = queue.source
    ? bySafety(queue, waiting, lapsed)
    : byFairness(waiting, [...busy], lapsed, before.servedLast);
  // A roll whose changed keys are not known may bring any of these values, so it lets their first wave pass.
  const isTrying = free.some(
    ({ inFlight, waits, turn, has, owes }) =>
      (inFlight || (waits && !turn?.unjudged)) &&
      (inFlight ? has : owes).some((value) => !isLump(value) && tally.of(value).soaked === 0),
  );
  let { servedLast } = before;
  for (const consumer of paused ? [] : ordered) {
    const { owes, turn, slot, namespace } = consumer;
    const skipsWaves = owes.every((value) => promoted.includes(value));
    const isLater = comesLater(consumer) || (isTrying && owes.every(isLump));
    if (!skipsWaves && (!hasRoom(consumer, tally) || (!slot && isLater))) continue;
    if (!turn?.unjudged && isCapped(situation, consumer, busy)) {
      if (next.length + 1 > consumers.length * LINED_UP || busy.size > MOST_FOLLOWED) continue;
      next.push(ticketFor(queue, consumer, now));
      tally.expose(consumer);
    } else if (tickets.length < MOST_TICKETS) {
      const isFirst =
        !turn?.unjudged && owes.every((value) => tally.of(value).soaked + tally.of(value).exposed === 0);
      tickets.push(ticketFor(queue, consumer, now, isFirst));
      count(consumer);
      if (!queue.source) servedLast = namespace;
    }
  }
  const unmarked =
    next.length > 0 ? [...busy].filter(({ uid }) => !tickets.some((each) => each.uid === uid)) : [];
  return {
    tickets: [...tickets, ...unmarked.map((each) => usedTicket(queue, each))],
    next,
    lapsed: lapsed.slice(-MOST_LAPSED),
    servedLast,
  };
}
