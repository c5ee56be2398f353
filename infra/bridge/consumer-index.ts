import { LRUCache } from "lru-cache";
import { formatHint } from "../../shared/events/hint.ts";
import { SOURCE_KINDS, type SourceRef } from "../../shared/sources/source.ts";
import { indexLabel, isCrossNamespace, patternLabel } from "../../shared/state/index-labels.ts";
import type { WorkloadSummary } from "./summary.ts";

const REMEMBERED = 5000;

/** Which sources the workloads of all watches consume, by their index labels. */
export class ConsumerIndex {
  readonly #consumers = new Map<string, Set<WorkloadSummary>>();
  /** The sources that have changed last. Once it is full, any may have. */
  readonly #changed = new LRUCache<string, true>({ max: REMEMBERED });

  add(workload: WorkloadSummary): void {
    for (const key of keysOf(workload))
      this.#consumers.set(key, (this.#consumers.get(key) ?? new Set()).add(workload));
  }

  delete(workload: WorkloadSummary): void {
    for (const key of keysOf(workload)) {
      const consumers = this.#consumers.get(key);
      if (consumers?.delete(workload) && consumers.size === 0) this.#consumers.delete(key);
    }
  }

  /**
   * Takes a change to a source, and says whether it concerns anybody. `consumers` is a hint at whom, where that is simple
   * to say.
   */
  concerns(
    namespace: string,
    source: SourceRef,
    created: boolean,
  ): { consumers?: string; count?: number } | undefined {
    const key = `${namespace}/${indexLabel(source)}`;
    this.#changed.set(key, true);
    const byPattern = created && this.#consumers.has(`${namespace}/${patternLabel(source.kind)}`);
    if (byPattern || this.#consumers.has(indexLabel({ ...source, from: namespace }))) return {};
    const consumers = this.#consumers.get(key);
    if (!consumers) return undefined;
    const hints = [...consumers].map(({ kind, name }) => ({
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      name,
    }));
    return { consumers: formatHint(hints), count: consumers.size };
  }

  /** Whether a source may have changed just before a workload's new index label got here, and so have found no consumer. */
  mayHaveMissed(namespace: string, label: string): boolean {
    const isPlain = !isCrossNamespace(label) && !SOURCE_KINDS.some((kind) => label === patternLabel(kind));
    return !isPlain || this.#changed.size === REMEMBERED || this.#changed.has(`${namespace}/${label}`);
  }
}

function keysOf({ namespace, indexLabels }: WorkloadSummary): string[] {
  return indexLabels.map((label) => (isCrossNamespace(label) ? label : `${namespace}/${label}`));
}
