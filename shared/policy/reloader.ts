import type { StringMap } from "../kube/metadata.ts";
import { isObjectName } from "../kube/resources.ts";
import type { SourceKind } from "../sources/source.ts";
import { LONGEST_SETTING, parseDuration } from "../time.ts";
import { quote } from "./annotations.ts";
import { type Annotated, commaList, noSettings, type PeerSettings } from "./peer-settings.ts";
import { type CompatOptions, keyOf, RELOADER, reads } from "./peers.ts";

/** Go's `strconv.ParseBool`. */
const TRUE = ["1", "t", "T", "true", "True", "TRUE"];
const FALSE = ["0", "f", "F", "false", "False", "FALSE"];
const ROLLOUT_STRATEGY = `${RELOADER}/rollout-strategy`;

interface Keys {
  kind: SourceKind;
  auto: string;
  reload: string;
  exclude: string;
}

function keysByKind(options: CompatOptions): Keys[] {
  const exclude = (plural: string): string => `${plural}.exclude.${RELOADER}/reload`;
  return [
    {
      kind: "ConfigMap",
      auto: keyOf(options, "configmapAutoAnnotation"),
      reload: keyOf(options, "configmapAnnotation"),
      exclude: exclude("configmaps"),
    },
    {
      kind: "Secret",
      auto: keyOf(options, "secretAutoAnnotation"),
      reload: keyOf(options, "secretAnnotation"),
      exclude: exclude("secrets"),
    },
    {
      kind: "SecretProviderClass",
      auto: `secretproviderclass.${RELOADER}/auto`,
      reload: `secretproviderclass.${RELOADER}/reload`,
      exclude: exclude("secretproviderclasses"),
    },
  ];
}

/** Whether an entry demands a character that no name has. One with choices, classes, escapes or counts is given the doubt. */
function matchesNothing(entry: string): boolean {
  const demanded = entry.replace(/.[*?]/g, ".");
  return !/[|([\\{]/.test(entry) && (/[^-a-z0-9.*+?^$)]/.test(demanded) || /^-|-$/.test(demanded));
}

function readKind(
  asked: PeerSettings,
  { own, template }: Annotated,
  { kind, ...keys }: Keys,
  options: CompatOptions,
): void {
  const autos = [keyOf(options, "autoAnnotation"), keys.auto];
  const search = keyOf(options, "autoSearchAnnotation");
  const switches = [...autos, search, keys.reload];
  // Any of them on the workload, even an empty one, hides the template's. That is decided for each kind.
  const chosen = switches.some((key) => key in own) ? own : template;
  asked.heeded.push(
    ...switches.filter((key) => key in chosen),
    ...(keys.exclude in own ? [keys.exclude] : []),
  );

  if (autos.some((key) => TRUE.includes(chosen[key] ?? ""))) asked.referenced.push(kind);
  else if (autos.some((key) => chosen[key])) asked.declined.push(kind);
  if (chosen[search] === "true") asked.marked.push(kind);
  for (const key of autos) {
    const text = chosen[key];
    if (text && !TRUE.includes(text) && !FALSE.includes(text))
      asked.mistakes.push(`${key}: ${quote(text)} counts as false, as it does for Reloader. Write "true".`);
  }

  for (const entry of commaList(chosen[keys.reload])) {
    if (matchesNothing(entry)) {
      asked.mistakes.push(
        `${keys.reload}: ${quote(entry)} can match no source, here or in Reloader. A name has only a-z, 0-9, "-" and ".", and commas separate the entries.`,
      );
      continue;
    }
    if (isObjectName(entry)) asked.named.push({ kind, name: entry, place: keys.reload });
    // Every entry is a pattern to Reloader, so a dot in a name matches any character.
    if (!isObjectName(entry) || entry.includes("."))
      asked.patterns.push({ kind, pattern: entry, place: keys.reload });
  }
  asked.exclusions.push(...commaList(own[keys.exclude]).map((name) => ({ kind, name, key: null })));
}

export function reloaderSettings(workload: Annotated, options: CompatOptions): PeerSettings {
  const asked = noSettings();
  for (const keys of keysByKind(options)) readKind(asked, workload, keys, options);

  const pause = keyOf(options, "pauseDeploymentAnnotation");
  const period = workload.kind === "Deployment" ? workload.own[pause] : undefined;
  if (period !== undefined) {
    asked.heeded.push(pause);
    const delay = parseDuration(period.replace(/^[-+]/, ""));
    if (delay === undefined || delay > LONGEST_SETTING)
      asked.mistakes.push(`${pause}: ${quote(period)} has no effect. Write a duration such as 5m.`);
    else if (!period.startsWith("-")) asked.delay = delay;
  }
  if (workload.kind === "Rollout" && ROLLOUT_STRATEGY in workload.own) {
    asked.heeded.push(ROLLOUT_STRATEGY);
    if (workload.own[ROLLOUT_STRATEGY] === "restart") asked.strategy = "restart";
  }
  return asked;
}

/** What a source's annotations say to Reloader. */
export function reloaderMarks(
  annotations: StringMap,
  options: CompatOptions,
): Record<"ignored" | "marked", boolean> {
  const is = (key: string): boolean => reads(options, "reloader") && annotations[key] === "true";
  return {
    ignored: is(keyOf(options, "ignoreAnnotation")),
    marked: is(keyOf(options, "searchMatchAnnotation")),
  };
}
