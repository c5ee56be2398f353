import type { V1Container, V1VolumeMount } from "@kubernetes/client-node";
import { MINUTE } from "../../../shared/time.ts";
import type { Values } from "./pod-config.ts";

/** The files of each volume, by its name. */
export type Volumes = ReadonlyMap<string, Values>;

export interface Run {
  startedAt: number;
  end?: { at: number; code: number };
}

const LONGEST_BACK_OFF = 5 * MINUTE;
/** A container that has run for this long starts again at once. */
const BACK_OFF_RESET = 10 * MINUTE;

function visible({ name, subPath }: V1VolumeMount, volumes: Volumes): [string, string][] {
  return Object.entries(volumes.get(name) ?? {}).filter(
    ([path]) => !subPath || path === subPath || path.startsWith(`${subPath}/`),
  );
}

/** One container of a pod, across its restarts. */
export class Container {
  readonly spec: V1Container;
  /** It is an init container that runs to its end, and no sidecar. */
  readonly runsOnce: boolean;
  run: Run | undefined;
  lastRun: Run | undefined;
  restartCount = 0;
  /** Why it could not start at the last try. */
  configError: string | undefined;
  /** When its program is going to exit with an error. */
  crashesAt = Number.POSITIVE_INFINITY;
  failsProbe = false;
  #variables: Values = {};
  #volumesAtStart: Volumes = new Map();
  #exitsInARow = 0;

  constructor(spec: V1Container, init: boolean) {
    this.spec = spec;
    this.runsOnce = init && spec.restartPolicy !== "Always";
  }

  get running(): boolean {
    return this.run !== undefined && !this.run.end;
  }

  /** Without a readiness probe, a container is ready for as long as it runs. */
  get ready(): boolean {
    if (this.runsOnce) return this.run?.end?.code === 0;
    return this.running && !(this.spec.readinessProbe && this.failsProbe);
  }

  start(now: number, variables: Values, volumes: Volumes): void {
    if (this.run) this.restartCount++;
    this.lastRun = this.run;
    this.run = { startedAt: now };
    this.configError = undefined;
    this.#variables = variables;
    this.#volumesAtStart = new Map(volumes);
  }

  exit(now: number, code: number): void {
    if (!this.run || this.run.end) return;
    this.run.end = { at: now, code };
    this.#exitsInARow = now - this.run.startedAt > BACK_OFF_RESET ? 1 : this.#exitsInARow + 1;
  }

  /** The first restart comes at once, the second after `backOff`, and each later one after twice as long. */
  restartsAt(backOff: number): number {
    const wait = this.#exitsInARow < 2 ? 0 : backOff * 2 ** (this.#exitsInARow - 2);
    return (this.run?.end?.at ?? 0) + Math.min(wait, LONGEST_BACK_OFF);
  }

  /** What its program read at its last start: variables by name, and files by `VOLUME/PATH`. */
  config(): Values {
    const files = (this.spec.volumeMounts ?? []).flatMap((mount) =>
      visible(mount, this.#volumesAtStart).map(([path, value]) => [`${mount.name}/${path}`, value]),
    );
    return { ...Object.fromEntries(files), ...this.#variables };
  }

  /** Its files by absolute path. A `subPath` mount stays as it was when the container started. */
  files(volumes: Volumes): Values {
    const files = (this.spec.volumeMounts ?? []).flatMap((mount) => {
      const { mountPath, subPath } = mount;
      return visible(mount, subPath ? this.#volumesAtStart : volumes).map(([path, value]) => [
        mountPath + (subPath ? path.slice(subPath.length) : `/${path}`),
        value,
      ]);
    });
    return Object.fromEntries(files);
  }
}
