import { stateOf } from "../facts/tracked.ts";
import { memoryOf } from "../migration/memory.ts";
import { RECORD_OF } from "../names.ts";
import type { RecordedChange, RecordedDependency, WorkloadName, WorkloadRecord } from "../record/record.ts";
import { spansNamespaces } from "../record/source-record.ts";
import type { HeldSlot, State, Turn } from "../record/state.ts";
import { halts } from "../record/state.ts";
import { keyOfValue, updated } from "../record/values.ts";
import { HOUR } from "../time.ts";

/** What one SourceRecord schedules. */
export interface Queue {
  /** As the record has it, such as `secret/db`, `shared/secret/db` or `installation`. */
  name: string;
  namespace: string;
  /** The source that its consumers name. The installation's caps have none. */
  source: string | undefined;
  /** The installation's limits on its rolls in flight, in all and in each namespace. */
  cap: number;
  capPerNamespace: number;
  /** The copies of its source share a record, which tells people of their rolls. */
  hasShared: boolean;
}

/** One workload, as a queue sees it by its record. */
export interface Consumer {
  uid: string;
  namespace: string;
  workload: string;
  name: WorkloadName | undefined;
  state: State;
  /** The values that it lacks, and those that it last got and that these do not replace. */
  owes: string[];
  has: string[];
  /** When it got those, and whether its pods have stayed up with them. */
  gotAt: number;
  soaked: boolean;
  /** Its roll is over, and has given it a node's old copy. */
  gotCopy: boolean;
  /** Its slot, if that is for this queue. */
  slot: HeldSlot | undefined;
  /** It is being judged, so others wait for it. */
  inFlight: boolean;
  /** It is at this queue, or has passed it and waits at a later one. */
  waits: "here" | "further" | undefined;
  turn: Turn | undefined;
  /** Since when it has been in its state. */
  since: number;
  /** The source's version as it last saw that, and when and how that changed. */
  version: string | undefined;
  changedAt: number;
  /** The keys that it consumes, and the digest of what its pods have. */
  baseline: Pick<RecordedDependency, "selection" | "keys" | "digest"> | undefined;
  change: Omit<RecordedChange, "source"> | undefined;
  reloaded: boolean;
  /** Its last roll was asked for, and has had a message of its own. */
  forced: boolean;
}

/** However long a workload allows itself, it keeps the other tenants waiting no longer than this. */
const LONGEST_HOLD = HOUR;

export function consumerOf({ name, source = "" }: Queue, record: WorkloadRecord, now: number): Consumer {
  const {
    namespace,
    labels,
    ownerReferences: [owner],
  } = record.metadata;
  const memory = memoryOf(record);
  const state = stateOf(record, memory);
  const { change, slot } = state;
  const entry = memory?.status.dependencies.find((each) => each.source === source);
  const roll = memory?.status.rolls.find(({ changes }) => changes.some((each) => each.source === source));
  const [owes, brought] = [change.values?.[source] ?? [], state.brought[source]];
  const own = slot.phase !== "None" && (!source || slot.causes.includes(source)) ? slot : undefined;
  const turn = change.gate?.turn;
  const gotCopy =
    memory?.status.reason === "Cached" && state.nodeCopies.cached?.causes.includes(source) === true;
  const [place = -1, at = -1] = [name, turn?.queue].map((each) => turn?.queues.indexOf(each ?? ""));
  return {
    uid: labels[RECORD_OF] ?? "",
    namespace,
    workload: record.workload,
    name: owner && {
      apiVersion: owner.apiVersion,
      kind: owner.kind,
      namespace,
      name: owner.name,
      uid: owner.uid,
    },
    state,
    owes,
    has: updated(brought?.values ?? [], owes).filter((value) => !owes.includes(value)),
    gotAt: brought?.at ?? 0,
    soaked: brought?.soaked === true && !gotCopy,
    gotCopy,
    slot: own,
    inFlight:
      own !== undefined &&
      !halts(own) &&
      !own.idle &&
      (!spansNamespaces(name) || now < own.at + LONGEST_HOLD),
    waits: place < 0 || place > at ? undefined : place === at ? "here" : "further",
    turn,
    since: memory?.status.since ?? 0,
    version: memory?.status.sourceVersions?.[source],
    changedAt: entry?.timeline?.since ?? 0,
    baseline: entry?.ignored ? undefined : entry,
    change: owes.length > 0 ? entry?.owed : roll?.changes.find((each) => each.source === source),
    reloaded: roll?.reload === true,
    forced: roll?.reason === "Forced",
  };
}

/** By key, the latest value that any consumer knows of, and since when. */
export function presentValues(consumers: Consumer[]): Map<string, number> {
  const byKey = new Map<string, [value: string, at: number]>();
  for (const { owes, has, changedAt, gotAt } of consumers)
    for (const value of [...has, ...owes]) {
      const at = owes.includes(value) ? changedAt : Math.min(changedAt, gotAt);
      const [, knownAt = -1] = byKey.get(keyOfValue(value)) ?? [];
      if (at > knownAt) byKey.set(keyOfValue(value), [value, at]);
    }
  return new Map(byKey.values());
}
