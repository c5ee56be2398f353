import type { StringMap } from "../kube/metadata.ts";
import type { SourceSelector } from "../sources/dependency.ts";
import type { SourceKind, SourceRef } from "../sources/source.ts";

/** Names of sources, in RE2 syntax. `place` is the annotation that has it. */
export interface Pattern {
  kind: SourceKind;
  pattern: string;
  place: string;
}

/** What another tool's annotations ask for, in reroll's own terms. */
export interface PeerSettings {
  /** The kinds of which every source that the template names counts. */
  referenced: SourceKind[];
  /** The same, but only for sources that are marked for it. */
  marked: SourceKind[];
  /** The kinds for which it declines an opt-in by its namespace or by `--all`. */
  declined: SourceKind[];
  /** Sources that count whole, whether or not the template names them. */
  named: (SourceRef & { place: string })[];
  patterns: Pattern[];
  exclusions: SourceSelector[];
  /** Milliseconds from the first change to the roll. */
  delay?: number;
  strategy?: string;
  /** The annotations that were taken into account. */
  heeded: string[];
  mistakes: string[];
}

/** A workload, as far as those annotations depend on it. */
export interface Annotated {
  kind: string;
  namespace: string;
  own: StringMap;
  template: StringMap;
}

export function noSettings(): PeerSettings {
  return {
    referenced: [],
    marked: [],
    declined: [],
    named: [],
    patterns: [],
    exclusions: [],
    heeded: [],
    mistakes: [],
  };
}

export function optsIn({ referenced, marked, named, patterns }: PeerSettings): boolean {
  return referenced.length + marked.length + named.length + patterns.length > 0;
}

export function commaList(text: string | undefined): string[] {
  return (text ?? "")
    .split(",")
    .map((entry) => entry.trim())
    .filter(Boolean);
}
