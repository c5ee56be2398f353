import { fingerprint } from "../../shared/fingerprint.ts";
import { controllerOf, type Metadata } from "../../shared/kube/metadata.ts";
import { isIndexLabel } from "../../shared/state/index-labels.ts";
import { parseRolling } from "../../shared/state/causes.ts";
import { foreignLabels } from "../../shared/state/ownership.ts";
import { parseWaiting, type Waiting } from "../../shared/labels/pacing.ts";
import {
  APPROVED,
  CACHED,
  ENABLED,
  FROZEN,
  IN_FLIGHT,
  PENDING,
  ROLLING,
  ROLLOUT,
  WAITING,
} from "../../shared/names.ts";
import type { WorkloadKind } from "../../shared/workloads/kinds.ts";
import type { WorkloadRef } from "../../shared/workloads/workload.ts";

/** The little that the bridge keeps of a workload. */
export interface WorkloadSummary extends WorkloadRef {
  indexLabels: string[];
  pending: boolean;
  rolling: boolean;
  /** When its roll by eviction began. */
  evictingSince: number | undefined;
  waiting: Waiting | undefined;
  inFlight: boolean;
  /** The Argo Rollout that runs its template. */
  rollout: string | undefined;
  generation: number;
  /** Its index labels' values, which a roll moves together with the generation. */
  baselines: string;
  /** Moves with whatever else can alter a decision. Status updates and our own moves of a baseline leave it. */
  signature: string;
}

export function summarize(kind: WorkloadKind, metadata: Metadata): WorkloadSummary {
  const { namespace, name, uid, generation, labels, annotations } = metadata;
  const indexLabels = Object.keys(labels).filter(isIndexLabel).sort();
  // Any annotation can be a setting, since Reloader's can be renamed. Only Kubernetes' own are not.
  const settings = Object.entries(annotations).filter(([key]) => !key.includes("kubernetes.io/"));
  const switches = [labels[ENABLED], labels[FROZEN], labels[APPROVED]];
  const rolling = parseRolling(labels[ROLLING]);
  return {
    kind,
    namespace,
    name,
    generation,
    baselines: fingerprint(
      indexLabels.map((key) => labels[key]),
      10,
    ),
    indexLabels,
    pending: PENDING in labels,
    rolling: ROLLING in labels || CACHED in labels,
    evictingSince: rolling?.after === "evict" ? rolling.at : undefined,
    waiting: parseWaiting(labels[WAITING]),
    inFlight: IN_FLIGHT in labels,
    rollout: labels[ROLLOUT],
    signature: fingerprint(
      [uid, indexLabels, foreignLabels(metadata), settings, switches, controllerOf(metadata)?.uid],
      16,
    ),
  };
}
