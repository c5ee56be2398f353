import { quote } from "./annotations.ts";
import type { StringMap } from "../kube/metadata.ts";
import { isObjectName } from "../kube/resources.ts";
import type { SourceKind } from "../sources/source.ts";
import { LONGEST_SETTING, parseDuration } from "../time.ts";
import { type CompatOptions, keyOf, RELOADER, reads } from "./peers.ts";
import { type Annotated, commaList, noWishes, type Wishes } from "./peer-settings.ts";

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

function readKind(
  wishes: Wishes,
  { own, template }: Annotated,
  { kind, ...keys }: Keys,
  options: CompatOptions,
): void {
  const autos = [keyOf(options, "autoAnnotation"), keys.auto];
  const search = keyOf(options, "autoSearchAnnotation");
  const switches = [...autos, search, keys.reload];
  // Any of them on the workload, even an empty one, hides the template's. That is decided for each kind.
  const chosen = switches.some((key) => key in own) ? own : template;
  wishes.heeded.push(
    ...switches.filter((key) => key in chosen),
    ...(keys.exclude in own ? [keys.exclude] : []),
  );

  if (autos.some((key) => TRUE.includes(chosen[key] ?? ""))) wishes.referenced.push(kind);
  else if (autos.some((key) => chosen[key])) wishes.declined.push(kind);
  if (chosen[search] === "true") wishes.marked.push(kind);
  for (const key of autos) {
    const text = chosen[key];
    if (text && !TRUE.includes(text) && !FALSE.includes(text))
      wishes.mistakes.push(`${key}: ${quote(text)} counts as false, as it does for Reloader. Write "true".`);
  }

  for (const entry of commaList(chosen[keys.reload])) {
    if (isObjectName(entry)) wishes.named.push({ kind, name: entry, place: keys.reload });
    // Every entry is a pattern to Reloader, so a dot in a name matches any character.
    if (!isObjectName(entry) || entry.includes("."))
      wishes.patterns.push({ kind, pattern: entry, place: keys.reload });
  }
  wishes.exclusions.push(...commaList(own[keys.exclude]).map((name) => ({ kind, name, key: null })));
}

export function reloaderWishes(workload: Annotated, options: CompatOptions): Wishes {
  const wishes = noWishes();
  for (const keys of keysByKind(options)) readKind(wishes, workload, keys, options);

  const pause = keyOf(options, "pauseDeploymentAnnotation");
  const period = workload.kind === "Deployment" ? workload.own[pause] : undefined;
  if (period !== undefined) {
    wishes.heeded.push(pause);
    const delay = parseDuration(period.replace(/^[-+]/, ""));
    if (delay === undefined || delay > LONGEST_SETTING)
      wishes.mistakes.push(`${pause}: ${quote(period)} has no effect. Write a duration such as 5m.`);
    else if (!period.startsWith("-")) wishes.delay = delay;
  }
  if (workload.kind === "Rollout" && ROLLOUT_STRATEGY in workload.own) {
    wishes.heeded.push(ROLLOUT_STRATEGY);
    if (workload.own[ROLLOUT_STRATEGY] === "restart") wishes.strategy = "restart";
  }
  return wishes;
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
