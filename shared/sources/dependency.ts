import { type SourceEntry, type SourceRef, sourceId } from "./source.ts";

/** One place where a workload names a source. */
export interface Reference extends SourceRef {
  /** `null` is every key. */
  key: string | null;
  /** It sees a ConfigMap's `binaryData`, as a volume does and the environment does not. */
  binary: boolean;
  /** A pod cannot start without it. */
  required: boolean;
  /** A change to it matters. Not so when it is excluded, or is an item that no `subPath` mounts. */
  consumed: boolean;
  /** For people, such as `env PASSWORD of container api`. */
  place: string;
  /** The volume that it is in, if it would be required but no container of the template mounts that. */
  unmounted?: string;
  /** An annotation names it, and not the pod spec. */
  declared?: boolean;
  /** It counts only while the source carries Reloader's `match`. */
  ifMarked?: boolean;
  /** It exists because the source does, and matches a pattern. */
  matched?: boolean;
}

/** An entry of an annotation that lists sources. In some, a `*` in the name stands for any characters. */
export interface SourceSelector extends SourceRef {
  key: string | null;
}

/** The part of one source that one workload consumes. */
export interface Dependency extends SourceRef {
  references: Reference[];
  excludedKeys: string[];
}

/** Whether an entry names a source. It takes linear time, however many `*` the entry has. */
export function selects(entry: SourceRef, source: SourceRef): boolean {
  const [first = "", ...rest] = entry.name.split("*");
  const last = rest.pop();
  const { name } = source;
  if (entry.kind !== source.kind || entry.from !== source.from) return false;
  if (last === undefined) return name === first;
  let at = first.length;
  for (const part of rest) {
    const found = name.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return name.startsWith(first) && name.endsWith(last) && at <= name.length - last.length;
}

/** Merges references by source and applies the exclusions. The result is sorted by source. */
export function mergeReferences(references: Reference[], exclusions: SourceSelector[]): Dependency[] {
  const bySource = new Map<string, Dependency>();
  for (const reference of references) {
    const id = sourceId(reference);
    const excluded = exclusions.filter((entry) => selects(entry, reference)).map((entry) => entry.key);
    const dependency = bySource.get(id) ?? {
      kind: reference.kind,
      name: reference.name,
      ...(reference.from && { from: reference.from }),
      references: [],
      excludedKeys: excluded.filter((key) => key !== null),
    };
    const consumed = reference.consumed && !excluded.includes(null) && !excluded.includes(reference.key);
    dependency.references.push({ ...reference, consumed });
    bySource.set(id, dependency);
  }
  return [...bySource].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, dependency]) => dependency);
}

function covers(reference: Reference, entry: Pick<Reference, "key" | "binary">): boolean {
  return (reference.key === null || reference.key === entry.key) && (reference.binary || !entry.binary);
}

export function isConsumed(dependency: Dependency): boolean {
  return dependency.references.some((reference) => reference.consumed);
}

/** The references that count or, where the whole source is excluded, those that would. */
export function referencesToShow(dependency: Dependency): Reference[] {
  return isConsumed(dependency)
    ? dependency.references.filter(({ consumed }) => consumed)
    : dependency.references;
}

/** The entries that the pods see and that are not excluded. */
export function consumedEntries(
  { references, excludedKeys }: Dependency,
  entries: SourceEntry[],
): SourceEntry[] {
  return entries.filter(
    (entry) =>
      !excludedKeys.includes(entry.key) && references.some((ref) => ref.consumed && covers(ref, entry)),
  );
}

/**
 * Which keys are consumed, in a normal form. Reordering references or adding a redundant one leaves
 * it alone, and so leaves the baseline comparable.
 */
export function selectionOf({ kind, references, excludedKeys }: Dependency): string[] {
  const consumed = references
    .filter((reference) => reference.consumed)
    .map((reference) => ({ ...reference, binary: reference.binary || kind !== "ConfigMap" }));
  const terms = consumed
    .filter((ref) => !consumed.some((other) => covers(other, ref) && !covers(ref, other)))
    .map((ref) => `${ref.binary ? "any" : "text"}:${ref.key ?? "*"}`);
  const whole = consumed.some((reference) => reference.key === null);
  return [...new Set([...terms, ...(whole ? excludedKeys.map((key) => `not:${key}`) : [])])].sort();
}

/** Whether an entry is among those of a `selectionOf`. */
export function isSelected(
  selection: Set<string>,
  { key, binary }: Pick<SourceEntry, "key" | "binary">,
): boolean {
  const forms = binary ? ["any"] : ["any", "text"];
  return (
    !selection.has(`not:${key}`) &&
    forms.some((form) => selection.has(`${form}:${key}`) || selection.has(`${form}:*`))
  );
}

/** The dependency of pods that mount these volumes, although the template does not. */
export function withMounts(dependency: Dependency, isMounted: (volume: string) => boolean): Dependency {
  const references = dependency.references.map((reference) =>
    reference.unmounted && isMounted(reference.unmounted) ? { ...reference, required: true } : reference,
  );
  return { ...dependency, references };
}

/** What keeps new pods from starting, as `secret/db` or `secret/db:password`. */
export function missingParts(dependency: Dependency, entries: SourceEntry[] | undefined): string[] {
  const required = dependency.references.filter((reference) => reference.required);
  if (!entries) return required.length > 0 ? [sourceId(dependency)] : [];
  const keys = required
    .filter((reference) => reference.key !== null && !entries.some((entry) => covers(reference, entry)))
    .map((reference) => `${sourceId(dependency)}:${reference.key}`);
  return [...new Set(keys)].sort();
}
