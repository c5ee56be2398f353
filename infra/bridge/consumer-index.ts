import { formatHint } from "../../shared/events/hint.ts";
import type { SourceRef } from "../../shared/sources/source.ts";
import { indexLabel, isCrossNamespace, patternLabel } from "../../shared/state/index-labels.ts";
import type { WorkloadSummary } from "./summary.ts";

/** Which sources the workloads of all watches consume, by their index labels. */
export class ConsumerIndex {
  readonly #consumers = new Map<string, Set<WorkloadSummary>>();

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

  /** Whether a change to a source concerns anybody, with a hint at whom where that is simple to say. */
  concerns(namespace: string, source: SourceRef, created: boolean): { consumers?: string } | undefined {
    const byPattern = created && this.#consumers.has(`${namespace}/${patternLabel(source.kind)}`);
    if (byPattern || this.#consumers.has(indexLabel({ ...source, from: namespace }))) return {};
    const consumers = this.#consumers.get(`${namespace}/${indexLabel(source)}`);
    return (
      consumers && {
        consumers: formatHint(
          [...consumers].map(({ kind, name }) => ({ apiVersion: kind.apiVersion, kind: kind.kind, name })),
        ),
      }
    );
  }
}

function keysOf({ namespace, indexLabels }: WorkloadSummary): string[] {
  return indexLabels.map((label) => (isCrossNamespace(label) ? label : `${namespace}/${label}`));
}
