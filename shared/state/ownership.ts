import { type Metadata, owns, type StringMap } from "../kube/metadata.ts";
import {
  APPROVED,
  APPROVER_PREFIX,
  CACHED,
  FIELD_MANAGER,
  HEALTH,
  HELD,
  HISTORY,
  IMMUTABLE,
  IN_FLIGHT,
  PENDING,
  RESUMED,
  ROLLING,
  ROLLOUT,
  SYNC,
  WAITING,
} from "../names.ts";
import { isIndexLabel } from "./index-labels.ts";

/** The labels by which a person asks for something. Anybody may write them. */
export const REQUESTS = [APPROVED, RESUMED, SYNC];
const MARKERS = [
  PENDING,
  ROLLING,
  HEALTH,
  HELD,
  WAITING,
  IN_FLIGHT,
  HISTORY,
  ROLLOUT,
  IMMUTABLE,
  CACHED,
  ...REQUESTS,
];

/** Whether a label is one of those that reroll keeps its state in. */
export function isStateLabel(key: string): boolean {
  return isIndexLabel(key) || MARKERS.includes(key);
}

/** The state labels that another field manager wrote, each with that manager's name. */
function foreignLabels({ labels, managedFields }: Metadata): StringMap {
  const foreign: StringMap = {};
  for (const key of Object.keys(labels).filter((each) => isStateLabel(each) && !REQUESTS.includes(each))) {
    const managers = managedFields
      .filter((entry) => owns(entry, "metadata", "labels", key))
      .map((e) => e.manager);
    if (managers[0] !== undefined && !managers.includes(FIELD_MANAGER)) foreign[key] = managers[0];
  }
  return foreign;
}

/** reroll's labels as they are on a workload. `foreign` has those that another field manager wrote, with its name. */
export interface StoredLabels {
  labels: StringMap;
  foreign: StringMap;
}

export function storedLabels(metadata: Metadata): StoredLabels {
  const labels = Object.entries(metadata.labels).filter(([key]) => isStateLabel(key));
  return { labels: Object.fromEntries(labels), foreign: foreignLabels(metadata) };
}

/** All of a workload's labels, with `ours` in place of those that reroll has there. */
export function withStateLabels(labels: StringMap, ours: StringMap): StringMap {
  return { ...Object.fromEntries(Object.entries(labels).filter(([key]) => !isStateLabel(key))), ...ours };
}

export function approverOf({ managedFields }: Metadata): string | undefined {
  const manager = managedFields.find((entry) => owns(entry, "metadata", "labels", APPROVED))?.manager;
  return manager?.startsWith(APPROVER_PREFIX) ? manager.slice(APPROVER_PREFIX.length) : manager;
}

/** Our best guess at who undoes our labels. A removal leaves no trace, so it can only be a guess. */
export function likelyWriter(metadata: Metadata): string {
  const latest = metadata.managedFields
    .filter((entry) => entry.manager !== FIELD_MANAGER && !entry.subresource)
    .sort((a, b) => (b.time ?? 0) - (a.time ?? 0))[0];
  return Object.values(foreignLabels(metadata))[0] ?? latest?.manager ?? "unknown";
}
