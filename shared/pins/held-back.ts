import type { Cluster } from "../facts/cluster.ts";
import type { Pinned } from "../facts/last-good.ts";
import { lastGoodPin } from "../facts/last-good.ts";
import type { Subject } from "../facts/subject.ts";
import { unless } from "../kube/api-error.ts";
import { BY_FORCE, BY_UNDO, CAUSE, ROLLED_AT } from "../names.ts";
import type { Memory } from "../record/record.ts";
import { openRequests, stateIn } from "../record/record.ts";
import type { Halt } from "../record/source-record.ts";
import { openHalts, SHARED } from "../record/source-record.ts";
import { readSourceRecord } from "../record/source-store.ts";
import { areValuesWithheld, halts, INHERITED, keptAfterRoll } from "../record/state.ts";
import { holds, keyOfValue, lumpOf, removalOf, valuesOfKeys } from "../record/values.ts";
import type { Consumed } from "../sources/consumed.ts";
import { consume } from "../sources/consumed.ts";
import type { Dependency } from "../sources/dependency.ts";
import { selectionOf } from "../sources/dependency.ts";
import { basisOf } from "../sources/digest.ts";
import type { DigestKey } from "../sources/key.ts";
import type { Source } from "../sources/read.ts";
import type { SourceEntry } from "../sources/source.ts";
import { sourceId } from "../sources/source.ts";
import type { Workload } from "../workloads/workload.ts";

// A new revision gets a source's present values, unless a record says that those are known to be bad.

/** reroll has just made this revision, and its record is yet to say so. */
function hasJustRolled({ status }: Memory, { lastRoll, template }: Workload): boolean {
  return (
    Date.parse(template.metadata.annotations[ROLLED_AT] ?? "") > stateIn(status).lastRollAt &&
    !lastRoll?.copied
  );
}

/** The sources whose present change is halted, held or taken back, as the record has it. */
function suspectsOf(memory: Memory, workload: Workload): string[] {
  const { template } = workload;
  const state = stateIn(memory.status);
  const { kept, slot, change } = state;
  const { undo } = openRequests(memory);
  const cause = template.metadata.annotations[CAUSE] ?? "";
  if (hasJustRolled(memory, workload))
    return cause === BY_UNDO
      ? [...kept, ...(undo?.sources ?? [])]
      : cause.includes(BY_FORCE)
        ? []
        : keptAfterRoll(state, cause.split(", "));
  const { rolls, template: recorded } = memory.status;
  if (rolls[0]?.reason === "Forced" && state.rollout.phase === "Running" && recorded === template.fingerprint)
    return [];
  const { other = "" } = change.gate ?? {};
  const waiting = other === INHERITED ? Object.keys(change.values ?? {}) : [other.replace(SHARED, "")];
  return [
    ...kept,
    ...(halts(slot) ? slot.causes.filter((source) => !change.values?.[source]) : []),
    ...(areValuesWithheld(state) ? waiting : []),
  ];
}

/** What the workload consumes of the source now: as its own values, and as those of a shared source, which are the same in every namespace. */
function contentsOf(
  key: DigestKey,
  { status }: Memory,
  namespace: string,
  part: Dependency,
  source: Source,
): Consumed[] {
  const { selection = selectionOf(part) } =
    status.dependencies.find((each) => each.source === sourceId(part)) ?? {};
  return [namespace, ""].map((place) => consume(key.bytes, { ...part, namespace: place }, source, selection));
}

/** The values that the workload's record calls bad, if the source still has them. A fix may come in one release with the template. */
function badByRecord({ status }: Memory, id: string, contents: Consumed[]): string[] | undefined {
  const entry = status.dependencies.find((each) => each.source === id);
  // A value that waits while older ones are kept has not been found bad.
  const isWaiting = areValuesWithheld(stateIn(status));
  const values = (isWaiting ? status.change?.values?.[id] : undefined) ??
    status.brought?.[id]?.values ?? [lumpOf(entry?.digest ?? "")];
  const isPresent = ({ keys, digest }: Consumed): boolean =>
    values.every(
      (value) => value === valuesOfKeys([keyOfValue(value)], keys, digest)[0] || value === lumpOf(digest),
    );
  return contents.some(isPresent) ? values : undefined;
}

/** The same by the source's halts. A workload that waits for something else does not know of those yet. */
async function badByHalt(
  { api, options }: Cluster,
  namespace: string,
  id: string,
  contents: Consumed[],
): Promise<string[] | undefined> {
  const isShared = options.sharedSources?.some(({ source }) => source === id);
  const refs = [
    { namespace, source: id },
    ...(isShared ? [{ namespace: options.keyNamespace, source: SHARED + id }] : []),
  ];
  const records = await Promise.all(refs.map((ref) => unless([403], readSourceRecord(api, ref))));
  const isHeld = ({ values }: Halt): boolean =>
    contents.some(({ keys, digest }) =>
      holds(values, [
        lumpOf(digest),
        ...Object.entries(keys).map(([name, value]) => `${name}=${value}`),
        ...values.filter((value) => value === removalOf(value) && !Object.hasOwn(keys, keyOfValue(value))),
      ]),
    );
  return records.flatMap((record) => (record ? openHalts(record) : [])).find(isHeld)?.values;
}

/**
 * What a new pin is to hold in place of the source's present values, if anything. It is `lost` if the revision has been
 * running on other values, of which no copy is left.
 */
export async function heldBackEntries(
  cluster: Cluster,
  key: DigestKey,
  { workload, memory, revision }: Pick<Subject, "workload" | "memory"> & { revision: string },
  pinned: Pinned,
  source: Source | undefined,
): Promise<SourceEntry[] | "lost" | undefined> {
  if (!memory || !source) return undefined;
  const { part, entries = [] } = pinned;
  const [{ namespace }, id, { passed = [], dependencies }] = [workload, sourceId(part), memory.status];
  const contents = contentsOf(key, memory, namespace, part, source);
  const { basis, digest, selection } = dependencies.find((each) => each.source === id && !each.ignored) ?? {};
  const isComparable = selection && basis === basisOf(key.bytes, workload.metadata.uid, selection);
  const isOwed = isComparable && digest !== contents[0]?.digest && !hasJustRolled(memory, workload);
  const bad =
    (suspectsOf(memory, workload).includes(id) ? badByRecord(memory, id, contents) : undefined) ??
    (isOwed ? await badByHalt(cluster, namespace, id, contents) : undefined);
  const good = bad && (await lastGoodPin(cluster.api, key, namespace, passed, pinned))?.entries;
  if (!good) return (bad || isOwed) && passed[0] === revision ? "lost" : undefined;
  // The new template may read a key that the earlier one did not.
  const isSound = (name: string): boolean =>
    bad.every((value) => value.includes("=") && keyOfValue(value) !== name);
  const isNeeded = ({ key }: SourceEntry): boolean =>
    !good.some((each) => each.key === key) &&
    (isSound(key) || part.references.some((each) => each.key === key && each.required));
  return [...good, ...entries.filter(isNeeded)];
}
