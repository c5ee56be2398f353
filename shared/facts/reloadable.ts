import type { DependencyFacts } from "../decision/inputs.ts";
import {
  RELOAD,
  RELOAD_CONTAINER,
  RELOAD_LOGIN,
  RELOAD_PROCESS,
  RELOAD_SOURCES,
  type Reload,
} from "../policy/reload-setting.ts";
import {
  consumedEntries,
  type Dependency,
  type Reference,
  type SourceSelector,
  selects,
} from "../sources/dependency.ts";
import { PROVIDER_CLASS, sourceId } from "../sources/source.ts";
import { CRON_JOB, KNATIVE_SERVICE } from "../workloads/kinds.ts";
import { runningContainers, splitByRefresh } from "../workloads/mounts.ts";
import { type PodSpec, referencesOf } from "../workloads/pod-spec.ts";
import type { Workload } from "../workloads/workload.ts";
import { readsOf } from "./pod-facts.ts";
import type { Reading } from "./readings.ts";

// What can be reloaded, by the pod template.

interface Asked {
  workload: Workload;
  pinned: Dependency[];
  reloadSources: SourceSelector[] | undefined;
}

/** The pod proxy takes only a number. */
export function portNumber(spec: PodSpec, port: string): number | undefined {
  const named = runningContainers(spec)
    .flatMap(({ ports = [] }) => ports)
    .find(({ name }) => name === port);
  return /^\d+$/.test(port) ? Number(port) : named?.containerPort;
}

/** Otherwise an annotation could have reroll hand any Secret to a pod. */
export function consumesLogin(spec: PodSpec, { login }: Extract<Reload, { how: "http" }>): boolean {
  const read = readsOf({ spec }).filter(({ kind, name }) => kind === "Secret" && name === login?.secret);
  return !login || login.keys.every((key) => read.some((each) => (each.key ?? key) === key));
}

/** A sentence on why a well-written `reroll.dev/reload` cannot work on this workload, if it cannot. */
export function reloadMistake(
  { kind, via, template: { spec } }: Workload,
  reload: Reload,
): string | undefined {
  const obstacle = (): string | false => {
    if ([CRON_JOB, KNATIVE_SERVICE].includes((via ?? { kind }).kind))
      return `reroll does not reload the pods of a ${kind.kind}`;
    if (reload.how === "http") {
      if (!portNumber(spec, reload.port)) return `no container has a port named ${reload.port}`;
      return !consumesLogin(spec, reload) && `the pods do not consume what ${RELOAD_LOGIN} names`;
    }
    if (reload.how !== "signal") return false;
    if (spec.hostPID) return "with hostPID, the pod's processes are not its own";
    if (spec.shareProcessNamespace && !reload.process)
      return `with shareProcessNamespace, process 1 is not the app, and ${RELOAD_PROCESS} names no other`;
    const known = runningContainers(spec).some(({ name }) => name === (reload.container ?? name));
    return !known && `${RELOAD_CONTAINER} names no container that keeps running`;
  };
  const why = obstacle();
  return why ? `${RELOAD} has no effect, since ${why}. A change restarts the pods.` : undefined;
}

/** For each of these keys that only a restart can deliver, why. */
export function restartReasons(
  { workload, pinned, reloadSources }: Asked,
  { dependency, source }: Pick<Reading, "dependency" | "source">,
  keys: string[],
): string[] {
  const id = sourceId(dependency);
  if (dependency.kind === PROVIDER_CLASS) return [`the CSI driver provides ${id}`];
  if (pinned.some((each) => sourceId(each) === id)) return [`${id} is pinned`];
  if (source?.immutable) return [`${id} is immutable`];
  const { live, fixed } = splitByRefresh(workload.template.spec);
  const [refreshed = [], readOnce = []] = [live, fixed].map((spec) =>
    referencesOf(spec).filter((each) => sourceId(each) === id),
  );
  const listed = reloadSources?.filter((entry) => selects(entry, dependency));
  const binary = new Set(source?.entries.filter((each) => each.binary).map(({ key }) => key));
  return keys.flatMap((key) => {
    const entry = { key, binary: binary.has(key), value: new Uint8Array() };
    const sees = (reference: Reference): boolean =>
      consumedEntries({ ...dependency, references: [reference] }, [entry]).length > 0;
    const place = readOnce.find(sees)?.place;
    if (place)
      return `${id}:${key} reaches the pod through ${place}${place.startsWith("volume") ? ", by subPath or in an init container" : ""}`;
    if (!refreshed.some(sees)) return `no running container mounts ${id}:${key}`;
    return listed?.every((each) => each.key !== null && each.key !== key)
      ? `${RELOAD_SOURCES} leaves ${id}:${key} out`
      : [];
  });
}

/** Whether any key can reach a running pod. `*` stands for one that may have been removed. */
export function isRefreshed(subject: Asked, reading: Reading, { keys }: DependencyFacts): boolean {
  const named = reading.dependency.references.flatMap(({ key }) => key ?? "*");
  return [...Object.keys(keys), ...named].some((key) => restartReasons(subject, reading, [key]).length === 0);
}

/** Why a dependency's change takes a restart. Where the record cannot tell which keys changed, any may have. */
export function restartsBecause(
  subject: Asked,
  reading: Reading,
  { changes, keys }: DependencyFacts,
): string | undefined {
  const named = reading.dependency.references.flatMap(({ key, consumed }) => (consumed && key) || []);
  const whole = reading.dependency.references.some(({ key, consumed }) => consumed && key === null);
  // `*` stands for a key that may have been removed.
  const suspects = changes
    ? Object.values(changes).flat()
    : [...Object.keys(keys), ...named, ...(whole ? ["*"] : [])];
  return restartReasons(subject, reading, suspects)[0];
}
