import * as z from "zod";
import { type CompatOptions, PEERS, type Peer, reads } from "./peers.ts";
import { reloaderWishes } from "./reloader.ts";
import { waveWishes } from "./wave.ts";
import { type Annotated, noWishes, optsIn, type Pattern, type Wishes } from "./peer-settings.ts";
import { type StringMap, stringMap } from "../kube/metadata.ts";
import { DEPENDS_ON } from "../names.ts";
import { type PacingSettings, readPacing } from "../pacing/settings.ts";
import type { SourceKind, SourceRef } from "../sources/source.ts";
import { BUILT_IN_KINDS } from "../workloads/kinds.ts";
import { valueAt } from "../workloads/workload.ts";
import { readSettings } from "./annotations.ts";
import { type Dependency, mergeReferences, type Reference, type SourceSelector } from "../sources/dependency.ts";
import { type PodSpec, podSpecSchema, referencesOf } from "../workloads/pod-spec.ts";

/** The rule that opted a workload in or out. `enabled` is `null` when that could not be found out. */
export type OptIn =
  | { enabled: true; rule: "workload" | "template" | "namespace" | "all" | "bundle" | Peer }
  | {
      enabled: false;
      rule:
        | "workload"
        | "template"
        | "namespace"
        | "owned"
        | "default"
        | "reloader"
        | "knative"
        | "cronjob"
        | "scope";
    }
  | { enabled: null; rule: "namespace" };

export interface PolicyOptions extends CompatOptions {
  /** Kinds of source that reroll does not look at. */
  resourcesToIgnore?: SourceKind[] | undefined;
}

interface Written {
  labels: StringMap;
  annotations: StringMap;
}

/** The parts of a workload that its policy comes from. */
export interface Declaration {
  kind: string;
  namespace: string;
  metadata: Written;
  template: { metadata: Written; spec: PodSpec };
}

/** What a workload asks of reroll, whichever tool's annotations it asks in. The decision knows only this. */
export interface Policy {
  /** Absent when the workload leaves it to its namespace and the installation. */
  optIn: OptIn | undefined;
  dependencies: Dependency[];
  exclusions: SourceSelector[];
  patterns: Pattern[];
  /** The kinds of source for which it declines an opt-in by its namespace or by `--all`. */
  declined: SourceKind[];
  pacing: PacingSettings;
  /** Other tools' annotations that were taken into account. */
  heeded: string[];
  mistakes: string[];
}

/** What only the cluster can tell. */
export interface Surroundings {
  /** Its namespace or `--all` opts it in. */
  inherited?: boolean;
  /** The sources that its patterns match. */
  matches?: (SourceRef & { place: string })[];
}

const written = z.object({ labels: stringMap, annotations: stringMap }).prefault({});
const headSchema = z.object({
  apiVersion: z.string().default(""),
  kind: z.string().default(""),
  metadata: written,
});
const templateSchema = z.object({ metadata: written, spec: podSpecSchema });

/**
 * What a workload consumes, from its manifest. Throws if it has no pod template. Only reroll's own annotations
 * are read, since what the others mean depends on the cluster.
 *
 * @example dependenciesOf(deployment).map(indexLabel) // ["secret.reroll.dev/db"]
 */
export function dependenciesOf(manifest: unknown): Dependency[] {
  const { apiVersion, kind, metadata } = headSchema.parse(manifest);
  const path = BUILT_IN_KINDS.find(apiVersion, kind)?.templatePath ?? ["spec", "template"];
  const template = templateSchema.parse(valueAt(manifest, path));
  return policyOf({ kind, namespace: "", metadata, template }, { compat: [] }).dependencies;
}

const TRANSLATIONS: Record<Peer, (workload: Annotated, options: CompatOptions) => Wishes> = {
  reloader: reloaderWishes,
  wave: waveWishes,
};

/** The wishes of all peers together, and the first that opts the workload in. */
function peerWishes(
  { kind, namespace, metadata, template }: Declaration,
  options: CompatOptions,
): [Wishes, Peer | undefined] {
  const annotated = { kind, namespace, own: metadata.annotations, template: template.metadata.annotations };
  const each = PEERS.map((peer) =>
    reads(options, peer) ? TRANSLATIONS[peer](annotated, options) : noWishes(),
  );
  const [first = noWishes(), second = noWishes()] = each;
  const wishes = {
    ...first,
    referenced: [...first.referenced, ...second.referenced],
    named: [...first.named, ...second.named],
    heeded: [...first.heeded, ...second.heeded],
    mistakes: [...first.mistakes, ...second.mistakes],
  };
  return [wishes, PEERS[each.findIndex(optsIn)]];
}

/** Nothing says that a pod needs a declared source to start, so it is optional. */
function declared(source: SourceRef & { place: string; key?: string | null }): Reference {
  return { key: null, ...source, binary: true, required: false, consumed: true };
}

export function policyOf(
  workload: Declaration,
  options: PolicyOptions,
  { inherited = false, matches = [] }: Surroundings = {},
): Policy {
  const own = readSettings(workload.metadata);
  const template = readSettings(workload.template.metadata);
  const [wishes, peer] = peerWishes(workload, options);
  const native = explicitOptIn(own.enabled, template.enabled);

  // A workload that nothing opts in shows all that it would consume.
  const narrowed = !native && (peer !== undefined || inherited);
  const narrow = (reference: Reference): Reference => {
    const { kind } = reference;
    if (!narrowed || wishes.referenced.includes(kind) || (inherited && !wishes.declined.includes(kind)))
      return reference;
    return wishes.marked.includes(kind)
      ? { ...reference, ifMarked: true }
      : { ...reference, consumed: false };
  };
  const references = [
    ...referencesOf(workload.template.spec).map(narrow),
    ...[...own.dependsOn, ...template.dependsOn].map((selector) =>
      declared({ ...selector, place: DEPENDS_ON }),
    ),
    ...wishes.named.map(declared),
    ...matches.map((source) => ({ ...declared(source), matched: true })),
  ];
  const looksAt = ({ kind }: { kind: SourceKind }): boolean => !options.resourcesToIgnore?.includes(kind);
  const exclusions = [...own.exclude, ...template.exclude, ...wishes.exclusions];
  const { pacing, mistakes } = readPacing({
    labels: workload.metadata.labels,
    annotations: { ...workload.template.metadata.annotations, ...workload.metadata.annotations },
  });
  return {
    optIn: native ?? (peer && { enabled: true, rule: peer }),
    dependencies: mergeReferences(references.filter(looksAt), exclusions),
    exclusions,
    patterns: wishes.patterns.filter(looksAt),
    declined: wishes.declined,
    pacing: {
      ...pacing,
      ...(wishes.delay && { delay: wishes.delay }),
      strategy: pacing.strategy ?? wishes.strategy ?? null,
    },
    heeded: wishes.heeded,
    mistakes: [...new Set([...own.mistakes, ...template.mistakes, ...mistakes, ...wishes.mistakes])],
  };
}

function explicitOptIn(workload: boolean | undefined, template: boolean | undefined): OptIn | undefined {
  if (workload === false) return { enabled: false, rule: "workload" };
  if (template === false) return { enabled: false, rule: "template" };
  if (workload) return { enabled: true, rule: "workload" };
  return template ? { enabled: true, rule: "template" } : undefined;
}
