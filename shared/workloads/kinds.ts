import { z } from "zod";
import type { Metadata } from "../kube/metadata.ts";
import { CONTROLLER_REVISIONS, isObjectName, REPLICA_SETS, type Resource } from "../kube/resources.ts";

import { SECOND } from "../time.ts";

/** Why a new template does not reach every pod by itself. */
export type Blocker = "Paused" | "OnDelete" | "Partitioned";

/** A workload's pods as its controller counts them. */
export interface Progress {
  observedGeneration: number;
  desired: number;
  existing: number;
  updated: number;
  available: number;
  blocker: Blocker | null;
  /** Milliseconds that a rollout may go without progress, where the kind has such a setting. */
  deadline?: number | undefined;
}

export interface WorkloadKind extends Resource {
  kind: string;
  /** As kubectl abbreviates it. */
  shortName: string;
  /** Reads the progress from the whole object. */
  progress: z.ZodType<Progress>;
  /** Where its controller keeps past templates, and how a pod names the one that it came from. */
  revisions: { resource: Resource; podLabel: string; id(revision: Metadata): string | undefined };
  /** The pods belong to the revisions, and not to the workload itself. */
  revisionsOwnPods: boolean;
}

const count = z.number().default(0);
const updateStrategy = z
  .object({ type: z.string().optional(), rollingUpdate: z.object({ partition: count }).optional() })
  .default({});

function strategyBlocker({ type, rollingUpdate }: z.infer<typeof updateStrategy>): Blocker | null {
  if (type === "OnDelete") return "OnDelete";
  return rollingUpdate?.partition ? "Partitioned" : null;
}

const replicated = z
  .object({
    spec: z.object({
      replicas: count,
      paused: z.boolean().optional(),
      progressDeadlineSeconds: z.number().optional(),
      updateStrategy,
    }),
    status: z
      .object({
        observedGeneration: count,
        replicas: count,
        updatedReplicas: count,
        availableReplicas: count,
      })
      .prefault({}),
  })
  .transform(({ spec, status }) => ({
    observedGeneration: status.observedGeneration,
    desired: spec.replicas,
    existing: status.replicas,
    updated: status.updatedReplicas,
    available: status.availableReplicas,
    blocker: spec.paused ? ("Paused" as const) : strategyBlocker(spec.updateStrategy),
    deadline: spec.progressDeadlineSeconds && spec.progressDeadlineSeconds * SECOND,
  }));

const perNode = z
  .object({
    spec: z.object({ updateStrategy }),
    status: z
      .object({
        observedGeneration: count,
        desiredNumberScheduled: count,
        currentNumberScheduled: count,
        updatedNumberScheduled: count,
        numberAvailable: count,
      })
      .prefault({}),
  })
  .transform(({ spec, status }) => ({
    observedGeneration: status.observedGeneration,
    desired: status.desiredNumberScheduled,
    existing: status.currentNumberScheduled,
    updated: status.updatedNumberScheduled,
    available: status.numberAvailable,
    blocker: strategyBlocker(spec.updateStrategy),
  }));

export const TEMPLATE_HASH = "pod-template-hash";
const REVISION_HASH = "controller-revision-hash";

export const WORKLOAD_KINDS: WorkloadKind[] = [
  {
    kind: "Deployment",
    apiVersion: "apps/v1",
    plural: "deployments",
    shortName: "deploy",
    progress: replicated,
    revisions: { resource: REPLICA_SETS, podLabel: TEMPLATE_HASH, id: ({ labels }) => labels[TEMPLATE_HASH] },
    revisionsOwnPods: true,
  },
  {
    kind: "StatefulSet",
    apiVersion: "apps/v1",
    plural: "statefulsets",
    shortName: "sts",
    progress: replicated,
    revisions: { resource: CONTROLLER_REVISIONS, podLabel: REVISION_HASH, id: ({ name }) => name },
    revisionsOwnPods: false,
  },
  {
    kind: "DaemonSet",
    apiVersion: "apps/v1",
    plural: "daemonsets",
    shortName: "ds",
    progress: perNode,
    revisions: {
      resource: CONTROLLER_REVISIONS,
      podLabel: REVISION_HASH,
      id: ({ labels }) => labels[REVISION_HASH],
    },
    revisionsOwnPods: false,
  },
];

export function findKind(apiVersion: string, kind: string): WorkloadKind | undefined {
  return WORKLOAD_KINDS.find((row) => row.apiVersion === apiVersion && row.kind === kind);
}

/** Reads `deployment/api`, `deploy/api` or `deployments.apps/api`. */
export function parseWorkloadName(text: string): { kind: WorkloadKind; name: string } | undefined {
  const [, word = "", name = ""] = /^(\w+)(?:\.[^/]*)?\/(.*)$/.exec(text) ?? [];
  const kind = WORKLOAD_KINDS.find((row) =>
    [row.kind.toLowerCase(), row.plural, row.shortName].includes(word.toLowerCase()),
  );
  return kind && isObjectName(name) ? { kind, name } : undefined;
}
