import { canonical } from "../fingerprint.ts";
import { ApiError } from "../kube/api-error.ts";
import type { ApiClient, Page } from "../kube/client.ts";
import type { StringMap } from "../kube/metadata.ts";
import { matchesLabels, parseLabelSelector } from "../kube/selector.ts";
import type { Logger } from "../log.ts";
import { encodeState } from "../state/encode.ts";
import { storedLabels, withStateLabels } from "../state/ownership.ts";
import { NONE, type State, UNJUDGED } from "../state/state.ts";
import { pagesOf, type Selection } from "../workloads/list.ts";
import { targetOf, type Workload, type WorkloadRef, workloadSchema } from "../workloads/workload.ts";

/**
 * Reads workloads. Under `--dry-run` it shows the labels that would have been written, which it keeps in memory:
 * without baselines, a dry run could never say what a change would roll.
 */
export class WorkloadReader {
  readonly #api: ApiClient;
  readonly #log: Logger;
  readonly #dryRun: boolean;
  readonly #unwritten = new Map<string, StringMap>();

  constructor(api: ApiClient, log: Logger, dryRun: boolean) {
    this.#api = api;
    this.#log = log;
    this.#dryRun = dryRun;
  }

  async get(ref: WorkloadRef): Promise<Workload | undefined> {
    const workload = await this.#api.get(targetOf(ref), workloadSchema(ref.kind));
    return workload && this.#overlay(workload);
  }

  /** From the start, or from the page that an earlier one named as `next`. */
  async *pages(selection: Selection, from?: string): AsyncGenerator<Page<Workload>, void> {
    const listed = this.#dryRun ? { ...selection, label: undefined } : selection;
    const selector = this.#dryRun ? parseLabelSelector(selection.label ?? "") : undefined;
    const options = { query: { continue: from } };
    for await (const page of pagesOf(this.#api, this.#log, listed, workloadSchema(selection.kind), options)) {
      const items = page.items.map((workload) => this.#overlay(workload));
      yield { ...page, items: items.filter(({ metadata }) => matchesLabels(selector, metadata.labels)) };
    }
  }

  /** A dry run's write. No rollout follows, so there is none to see through. */
  pretend({ metadata }: Workload, next: State): void {
    const [before, stored] = [this.#unwritten.get(metadata.uid), storedLabels(metadata)];
    if (before && canonical(before) !== canonical(stored.labels))
      throw new ApiError("Lost a race", 409, { lostRace: true });
    this.#unwritten.set(
      metadata.uid,
      encodeState({ ...next, rollout: NONE, health: UNJUDGED, slot: NONE }, stored).labels,
    );
  }

  #overlay(workload: Workload): Workload {
    const { metadata } = workload;
    const labels = this.#unwritten.get(metadata.uid);
    if (!labels) return workload;
    return {
      ...workload,
      metadata: { ...metadata, labels: withStateLabels(metadata.labels, labels), managedFields: [] },
    };
  }
}
