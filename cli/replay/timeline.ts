import { isDeepStrictEqual } from "node:util";
import { type Decision, decide, type Inspection, situationIn } from "../../shared/decision/decide.ts";
import type { DependencyState } from "../../shared/decision/facts.ts";
import { describeOutcome } from "../../shared/decision/reasons.ts";
import { baselineOf, type Situation } from "../../shared/decision/situation.ts";
import type { Snapshot } from "../../shared/decision/snapshot.ts";
import { ROLLING } from "../../shared/names.ts";
import type { JournalEntry } from "../../shared/reconcile/context.ts";
import { subjectOf } from "../../shared/reconcile/event.ts";
import { describeKeys, keyChanges } from "../../shared/sources/key-changes.ts";
import { workloadId } from "../../shared/workloads/workload.ts";

/** One decision, as the timeline tells it. */
export interface Entry {
  time: string;
  namespace: string;
  workload: string;
  action: string;
  reason: string;
  detail: string;
  /** `keys` is `null` when no earlier record has the content that the baseline stands for. */
  changes: { source: string; keys: string | null }[];
  trigger: string;
  actor: string | undefined;
  write: JournalEntry["write"];
  /** Only where today's code decides otherwise than the record. */
  differs?: { recorded: Decision; today: Decision | Inspection };
}

/** Characters of remembered key digests. Beyond it the oldest go, so that memory does not grow with the input. */
const MAX_REMEMBERED = 16 * 1024 * 1024;
const ENTRY_OVERHEAD = 200;
const MAX_WORKLOADS = 20_000;

const ROUTINE = [
  "Unchanged",
  "NotEnabled",
  "Owned",
  "Rolling",
  "Soaking",
  "Deleting",
  "StillReverted",
  "StillFailed",
];

/**
 * Version 0.1.0 made no dry run of some writes, and did not mark the roll of a workload with no pods as rolling.
 * Neither makes its decisions wrong.
 */
function decideAgain(snapshot: Snapshot, recorded: Decision): Decision | Inspection {
  const today = decide({ ...snapshot, evidence: { admissionAltersTemplate: false, ...snapshot.evidence } });
  if (today.action === "roll" && snapshot.pacing?.desired === 0 && !recorded.labels[ROLLING])
    delete today.labels[ROLLING];
  return today;
}

/** Decides each record again, and works out which keys changed. */
export class Timeline {
  /** By a dependency's digest, its keys' digests as JSON. Two generations make a cheap least-recently-used cache. */
  #recent = new Map<string, string>();
  #older = new Map<string, string>();
  #size = 0;
  readonly #lastSaid = new Map<string, string>();

  /** Give it every record, also those that are filtered out: a later one may need their keys. */
  remember({ snapshot }: JournalEntry): void {
    for (const { digest, keys } of snapshot.dependencies)
      if (!this.#recent.has(digest)) this.#keep(digest, JSON.stringify(keys));
  }

  entryFor({ workload, trigger, snapshot, decision, write }: JournalEntry): Entry {
    const today = decideAgain(snapshot, decision);
    const situation = situationIn(snapshot);
    return {
      time: new Date(snapshot.now).toISOString(),
      namespace: workload.namespace,
      workload: workloadId(workload),
      action: decision.action,
      reason: decision.reason,
      detail: describeOutcome(decision),
      changes: situation.changed.map((each) => ({
        source: each.source,
        keys: this.#changedKeys(situation, each),
      })),
      trigger: subjectOf(trigger),
      actor: trigger.actor,
      write,
      ...(!isDeepStrictEqual(today, decision) && { differs: { recorded: decision, today } }),
    };
  }

  /** Whether an entry says more than that nothing was to be done, or what the workload's last one said. */
  isNews({ namespace, workload, reason, detail, write, differs }: Entry): boolean {
    if (differs) return true;
    if (write.result === "lost-race") return false;
    const [id, gist] = [`${namespace}/${workload}`, reason === "Settling" ? reason : detail];
    const repeated = write.result === "none" && this.#lastSaid.get(id) === gist;
    if (this.#lastSaid.size === MAX_WORKLOADS) this.#lastSaid.clear();
    this.#lastSaid.set(id, gist);
    return !repeated && !ROUTINE.includes(reason);
  }

  #keep(digest: string, keys: string): void {
    this.#size += keys.length + ENTRY_OVERHEAD;
    if (this.#size > MAX_REMEMBERED / 2)
      [this.#older, this.#recent, this.#size] = [this.#recent, new Map(), 0];
    this.#recent.set(digest, keys);
  }

  #changedKeys({ state }: Situation, dependency: DependencyState): string | null {
    if (dependency.changes) return describeKeys(dependency.changes);
    const { digest = "", keyCount } = baselineOf(state, dependency) ?? {};
    const known = keyCount === 0 ? "{}" : (this.#recent.get(digest) ?? this.#older.get(digest));
    if (known) return describeKeys(keyChanges(JSON.parse(known), dependency.keys));
    const names = Object.keys(dependency.keys);
    return keyCount === 1 && names.length === 1 ? names.join() : null;
  }
}

/** A decision in full, to set beside another. */
export function inFull(decision: Decision | Inspection): string {
  if (decision.action === "inspect") return `asks for evidence that the record lacks: ${decision.evidence}`;
  const { action, reason, ...rest } = decision;
  return `${action} (${reason}) ${JSON.stringify(rest)}`;
}
