import { followerOf } from "../../shared/decision/strategies/index.ts";
import { fingerprint } from "../../shared/fingerprint.ts";
import { controllerOf, type Metadata } from "../../shared/kube/metadata.ts";
import { isAddressedToUs, ROLLOUT } from "../../shared/names.ts";
import type { CompatOptions } from "../../shared/policy/peers.ts";
import { decodeState } from "../../shared/state/decode.ts";
import { isIndexLabel } from "../../shared/state/index-labels.ts";
import { isStateLabel, storedLabels } from "../../shared/state/ownership.ts";
import type { ClosedGate } from "../../shared/state/state.ts";
import type { WorkloadKind } from "../../shared/workloads/kinds.ts";
import type { WorkloadRef } from "../../shared/workloads/workload.ts";
import { type OptInSign, optInSign } from "./opt-in-signs.ts";

/** The little that the bridge keeps of a workload. */
export interface WorkloadSummary extends WorkloadRef {
  indexLabels: string[];
  pending: boolean;
  rolling: boolean;
  /** When its roll began, while its pods can change with no sign on the workload, and whether reroll sees to them itself. */
  watch: { since: number; often: boolean } | undefined;
  /** When its soak or its pause ends. */
  dueAt: number | undefined;
  waiting: ClosedGate | undefined;
  inFlight: boolean;
  /** The Argo Rollout that runs its template. */
  rollout: string | undefined;
  optInSign: OptInSign;
  generation: number;
  /** Its index labels' values, which a roll moves together with the generation. */
  baselines: string;
  /** Moves with whatever beside the index labels can alter a decision. Status updates and our own moves of a baseline leave it. */
  signature: string;
}

export function summarize(kind: WorkloadKind, metadata: Metadata, options: CompatOptions): WorkloadSummary {
  const { namespace, name, uid, generation, labels, annotations } = metadata;
  const indexLabels = Object.keys(labels).filter(isIndexLabel).sort();
  // Any annotation can be a setting, since Reloader's can be renamed. Only Kubernetes' own are not.
  const settings = Object.entries(annotations).filter(([key]) => !key.includes("kubernetes.io/"));
  const stored = storedLabels(metadata);
  const { change, rollout, health, slot, nodeCopies, approved, resumed, sync } = decodeState(stored);
  const switches = Object.entries(labels).filter(([key]) => isAddressedToUs(key) && !isStateLabel(key));
  const watched = rollout.phase === "Running" && health.phase !== "Soaking" && health.phase !== "Paused";
  return {
    kind,
    namespace,
    name,
    optInSign: optInSign(kind, metadata, options),
    generation,
    baselines: fingerprint(
      indexLabels.map((key) => labels[key]),
      10,
    ),
    indexLabels,
    pending: change.pending !== undefined,
    rolling: rollout.phase !== "None" || nodeCopies.cached !== undefined,
    watch: watched ? { since: rollout.at, often: followerOf(rollout).actsOnPods === true } : undefined,
    dueAt: health.phase === "Starting" ? undefined : health.time,
    waiting: change.gate,
    inFlight: slot.phase !== "None",
    rollout: labels[ROLLOUT],
    signature: fingerprint(
      [uid, stored.foreign, settings, switches, approved, resumed, sync, controllerOf(metadata)?.uid],
      16,
    ),
  };
}
