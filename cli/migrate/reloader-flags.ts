import { parseArgs } from "node:util";
import { flagName, POLICY, readVariables, type Values, variableName } from "../../infra/settings-table.ts";
import { unless } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { DEPLOYMENTS } from "../../shared/kube/resources.ts";
import { RENAMEABLE } from "../../shared/policy/peers.ts";
import { type Controller, controllerSchema } from "../lookup/controllers.ts";

/** A Reloader in the cluster, and how to have reroll's chart do the same. */
export interface Reloader {
  namespace: string;
  name: string;
  values: Record<string, unknown>;
  /** Its flags that have no value in the chart, and why. */
  notes: string[];
}

const SWITCHES = [
  "auto-reload-all",
  "sync-after-restart",
  "enable-csi-integration",
  "enable-ha",
  "enable-pprof",
];
const LISTS = ["namespaces", "namespacesToIgnore", "resourcesToIgnore", "ignoredWorkloadTypes"];
const SELECTORS = ["namespaceSelector", "resourceLabelSelector"];
const NOTES: Record<string, string> = {
  "reload-strategy": "reroll always restarts by annotations.",
  "reload-on-create": "reroll always follows a source that is created.",
  "reload-on-delete":
    "reroll follows an optional source that is deleted, and holds a workload that requires it.",
  "sync-after-restart": "reroll always catches up, and restarts only what has changed.",
  "is-Argo-Rollouts": "reroll finds Argo Rollouts by itself.",
  "enable-csi-integration": "reroll finds the CSI driver by itself.",
  "enable-ha": "set replicas: 2. reroll needs no leader.",
  "webhook-url": "this Reloader restarts nothing, and reroll would. Try it with dryRun: true.",
};

const dashed = (key: string): string => flagName(key, POLICY.kinds);

/** Only the flags that are known are read, since another can hold a credential. */
function translate({ namespace, name, args, env }: Controller): Reloader {
  const names = [...[...LISTS, ...SELECTORS, ...Object.keys(RENAMEABLE)].map(dashed), ...Object.keys(NOTES)];
  const { values: flags } = parseArgs({
    args,
    strict: false,
    options: Object.fromEntries([
      ...names.map((each) => [each, { type: "string", multiple: true }]),
      ...SWITCHES.map((each) => [each, { type: "boolean", multiple: true }]),
    ]),
  });
  // Reloader's chart puts quotes around some values.
  const given = (flag: string): string[] =>
    [flags[flag] ?? []]
      .flat()
      .map((value) => String(value).replaceAll('"', "").trim())
      .filter(Boolean);
  const isOn = (flag: string): boolean =>
    given(flag)
      .slice(-1)
      .some((value) => !/^(0|f|false)$/i.test(value));
  const list = (key: string): string[] =>
    given(dashed(key)).flatMap((text) => text.toLowerCase().split(/[\s,]+/));

  const namespaces = [list("namespaces"), [env.KUBERNETES_NAMESPACE || []].flat()].find(
    (each) => each.length > 0,
  );
  const values = {
    all: isOn("auto-reload-all"),
    ...Object.fromEntries(LISTS.map((key) => [key, list(key)])),
    ...Object.fromEntries(SELECTORS.map((key) => [key, given(dashed(key)).join()])),
    // Reloader heeds these two only where it watches the whole cluster.
    ...(namespaces && { namespaces, namespacesToIgnore: [], namespaceSelector: "" }),
    renamedAnnotations: Object.fromEntries(
      Object.keys(RENAMEABLE).flatMap((key) => given(dashed(key)).map((value) => [key, value])),
    ),
  };
  return {
    namespace,
    name,
    values: Object.fromEntries(
      Object.entries(values).filter(([, value]) => value === true || Object.keys(value).length > 0),
    ),
    notes: Object.entries(NOTES).flatMap(([flag, words]) => (isOn(flag) ? `--${flag}: ${words}` : [])),
  };
}

/** It goes by the image's name. `undefined` if the user may not list Deployments across the cluster. */
export async function findReloaders(api: ApiClient): Promise<Reloader[] | undefined> {
  const schema = controllerSchema(({ image }) => /(^|\/)reloader(-enterprise)?([:@]|$)/.test(image));
  const found = await unless([403], api.list({ resource: DEPLOYMENTS }, schema, { query: { limit: 250 } }));
  return found?.flat().map(translate);
}

/** The settings that the chart would make of a Reloader's values. */
export function settingsFor({ values }: Reloader): Partial<Values<typeof POLICY>> & { all?: boolean } {
  const flat = { ...values, ...Object(values.renamedAnnotations) };
  const env = Object.entries(flat).map(([key, value]) => [variableName(key, POLICY.kinds), value]);
  const settings = Object.entries(readVariables(Object.fromEntries(env), POLICY)).filter(
    ([, value]) => value,
  );
  return { ...Object.fromEntries(settings), ...(values.all === true && { all: true }) };
}
