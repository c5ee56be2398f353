import { POLICY } from "../../infra/settings-table.ts";
import { flagName } from "../../infra/variables.ts";
import { RENAMEABLE } from "../../shared/policy/peers.ts";
import { translateAlerts } from "./reloader-alerts.ts";
import { type ReloaderSettings, type Setting, unreadNote } from "./reloader-settings.ts";

export interface Translation {
  values: Record<string, unknown>;
  /** The settings that have no value in the chart, and why. */
  notes: string[];
}

const LISTS = ["namespaces", "namespacesToIgnore", "resourcesToIgnore", "ignoredWorkloadTypes"];
const SELECTORS = ["namespaceSelector", "resourceLabelSelector"];
/** The chart's default, `info`, needs no value. */
const LOG_LEVELS = new Map([
  ["trace", "debug"],
  ["debug", "debug"],
  ["warn", "warn"],
  ["warning", "warn"],
  ["error", "error"],
  ["fatal", "error"],
  ["panic", "error"],
]);
const FLAG_NOTES: [string[], string][] = [
  [["reload-strategy"], "reroll always restarts by annotations."],
  [["reload-on-create"], "reroll always follows a source that is created."],
  [
    ["reload-on-delete"],
    "reroll follows an optional source that is deleted, and holds a workload that requires it.",
  ],
  [["sync-after-restart"], "reroll always catches up, and restarts only what has changed."],
  [["is-Argo-Rollouts"], "reroll finds Argo Rollouts by itself."],
  [["is-openshift"], "reroll finds DeploymentConfigs by itself."],
  [["enable-csi-integration"], "reroll finds the CSI driver by itself."],
  [["enable-ha"], "for high availability, set replicas: 2. reroll needs no leader."],
  [
    ["id", "namespace", "lease-duration", "renew-deadline", "retry-period", "release-on-cancel"].map(
      (part) => `leader-election-${part}`,
    ),
    "reroll needs no leader.",
  ],
  [["webhook-url"], "this Reloader restarts nothing, and reroll would. Try it with dryRun: true."],
  [["log-format"], "reroll logs JSON. For text, set REROLL_LOG_FORMAT in extraEnv."],
  [["metrics-addr", "health-addr"], "reroll serves its metrics and probes on port 8080."],
  [["enable-pprof", "pprof-addr"], "reroll has no profiling server."],
  [
    [
      "configmap-exclude",
      "secret-exclude",
      "secretproviderclass",
      "secretproviderclass-auto",
      "secretproviderclass-exclude",
    ].map((part) => `${part}-annotation`),
    "reroll reads this annotation only under its usual name. Rename it on your workloads.",
  ],
];
const VARIABLE_NOTES: [string[], string][] = [
  [["METRICS_COUNT_BY_NAMESPACE"], "reroll has metrics of its own, which name the namespace."],
  [
    ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"].flatMap((name) => [name, name.toLowerCase()]),
    "reroll reads it too. Copy it to extraEnv, and allow the proxy's port in networkPolicy.egress.",
  ],
];

const dashed = (key: string): string => flagName(key, POLICY.kinds);

function explain(table: [string[], string][], find: (name: string) => Setting[]): string[] {
  return table.flatMap(([names, words]) => {
    const given = new Set(names.flatMap(find).map(({ name }) => name));
    return given.size > 0 ? `${[...given].join(", ")}: ${words}` : [];
  });
}

/** Each setting becomes a value or a note. Only the texts of known ones are read, since another can hold a credential. */
export function translate(settings: ReloaderSettings): Translation {
  const unread: string[] = [];
  const texts = (given: Setting[], chartValue: string): string[] => {
    const hidden = given.find(({ from }) => from);
    if (hidden) unread.push(unreadNote(hidden, chartValue));
    return hidden ? [] : given.flatMap(({ text }) => text ?? []);
  };
  const read = (key: string, chartValue = key): string[] => texts(settings.flag(dashed(key)), chartValue);
  const list = (key: string): string[] => read(key).flatMap((text) => text.toLowerCase().split(/[\s,]+/));

  const lists = Object.fromEntries(LISTS.map((key) => [key, list(key)]));
  const ownNamespace = settings.named("KUBERNETES_NAMESPACE");
  const listed = settings.flag("namespaces").length > 0;
  const values = {
    all: /^(1|t|true)$/i.test(read("autoReloadAll", "all").at(-1) ?? ""),
    ...lists,
    ...(!listed && { namespaces: texts(ownNamespace, "namespaces") }),
    ...Object.fromEntries(SELECTORS.map((key) => [key, read(key).join()])),
    renamedAnnotations: Object.fromEntries(
      Object.keys(RENAMEABLE).flatMap((key) =>
        read(key, `renamedAnnotations.${key}`).map((value) => [key, value]),
      ),
    ),
    logLevel: LOG_LEVELS.get(read("logLevel").at(-1)?.toLowerCase() ?? "") ?? "",
  };
  const unheeded = listed || ownNamespace.length > 0 ? ["namespacesToIgnore", "namespaceSelector"] : [];
  const alerts = translateAlerts(settings);
  const notes = [
    ...alerts.notes,
    ...unread,
    ...explain(
      [
        [
          unheeded.map(dashed),
          "not carried over, since Reloader ignores this unless it watches the whole cluster.",
        ],
      ],
      (flag) => settings.flag(flag),
    ),
    ...explain(FLAG_NOTES, (flag) => settings.flag(flag)),
    ...explain(VARIABLE_NOTES, (name) => settings.named(name)),
  ];
  const rest = settings.rest();
  if (rest.length > 0)
    notes.push(`${rest.join(", ")}: not known as a setting of this Reloader, and not carried over.`);
  const needed = Object.entries(values).filter(
    ([key, value]) => !unheeded.includes(key) && (value === true || Object.keys(value).length > 0),
  );
  return { values: { ...Object.fromEntries(needed), ...alerts.values }, notes };
}
