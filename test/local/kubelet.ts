import * as z from "zod";
import { listAndWatch } from "../../infra/bridge/list-watch.ts";
import { RerollError } from "../../shared/errors.ts";
import { unless } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { PODS } from "../../shared/kube/resources.ts";
import { MINUTE } from "../../shared/time.ts";
import { NODE, type Pod, PodWorker, podSchema } from "./kubelet/pod-worker.ts";
import { Script, type StartedPod } from "./kubelet/script.ts";
import { SourceCache } from "./kubelet/source-cache.ts";

const NODES = { apiVersion: "v1", plural: "nodes" };
const TICK = 50;

/**
 * Stands in for the scheduler and the kubelet of one node. It runs no program, and keeps in memory what each
 * container would have got. test/support/kubelet-scenarios.ts holds it against a real kubelet.
 */
export class StandInKubelet extends Script {
  readonly #api: ApiClient;
  readonly #serves: (namespace: string) => boolean;
  readonly #cache: SourceCache;
  readonly #workers = new Map<string, PodWorker>();
  readonly #stop = new AbortController();
  #timer: NodeJS.Timeout | undefined;

  /** Several stand-ins can share an API server and its one Node, if each `serves` other namespaces. */
  constructor(api: ApiClient, serves: (namespace: string) => boolean = () => true) {
    super();
    this.#api = api;
    this.#serves = serves;
    this.#cache = new SourceCache(api);
  }

  async start(): Promise<void> {
    await unless([409], this.#api.create({ resource: NODES }, { metadata: { name: NODE } }, z.unknown()));
    const onChange = (pod: Pod, type: string): void => this.#see(pod, type === "DELETED");
    const onList = (pods: Pod[]): void => {
      const present = new Set(pods.map((pod) => pod.metadata.uid));
      for (const [uid, worker] of this.#workers) if (!present.has(uid)) worker.update(worker.pod, true);
      for (const pod of pods) this.#see(pod, false);
    };
    const watch = { target: { resource: PODS }, schema: podSchema, timeout: 5 * MINUTE, onList, onChange };
    void listAndWatch(this.#api, watch, this.#stop.signal);
    this.#timer = setInterval(() => this.#tick(), TICK);
  }

  stop(): void {
    this.#stop.abort();
    clearInterval(this.#timer);
  }

  /** The pods whose containers have started, including those that are restarting or being stopped. */
  running(namespace: string): StartedPod[] {
    return this.#workersIn(namespace).flatMap(({ started }) => started ?? []);
  }

  /** Ends the programs of a pod's containers. Its `restartPolicy` says what follows. */
  async exit(namespace: string, name: string, code: number): Promise<void> {
    const worker = this.#workersIn(namespace).find(({ started }) => started?.name === name);
    if (!worker) throw new RerollError(`The pod ${namespace}/${name} is not running.`);
    worker.runtime?.exit(code);
    await worker.sync();
  }

  /** Moves the past of a namespace's pods back by `by` milliseconds, and does what has come due in that time. */
  async age(namespace: string, by: number): Promise<void> {
    const workers = this.#workersIn(namespace);
    for (const { runtime } of workers) runtime?.age(by);
    await Promise.all(workers.map((worker) => worker.sync()));
  }

  #workersIn(namespace: string): PodWorker[] {
    return [...this.#workers.values()].filter(({ pod }) => pod.metadata.namespace === namespace);
  }

  #see(pod: Pod, removed: boolean): void {
    const { uid, namespace } = pod.metadata;
    if (!this.#serves(namespace)) return;
    const worker = this.#workers.get(uid) ?? new PodWorker(pod, this.#api, this.#cache, this);
    this.#workers.set(uid, worker);
    worker.update(pod, removed);
  }

  #tick(): void {
    for (const [uid, worker] of this.#workers) {
      if (worker.done) this.#workers.delete(uid);
      else if (!worker.idle) void worker.sync();
    }
  }
}
