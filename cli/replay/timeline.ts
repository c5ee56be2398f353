import { type Decision, decide } from "../../shared/decision/decide.ts";
import { baselineOf, hasChanged } from "../../shared/decision/facts.ts";
import type { Inspection } from "../../shared/decision/questions.ts";
import { describeOutcome } from "../../shared/decision/reasons.ts";
import { canonical } from "../../shared/fingerprint.ts";
import type { AnyEntry } from "../../shared/journal/read.ts";
import { SOURCE_CHANGED, subjectOf } from "../../shared/reconcile/event.ts";
import { describeKeys, keyChanges } from "../../shared/sources/key-changes.ts";
import { sourceId } from "../../shared/sources/source.ts";
import { workloadId } from "../../shared/workloads/workload.ts";

/** One decision, as the timeline tells it. */
export interface Entry {
  time: string;
  cluster: string | undefined;
  namespace: string;
  workload: string;
  action: string;
  reason: string;
  detail: string;
  /** `keys` is `null` when no earlier record has the content that the baseline stands for. */
  changes: { source: string; keys: string | null; actor?: string | undefined }[];
  trigger: string;
  /** Who wrote to the trigger. For a source, that is only ever the author of its value. */
  actor: string | undefined;
  write: AnyEntry["write"];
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

function differenceIn(entry: AnyEntry): Pick<Entry, "differs"> {
  if ("asRecorded" in entry) return {};
  const today = decide(entry.snapshot);
  return canonical(today) === canonical(entry.decision)
    ? {}
    : { differs: { recorded: entry.decision, today } };
}

/** Decides each record again, and works out which keys changed. */
export class Timeline {
  /** By a dependency's digest, its keys' digests as JSON. Two generations make a cheap least-recently-used cache. */
  #recent = new Map<string, string>();
  #older = new Map<string, string>();
  #size = 0;
  readonly #lastSaid = new Map<string, string>();

  /** Give it every record, also those that are filtered out: a later one may need their keys. */
  remember({ snapshot }: AnyEntry): void {
    for (const { digest, keys } of snapshot.dependencies)
      if (!this.#recent.has(digest)) this.#keep(digest, JSON.stringify(keys));
  }

  entryFor(entry: AnyEntry): Entry {
    const { workload, trigger, snapshot, decision, write } = entry;
    const changed = snapshot.dependencies.filter((each) => hasChanged(snapshot.state, each));
    const words = "asRecorded" in entry ? entry.decision.words : undefined;
    return {
      time: new Date(snapshot.now).toISOString(),
      cluster: entry.cluster,
      namespace: workload.namespace,
      workload: workloadId(workload),
      action: decision.action,
      reason: decision.reason,
      detail: describeOutcome({ ...decision, reason: words ?? decision.reason }),
      changes: changed.map((each) => ({
        source: each.source,
        keys: this.#changedKeys(snapshot, each),
        actor: each.actor,
      })),
      trigger: subjectOf(trigger),
      // Whoever wrote to a source last may only have labelled it.
      actor:
        trigger.type === SOURCE_CHANGED && !("asRecorded" in entry)
          ? snapshot.dependencies.find(({ source }) => source === sourceId(trigger.data))?.actor
          : trigger.actor,
      write,
      ...differenceIn(entry),
    };
  }

  /** Whether an entry says more than that nothing was to be done, or what the workload's last one said. */
  isNews({ cluster, namespace, workload, reason, detail, write, differs }: Entry): boolean {
    if (differs) return true;
    if (write.result === "lost-race") return false;
    const [id, gist] = [`${cluster} ${namespace}/${workload}`, reason === "Settling" ? reason : detail];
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

  #changedKeys(
    { state }: AnyEntry["snapshot"],
    dependency: AnyEntry["snapshot"]["dependencies"][number],
  ): string | null {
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
