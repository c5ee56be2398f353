import type { V1PodSpec } from "@kubernetes/client-node";
import { Container } from "./container.ts";
import {
  MissingError,
  mountedVolumes,
  type ReadSource,
  readVariables,
  readVolume,
  type Values,
} from "./pod-config.ts";
import { type Phase, podStatus } from "./pod-status.ts";
import { type Script, type StartedPod, TIMINGS, type Timings } from "./script.ts";

/** The volumes and containers of a pod that is on the node. */
export class PodRuntime {
  readonly view: StartedPod;
  readonly #spec: V1PodSpec;
  readonly #script: Script;
  readonly #read: ReadSource;
  readonly #init: Container[];
  readonly #main: Container[];
  readonly #all: Container[];
  readonly #volumes = new Map<string, Values>();
  readonly #conditions = new Map<string, { holds: boolean; since: number }>();
  readonly #startTime = Date.now();
  /** How far this pod's clock is ahead of the real one. */
  #ahead = 0;
  #mountedAt: number | undefined;
  #refreshedAt = Number.NEGATIVE_INFINITY;
  #pulled = false;
  #deletedAt: number | undefined;
  #gracePeriod = 0;
  #endedAt: number | undefined;

  constructor(
    pod: Pick<StartedPod, "namespace" | "name" | "labels">,
    spec: V1PodSpec,
    script: Script,
    read: ReadSource,
  ) {
    this.view = { ...pod, config: {}, files: {}, ready: false };
    this.#spec = spec;
    this.#script = script;
    this.#read = read;
    this.#init = (spec.initContainers ?? []).map((container) => new Container(container, true));
    this.#main = spec.containers.map((container) => new Container(container, false));
    this.#all = [...this.#init, ...this.#main];
  }

  get phase(): Phase {
    const ended = this.#main.every((container) => !container.running && !this.#mayStart(container));
    if (ended) return this.#main.every(({ run }) => run?.end?.code === 0) ? "Succeeded" : "Failed";
    return this.#main.every(({ run }) => run) ? "Running" : "Pending";
  }

  /** Whether it has ended, and the node has let go of its volumes and sources. */
  get cleanedUp(): boolean {
    return this.#endedAt !== undefined && this.#now >= this.#endedAt + this.#timings.cleanUp;
  }

  /** Whether it runs, and has nothing due. */
  get idle(): boolean {
    return (
      this.#deletedAt === undefined &&
      this.#now < this.#refreshedAt + this.#timings.refresh &&
      this.#main.every(({ running, crashesAt }) => running && this.#now < crashesAt)
    );
  }

  get #timings(): Timings {
    return { ...TIMINGS, ...this.#script.timings.get(this.view.namespace) };
  }

  /** Does what is due. Only one call may run at a time. */
  async advance(): Promise<void> {
    for (const container of this.#main) {
      if (this.#now >= container.crashesAt) container.exit(this.#now, 1);
    }
    if (this.#deletedAt !== undefined) this.#stop(this.#deletedAt);
    if (this.phase === "Succeeded" || this.phase === "Failed") this.#endedAt ??= this.#now;
    else if (this.#deletedAt === undefined) {
      if (this.#now >= this.#refreshedAt + this.#timings.refresh) await this.#fillVolumes();
      if (this.#hasImage()) await this.#startContainers();
    }
    this.#updateView();
  }

  /** Brings the next refresh of the mounted files forward. */
  refresh(): void {
    const { refresh, lag } = this.#timings;
    this.#refreshedAt = Math.min(this.#refreshedAt, this.#now + lag - refresh);
  }

  delete(gracePeriod: number): void {
    this.#deletedAt ??= this.#now;
    this.#gracePeriod = gracePeriod;
  }

  exit(code: number): void {
    for (const container of this.#main) container.exit(this.#now, code);
  }

  age(by: number): void {
    this.#ahead += by;
  }

  status(): object {
    const state = {
      phase: this.phase,
      startTime: this.#startTime,
      initContainers: this.#init,
      containers: this.#main,
      conditions: this.#conditions,
      backsOff: (container: Container) =>
        this.#mayStart(container) && this.#now < container.restartsAt(this.#timings.backOff),
    };
    return podStatus(state, this.#ahead);
  }

  get #now(): number {
    return Date.now() + this.#ahead;
  }

  #mayStart({ run, runsOnce }: Container): boolean {
    if (this.#deletedAt !== undefined) return false;
    if (!run?.end) return !run;
    const { restartPolicy } = this.#spec;
    return !runsOnce && (restartPolicy === "Always" || (restartPolicy === "OnFailure" && run.end.code !== 0));
  }

  /** A volume whose source has gone keeps its files. One that never had them keeps the pod from starting. */
  async #fillVolumes(): Promise<void> {
    const volumes = mountedVolumes(this.#spec);
    this.#refreshedAt = this.#now;
    for (const volume of volumes) {
      try {
        this.#volumes.set(volume.name, await readVolume(this.#read, volume));
      } catch (error) {
        if (!(error instanceof MissingError && this.#volumes.has(volume.name))) this.refresh();
      }
    }
    if (this.#volumes.size === volumes.length) this.#mountedAt ??= this.#now;
  }

  #hasImage(): boolean {
    if (this.#mountedAt === undefined) return false;
    this.#pulled ||=
      this.#now >= this.#mountedAt + this.#timings.pull && !this.#script.pulling.has(this.view.namespace);
    return this.#pulled;
  }

  async #startContainers(): Promise<void> {
    for (const container of this.#all) {
      if (this.#mayStart(container) && this.#now >= container.restartsAt(this.#timings.backOff))
        await this.#start(container);
      if (this.#init.includes(container) && !container.run) return;
    }
  }

  async #start(container: Container): Promise<void> {
    if (container.run) await this.#fillVolumes();
    try {
      const variables = await readVariables(this.#read, container.spec);
      container.start(this.#now, variables, this.#volumes);
    } catch (error) {
      if (!(error instanceof MissingError)) throw error;
      container.configError = error.message;
      return;
    }
    if (container.runsOnce) container.exit(this.#now, 0);
    this.view.config = Object.fromEntries(this.#all.flatMap((each) => Object.entries(each.config())));
    const { namespace } = this.view;
    const crashes = this.#script.crashes.get(namespace)?.(this.view);
    container.crashesAt = crashes ? this.#now + this.#timings.crash : Number.POSITIVE_INFINITY;
    container.failsProbe = this.#script.failsProbe.get(namespace)?.(this.view) ?? false;
  }

  #stop(deletedAt: number): void {
    const lingers = this.#script.lingers.get(this.view.namespace)?.(this.view);
    const needs = lingers ? Number.POSITIVE_INFINITY : this.#timings.stop;
    if (this.#now < deletedAt + Math.min(needs, this.#gracePeriod)) return;
    const code = needs > this.#gracePeriod ? 137 : 0;
    for (const container of this.#all) container.exit(this.#now, code);
  }

  #updateView(): void {
    const ready = this.#all.every((container) => container.ready);
    const conditions = {
      PodScheduled: true,
      Initialized: this.#init.every(({ run }) => run),
      ContainersReady: ready,
      Ready: ready,
    };
    for (const [type, holds] of Object.entries(conditions)) {
      if (this.#conditions.get(type)?.holds !== holds)
        this.#conditions.set(type, { holds, since: this.#now });
    }
    this.view.ready = ready;
    this.view.files = Object.assign({}, ...this.#all.map((container) => container.files(this.#volumes)));
  }
}
