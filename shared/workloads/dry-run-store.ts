import { ApiError } from "../kube/api-error.ts";
import type { StringMap } from "../kube/metadata.ts";
import { matchesLabels, parseLabelSelector } from "../kube/selector.ts";
import { isStateLabel, sameLabels, stateLabels } from "../state/ownership.ts";
import { IN_FLIGHT, ROLLING } from "../names.ts";
import type { WorkloadStore } from "../reconcile/apply.ts";
import type { Workload } from "./workload.ts";

/**
 * A store for `--dry-run`. It keeps the labels that would have been written in memory and shows them
 * on every read: without baselines, a dry run could never say what a change would roll.
 */
export function dryRunStore(real: WorkloadStore): WorkloadStore {
  const written = new Map<string, StringMap>();
  const overlay = (workload: Workload): Workload => {
    const state = written.get(workload.metadata.uid);
    if (!state) return workload;
    const others = Object.entries(workload.metadata.labels).filter(([key]) => !isStateLabel(key));
    const labels = { ...Object.fromEntries(others), ...state };
    return { ...workload, metadata: { ...workload.metadata, labels, managedFields: [] } };
  };
  return {
    async get(ref) {
      const workload = await real.get(ref);
      return workload && overlay(workload);
    },
    async *pages(kind, namespace, label) {
      for await (const page of real.pages(kind, namespace)) {
        yield page
          .map(overlay)
          .filter((workload) =>
            matchesLabels(label ? parseLabelSelector(label) : undefined, workload.metadata.labels),
          );
      }
    },
    async write({ metadata }, change) {
      const before = written.get(metadata.uid);
      if (before && !sameLabels(before, stateLabels(metadata.labels)))
        throw new ApiError("Lost a race", 409, { lostRace: true });
      // No rollout follows, so there is none to see through.
      const { [ROLLING]: _rolling, [IN_FLIGHT]: _flight, ...labels } = change.labels;
      written.set(metadata.uid, labels);
    },
    evict: async () => undefined,
    restart: async () => undefined,
    startJob: async () => undefined,
    // Asking the server needs the permission to patch, which a dry run should do without.
    wouldAlterTemplate: async () => false,
  };
}
