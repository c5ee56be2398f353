import { GATE_REASONS } from "../../shared/decision/gates/index.ts";
import { stateOf } from "../../shared/facts/tracked.ts";
import type { WorkloadRecord } from "../../shared/record/record.ts";
import { SHARED, type SourceChange, type SourceRecord } from "../../shared/record/source-record.ts";
import { describeProgress } from "../../shared/waves/change.ts";
import type { Mirror } from "./mirror.ts";
import type { ChangeSummary, Some, WorkloadRow } from "./views.ts";

/** What an address says of a list: words that a row must have, and how many pages of it to give. */
export interface Search {
  q: string;
  pages: number;
}

/** The states of changes and of workloads that need a person, worst first. */
const TROUBLES = ["halted", "failed", "held", "reverted", "stale", "possibly stale"];
const ORDER = [...TROUBLES, "rolling", "waiting", "pending", "sent", "unproven"];

/** The waits that do not end by themselves. A halt counts once, for its change. */
const STUCK = [
  "Refused",
  ...Object.entries(GATE_REASONS).flatMap(([reason, { warning }]) =>
    warning && reason !== "Halted" ? reason : [],
  ),
];

type Standing = { state: string; reason?: string };

export function isTrouble({ state, reason = "" }: Standing): boolean {
  return TROUBLES.includes(state) || STUCK.includes(reason);
}

export function rankOf(standing: Standing): number {
  if (isTrouble(standing) && !TROUBLES.includes(standing.state)) return TROUBLES.length - 1;
  return ORDER.includes(standing.state) ? ORDER.indexOf(standing.state) : ORDER.length;
}

export function byTrouble(a: WorkloadRow, b: WorkloadRow): number {
  const compare = (x: string, y: string): number => Number(x > y) - Number(x < y);
  return rankOf(a) - rankOf(b) || compare(a.namespace, b.namespace) || compare(a.workload, b.workload);
}

export function first<T>(all: T[], limit: number): Some<T> {
  return { rows: all.slice(0, limit), total: all.length };
}

export function matches({ q }: Search, ...texts: (string | undefined)[]): boolean {
  if (!q) return true;
  const text = texts.join(" ").toLowerCase();
  return q
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

export function workloadRow({ name }: Mirror, { metadata, workload, status }: WorkloadRecord): WorkloadRow {
  return {
    cluster: name,
    namespace: metadata.namespace,
    workload,
    state: status?.state ?? "unknown",
    reason: status?.reason ?? "",
    detail: status ? (status.detail ?? "") : "its record is from another version of reroll",
    since: status?.since ?? metadata.creationTimestamp,
  };
}

/** Whether a source's change waits for a consumer that is in trouble. */
function waitsForTrouble(mirror: Mirror, namespace: string, source: string): boolean {
  const id = source.replace(SHARED, "");
  return mirror.consumersOf(namespace, source).some((record) => {
    const { change, rollout } = stateOf(record);
    const isUnfinished = change.values?.[id] || (rollout.phase !== "None" && rollout.causes.includes(id));
    return isUnfinished && isTrouble(workloadRow(mirror, record));
  });
}

export function changeSummary(
  mirror: Mirror,
  { metadata, source, status }: SourceRecord,
  change: SourceChange,
): ChangeSummary {
  const { id, since, state, keys, trace, done, total, wave, haltedBy, waitsFor } = change;
  const after = waitsFor ? status?.after : undefined;
  const cause = change.cause ?? after?.why;
  return {
    ...{ cluster: mirror.name, namespace: metadata.namespace, source },
    ...{ id, since, state, keys, trace, done, total, wave, haltedBy, cause, waitsFor },
    author: change.actor ?? change.manager,
    isStuck:
      isTrouble(change) ||
      after?.trouble === true ||
      (state === "waiting" && waitsForTrouble(mirror, metadata.namespace, source)),
    waveCount: change.waves,
    promoted: change.promoted === true,
    detail: describeProgress(change),
  };
}
