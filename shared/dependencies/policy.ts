import { z } from "zod";
import { controllerOf, stringMap } from "../kube/metadata.ts";
import { DEPENDS_ON } from "../names.ts";
import { type PacingSettings, readPacing } from "../pacing/settings.ts";
import type { Workload } from "../workloads/workload.ts";
import { readSettings } from "./annotations.ts";
import { type Dependency, mergeReferences, type SourceSelector } from "./dependency.ts";
import { podSpecSchema, referencesOf } from "./pod-spec.ts";

/** The rule that opted a workload in or out. `enabled` is `null` when that could not be found out. */
export type OptIn =
  | { enabled: true; rule: "workload" | "template" | "namespace" | "all" }
  | { enabled: false; rule: "workload" | "template" | "namespace" | "owned" | "default" }
  | { enabled: null; rule: "namespace" };

/** What a workload asks of reroll. */
export interface Policy {
  /** Absent when the workload leaves it to its namespace and the installation. */
  optIn: OptIn | undefined;
  dependencies: Dependency[];
  exclusions: SourceSelector[];
  pacing: PacingSettings;
  mistakes: string[];
}

const written = z.object({ labels: stringMap, annotations: stringMap }).prefault({});

const manifestSchema = z
  .object({
    metadata: written,
    spec: z.object({ template: z.object({ metadata: written, spec: podSpecSchema }) }),
  })
  .transform(({ metadata, spec }) => ({ metadata, template: spec.template }));

/**
 * What a Deployment, StatefulSet or DaemonSet consumes, from its manifest. Throws if it has no pod template.
 *
 * @example dependenciesOf(deployment).map(indexLabel) // ["secret.reroll.dev/db"]
 */
export function dependenciesOf(manifest: unknown): Dependency[] {
  return policyOf(manifestSchema.parse(manifest)).dependencies;
}

export function policyOf(workload: z.infer<typeof manifestSchema>): Policy {
  const own = readSettings(workload.metadata);
  const template = readSettings(workload.template.metadata);
  // Nothing says that a pod needs a declared source to start, so it is optional.
  const declared = [...own.dependsOn, ...template.dependsOn].map((selector) => ({
    ...selector,
    binary: true,
    required: false,
    consumed: true,
    place: DEPENDS_ON,
  }));
  const exclusions = [...own.exclude, ...template.exclude];
  const references = [...referencesOf(workload.template.spec), ...declared];
  const { pacing, mistakes } = readPacing({
    labels: workload.metadata.labels,
    annotations: { ...workload.template.metadata.annotations, ...workload.metadata.annotations },
  });
  return {
    optIn: explicitOptIn(own.enabled, template.enabled),
    dependencies: mergeReferences(references, exclusions),
    exclusions,
    pacing,
    mistakes: [...new Set([...own.mistakes, ...template.mistakes, ...mistakes])],
  };
}

function explicitOptIn(workload: boolean | undefined, template: boolean | undefined): OptIn | undefined {
  if (workload === false) return { enabled: false, rule: "workload" };
  if (template === false) return { enabled: false, rule: "template" };
  if (workload) return { enabled: true, rule: "workload" };
  return template ? { enabled: true, rule: "template" } : undefined;
}

/** The opt-in of a workload that states none. `namespace` is its namespace's label, or `null` if unreadable. */
export function inheritedOptIn(
  workload: Workload,
  namespace: boolean | undefined | null,
  all: boolean,
): OptIn {
  if (namespace === false) return { enabled: false, rule: "namespace" };
  if (namespace === undefined && !all) return { enabled: false, rule: "default" };
  if (controllerOf(workload.metadata)) return { enabled: false, rule: "owned" };
  if (namespace) return { enabled: true, rule: "namespace" };
  return all ? { enabled: true, rule: "all" } : { enabled: null, rule: "namespace" };
}
