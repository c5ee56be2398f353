import { isAddressedToUs } from "../../shared/dependencies/annotations.ts";
import { fingerprint } from "../../shared/digest/fingerprint.ts";
import { controllerOf, type Metadata } from "../../shared/kube/metadata.ts";
import { isIndexLabel } from "../../shared/labels/baseline.ts";
import { parseRolling } from "../../shared/labels/markers.ts";
import { foreignLabels } from "../../shared/labels/ownership.ts";
import { parseWaiting, type Waiting } from "../../shared/labels/pacing.ts";
import { APPROVED, ENABLED, FROZEN, IN_FLIGHT, PENDING, ROLLING, WAITING } from "../../shared/names.ts";

/** The little that the bridge keeps of a workload. */
export interface WorkloadSummary {
  namespace: string;
  name: string;
  indexLabels: string[];
  pending: boolean;
  rolling: boolean;
  /** When its roll by eviction began. */
  evictingSince: number | undefined;
  waiting: Waiting | undefined;
  inFlight: boolean;
  /** Moves with whatever can alter a decision. Status updates and our own moves of a baseline leave it. */
  signature: string;
}

export function summarize(metadata: Metadata): WorkloadSummary {
  const { namespace, name, uid, generation, labels, annotations } = metadata;
  const indexLabels = Object.keys(labels).filter(isIndexLabel).sort();
  const settings = Object.entries(annotations).filter(([key]) => isAddressedToUs(key));
  const owner = controllerOf(metadata)?.uid;
  const [rolling, waiting] = [parseRolling(labels[ROLLING]), parseWaiting(labels[WAITING])];
  const switches = [labels[ENABLED], labels[FROZEN], labels[APPROVED]];
  const signature = fingerprint(
    [uid, generation, indexLabels, foreignLabels(metadata), settings, switches, owner],
    16,
  );
  return {
    namespace,
    name,
    indexLabels,
    pending: PENDING in labels,
    rolling: ROLLING in labels,
    evictingSince: rolling?.after === "evict" ? rolling.at : undefined,
    waiting,
    inFlight: IN_FLIGHT in labels,
    signature,
  };
}

/** Which sources the workloads of one watch consume, by their index labels. */
export class ConsumerIndex {
  /** How many carry each of these marks. */
  pending = 0;
  rolling = 0;
  readonly #workloads = new Map<string, WorkloadSummary>();
  readonly #consumers = new Map<string, number>();

  /** Gives what was known before. */
  replaceAll(workloads: WorkloadSummary[]): WorkloadSummary[] {
    const before = [...this.#workloads.values()];
    for (const workload of before) this.update(workload, true);
    for (const workload of workloads) this.update(workload, false);
    return before;
  }

  /** Gives what was known of the workload before. */
  update(workload: WorkloadSummary, deleted: boolean): WorkloadSummary | undefined {
    const id = `${workload.namespace}/${workload.name}`;
    const before = this.#workloads.get(id);
    if (before) this.#count(before, -1);
    if (deleted) this.#workloads.delete(id);
    else {
      this.#workloads.set(id, workload);
      this.#count(workload, 1);
    }
    return before;
  }

  isConsumed(namespace: string, label: string): boolean {
    return this.#consumers.has(`${namespace}/${label}`);
  }

  #count({ namespace, indexLabels, pending, rolling }: WorkloadSummary, step: number): void {
    if (pending) this.pending += step;
    if (rolling) this.rolling += step;
    for (const label of indexLabels) {
      const key = `${namespace}/${label}`;
      const count = (this.#consumers.get(key) ?? 0) + step;
      if (count > 0) this.#consumers.set(key, count);
      else this.#consumers.delete(key);
    }
  }
}
