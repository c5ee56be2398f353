import { RerollError } from "../shared/errors.ts";
import { parseLabelSelector, type Requirement } from "../shared/kube/selector.ts";
import { PEERS, type Peer, RENAMEABLE } from "../shared/policy/peers.ts";
import type { Options } from "../shared/reconcile/context.ts";
import { SOURCE_RESOURCES, type SourceKind } from "../shared/sources/source.ts";
import type { CustomKind } from "../shared/workloads/kinds.ts";
import { list, namespace, oneOf } from "./settings.ts";

/** A setting that says which workloads and sources count. Those that Reloader has too are named as it names them. */
export interface PolicySetting {
  option: keyof Options;
  placeholder: string;
  description: string;
  read(text: string): unknown;
}

function compat(text: string): Peer[] {
  const words = list(text.toLowerCase());
  if (["none", "off", "false"].includes(words.join())) return [];
  return words.map((word) => oneOf(word, [...PEERS, "none"] as const)).filter((word) => word !== "none");
}

function selector(text: string): Requirement[] {
  const requirements = parseLabelSelector(text);
  if (requirements) return requirements;
  throw new RerollError('Write a label selector, such as "team=shop,tier in (web,api),!legacy".');
}

function sourceKinds(text: string): SourceKind[] {
  const byPlural = new Map(
    Object.entries(SOURCE_RESOURCES).map(([kind, { plural }]) => [plural, kind as SourceKind]),
  );
  const kinds = list(text.toLowerCase()).flatMap(
    (word) => byPlural.get(oneOf(word, [...byPlural.keys()])) ?? [],
  );
  if (kinds.includes("ConfigMap") && kinds.includes("Secret"))
    throw new RerollError("Leave at least one of configmaps and secrets.");
  return kinds;
}

function customKinds(text: string): CustomKind[] {
  return list(text).map((entry) => {
    const [, apiVersion, kind, plural, path = "spec.template"] =
      /^([a-z0-9][-a-z0-9.]*\/v\w+)\/([A-Z]\w*)(?:\/([a-z0-9-]+))?(?:=\.?([\w-]+(?:\.[\w-]+)*))?$/.exec(
        entry,
      ) ?? [];
    if (apiVersion && kind) return { apiVersion, kind, plural, templatePath: path.split(".") };
    throw new RerollError("Write GROUP/VERSION/KIND=PATH, such as example.com/v1/Worker=spec.template.");
  });
}

function annotationKey(text: string): string {
  if (/^([a-z0-9.-]+\/)?[\w.-]+$/.test(text.trim())) return text.trim();
  throw new RerollError("Write an annotation's key, such as example.com/auto.");
}

export const POLICY_SETTINGS: PolicySetting[] = [
  {
    option: "compat",
    placeholder: "list",
    description: "whose annotations to read: reloader, wave or none; both, unless set",
    read: compat,
  },
  {
    option: "kinds",
    placeholder: "list",
    description: "further workload kinds, each as GROUP/VERSION/KIND=PATH",
    read: customKinds,
  },
  {
    option: "ignoredWorkloadTypes",
    placeholder: "list",
    description: "workload kinds to leave alone, such as cronjobs",
    read: (text) => list(text.toLowerCase()),
  },
  {
    option: "resourcesToIgnore",
    placeholder: "list",
    description: "kinds of source not to look at, such as secrets",
    read: sourceKinds,
  },
  {
    option: "resourceLabelSelector",
    placeholder: "selector",
    description: "let only these sources roll anything",
    read: selector,
  },
  {
    option: "namespaceSelector",
    placeholder: "selector",
    description: "act only in namespaces with these labels",
    read: selector,
  },
  {
    option: "namespacesToIgnore",
    placeholder: "list",
    description: "do not act in these namespaces",
    read: (text) => list(text).map(namespace),
  },
  ...Object.entries(RENAMEABLE).map(([option, key]) => ({
    option: option as keyof Options,
    placeholder: "key",
    description: `read this in place of ${key}`,
    read: annotationKey,
  })),
];

/** `namespaceSelector` is `namespace-selector`. */
export function flagName({ option }: PolicySetting): string {
  return option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}
