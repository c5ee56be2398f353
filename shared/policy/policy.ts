import * as z from "zod";
import { type StringMap, stringMap } from "../kube/metadata.ts";
import { DEPENDS_ON, ENABLED, STRATEGY } from "../names.ts";
import {
  type Dependency,
  mergeReferences,
  type Reference,
  type SourceSelector,
} from "../sources/dependency.ts";
import { isPinName } from "../sources/pin.ts";
import type { SourceKind, SourceRef } from "../sources/source.ts";
import { BUILT_IN_KINDS } from "../workloads/kinds.ts";
import { type PodSpec, podSpecSchema, referencesOf } from "../workloads/pod-spec.ts";
import { valueAt } from "../workloads/workload.ts";
import { readSettings } from "./annotations.ts";
import { type Annotated, noSettings, optsIn, type Pattern, type PeerSettings } from "./peer-settings.ts";
import { type CompatOptions, PEERS, type Peer, reads } from "./peers.ts";
import { reloaderSettings } from "./reloader.ts";
import { waveSettings } from "./wave.ts";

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
  /** Its labels, and its annotations over its pod template's. The gates and strategies read their settings there. */
  written: Written;
  /** What Reloader's annotations ask of those. */
  peer: Pick<PeerSettings, "delay" | "strategy">;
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

const TRANSLATIONS: Record<Peer, (workload: Annotated, options: CompatOptions) => PeerSettings> = {
  reloader: reloaderSettings,
  wave: waveSettings,
};

/** The settings of all peers together, and the first that opts the workload in. */
function peerSettings(
  { kind, namespace, metadata, template }: Declaration,
  options: CompatOptions,
): [PeerSettings, Peer | undefined] {
  const annotated = { kind, namespace, own: metadata.annotations, template: template.metadata.annotations };
  const each = PEERS.map((peer) =>
    reads(options, peer) ? TRANSLATIONS[peer](annotated, options) : noSettings(),
  );
  const [first = noSettings(), second = noSettings()] = each;
  const asked = {
    ...first,
    referenced: [...first.referenced, ...second.referenced],
    named: [...first.named, ...second.named],
    heeded: [...first.heeded, ...second.heeded],
    mistakes: [...first.mistakes, ...second.mistakes],
  };
  return [asked, PEERS[each.findIndex(optsIn)]];
}

/** Nothing says that a pod needs a declared source to start, so it is optional. */
export function declared(source: SourceRef & { place: string; key?: string | null }): Reference {
  return { key: null, ...source, binary: true, required: false, consumed: true, declared: true };
}

export function policyOf(
  workload: Declaration,
  options: PolicyOptions,
  { inherited = false, matches = [] }: Surroundings = {},
): Policy {
  const own = readSettings(workload.metadata);
  const template = readSettings(workload.template.metadata);
  const [asked, peer] = peerSettings(workload, options);
  const native = explicitOptIn(own.enabled, template.enabled);

  // A workload that nothing opts in shows all that it would consume.
  const narrowed = !native && (peer !== undefined || inherited);
  const narrow = (reference: Reference): Reference => {
    const { kind } = reference;
    if (!narrowed || asked.referenced.includes(kind) || (inherited && !asked.declined.includes(kind)))
      return reference;
    return asked.marked.includes(kind) ? { ...reference, ifMarked: true } : { ...reference, consumed: false };
  };
  const references = [
    ...referencesOf(workload.template.spec).map(narrow),
    ...[...own.dependsOn, ...template.dependsOn].map((selector) =>
      declared({ ...selector, place: DEPENDS_ON }),
    ),
    ...asked.named.map(declared),
    ...matches.map((source) => ({ ...declared(source), matched: true })),
  ];
  const looksAt = ({ kind }: { kind: SourceKind }): boolean => !options.resourcesToIgnore?.includes(kind);
  const exclusions = [...own.exclude, ...template.exclude, ...asked.exclusions];
  return {
    optIn: native ?? (peer && { enabled: true, rule: peer }),
    dependencies: mergeReferences(
      references.filter((each) => looksAt(each) && !isPinName(each.name)),
      exclusions,
    ),
    exclusions,
    patterns: asked.patterns.filter(looksAt),
    declined: asked.declined,
    written: {
      labels: workload.metadata.labels,
      annotations: { ...workload.template.metadata.annotations, ...workload.metadata.annotations },
    },
    peer: { delay: asked.delay, strategy: asked.strategy },
    heeded: asked.heeded,
    mistakes: [...new Set([...own.mistakes, ...template.mistakes, ...asked.mistakes])],
  };
}

function explicitOptIn(workload: boolean | undefined, template: boolean | undefined): OptIn | undefined {
  if (workload === false) return { enabled: false, rule: "workload" };
  if (template === false) return { enabled: false, rule: "template" };
  if (workload) return { enabled: true, rule: "workload" };
  return template ? { enabled: true, rule: "template" } : undefined;
}

export function describeOptIn({ enabled, rule }: OptIn): string {
  if (enabled === null) return "its namespace cannot be read";
  return {
    workload: `${ENABLED}: "${enabled}" on the workload`,
    template: `${ENABLED}: "${enabled}" on the pod template`,
    namespace: `the label ${ENABLED}=${enabled} on its namespace`,
    reloader: enabled ? "Reloader's annotations" : "Reloader's auto annotation is not true",
    bundle: "a Bundle owns it",
    wave: "Wave's annotation",
    knative: "Knative owns it; opt its Service in",
    cronjob: `its next run reads fresh values; ${STRATEGY}: run-job starts a Job on each change`,
    scope: "--namespace-selector or --namespaces-to-ignore leaves its namespace out",
    all: "reroll runs with --all",
    owned: `it has a controller owner; ${ENABLED}: "true" on the workload adopts it`,
    default: `nothing opts it in; add the annotation ${ENABLED}: "true"`,
  }[rule];
}
