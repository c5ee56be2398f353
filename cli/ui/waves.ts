import { isSound } from "../../shared/decision/status.ts";
import { DEFAULT_WAVES, waveTotals } from "../../shared/policy/waves.ts";
import type { WorkloadRecord } from "../../shared/record/record.ts";
import { SHARED, type SourceChange, type SourceRecord } from "../../shared/record/source-record.ts";
import { overlaps } from "../../shared/record/values.ts";
import { concerned, standingOf } from "../../shared/waves/change.ts";
import { type Consumer, consumerOf, type Queue } from "../../shared/waves/consumer.ts";
import { ONE_WRITE } from "../../shared/waves/identity.ts";
import { bySafety } from "../../shared/waves/order.ts";
import { hasPinOf } from "../undo/steps.ts";
import type { Mirror } from "./mirror.ts";
import { changeSummary, workloadRow } from "./rows.ts";
import type { ChangeRow, Lane, Standing } from "./views.ts";

/** A consumer that a change concerns. */
export interface Member {
  record: WorkloadRecord;
  consumer: Consumer;
  lane: Lane;
}

function laneOf(
  mirror: Mirror,
  record: WorkloadRecord,
  consumer: Consumer,
  source: string,
  change: SourceChange,
): Lane {
  const found = standingOf(consumer, source) ?? "done";
  const standing = found === "queued" || found === "gated" ? "waiting" : found;
  const { gotAt, has, since } = consumer;
  const start = gotAt >= change.since - ONE_WRITE && overlaps(has, change.values) ? gotAt : undefined;
  // After a later roll, the record no longer says when this one ended.
  const isLatest = start !== undefined && (record.status?.rolls[0]?.at ?? 0) <= start + ONE_WRITE;
  const hasEnded = standing === "failed" || (standing === "done" && isSound(record.status?.state));
  return {
    ...workloadRow(mirror, record),
    standing,
    start,
    end: isLatest && hasEnded ? Math.max(start, since) : undefined,
  };
}

/** The totals that the rolls themselves show: a wave starts when all before it have ended. */
function totalsByTime(lanes: Lane[]): number[] {
  let busyUntil = 0;
  const starts = lanes.flatMap(({ start, end, standing }, i) => {
    const isFirst = i > 0 && start !== undefined && start >= busyUntil;
    busyUntil = Math.max(busyUntil, end ?? (standing === "done" ? (start ?? 0) : Number.POSITIVE_INFINITY));
    return isFirst ? [i] : [];
  });
  return [...starts, lanes.length];
}

/**
 * A change's consumers by wave: those that have rolled in their order, and then the rest as they are due. The records have
 * the `waves` setting only while somebody waits for a turn. Without it, the sizes are inferred, or all make one group.
 */
export function wavesOf(
  mirror: Mirror,
  { metadata: { namespace }, source: name, status }: SourceRecord,
): Member[][] {
  const change = status?.change;
  if (!change) return [];
  const source = name.replace(SHARED, "");
  const queue: Queue = { name, namespace, source, cap: 0, capPerNamespace: 0, hasShared: false };
  const now = mirror.now();
  const records = new Map(
    mirror.consumersOf(namespace, name).map((each) => [consumerOf(queue, each, now), each]),
  );
  const members = bySafety(queue, concerned([...records.keys()], source, change), status.lapsed)
    .flatMap((consumer): Member[] => {
      const record = records.get(consumer);
      return record ? [{ record, consumer, lane: laneOf(mirror, record, consumer, source, change) }] : [];
    })
    .sort((a, b) => (a.lane.start ?? Number.MAX_SAFE_INTEGER) - (b.lane.start ?? Number.MAX_SAFE_INTEGER));
  if (members.length === 0) return [];
  const stated = members.find(({ consumer }) => consumer.turn?.queue === name)?.consumer.turn?.waves;
  const totals = [
    stated ? waveTotals(stated, members.length) : [],
    totalsByTime(members.map(({ lane }) => lane)),
    waveTotals(DEFAULT_WAVES, members.length),
  ].find(({ length }) => length === change.waves) ?? [members.length];
  return totals.map((total, i) => members.slice(totals[i - 1] ?? 0, total));
}

/** It has the change, and a pin by which an undo can take that back. */
export function canGoBack({ record, consumer, lane }: Member, source: string): boolean {
  return lane.start !== undefined && hasPinOf(record, source) && !consumer.state.kept.includes(source);
}

function awaitsApproval({ consumer }: Member): boolean {
  return consumer.owes.length > 0 && consumer.state.change.gate?.reason === "AwaitingApproval";
}

function isHeldUp({ consumer, lane }: Member): boolean {
  return lane.standing === "waiting" && !consumer.turn && consumer.state.change.phase !== "Settling";
}

export function changeRow(
  mirror: Mirror,
  record: SourceRecord,
  change: SourceChange,
  waves = wavesOf(mirror, record),
): ChangeRow {
  const tally = (members: Member[]): Record<Standing, number> => {
    const counts = { done: 0, failed: 0, rolling: 0, waiting: 0 };
    for (const { lane } of members) counts[lane.standing]++;
    return counts;
  };
  return {
    ...changeSummary(mirror, record, change),
    waves: waves.map(tally),
    unapproved: waves.flat().filter(awaitsApproval).length,
    gates: [
      ...new Set(
        waves
          .flat()
          .filter(isHeldUp)
          .map(({ lane }) => lane.reason),
      ),
    ],
  };
}
