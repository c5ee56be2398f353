import { setMaxListeners } from "node:events";
import type { V1Container, V1PodSpec } from "@kubernetes/client-node";
import * as z from "zod";
import { hasStatus, unless } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { metadataSchema } from "../../shared/kube/metadata.ts";
import { PODS } from "../../shared/kube/resources.ts";
import { MINUTE, sleep } from "../../shared/time.ts";
import { listAndWatch } from "../bridge/list-watch.ts";
import { type PodConfig, readFiles, readVariables } from "./pod-config.ts";

const podSchema = z.object({ metadata: metadataSchema, spec: z.custom<V1PodSpec>() });
type Pod = z.infer<typeof podSchema>;

export interface StartedPod {
  namespace: string;
  name: string;
  labels: Record<string, string>;
  /** What it got at its start. It is kept in memory only. */
  config: PodConfig;
  ready: boolean;
}

const NODE = "stand-in";
const RETRY = 100;

/**
 * Stands in for the scheduler and the kubelet of one node. It runs no container: it binds each pod,
 * fills its volumes, "pulls", resolves its environment, and reports it ready.
 */
export class StandInKubelet {
  /** Pods in these namespaces stay unscheduled. */
  readonly unschedulable = new Set<string>();
  /** Pods in these namespaces get their volumes, and then wait for their image. */
  readonly pulling = new Set<string>();
  /** By namespace, which pods start and never get ready, as if their program could not use its config. */
  readonly crashes = new Map<string, (pod: Omit<StartedPod, "ready">) => boolean>();
  readonly #api: ApiClient;
  readonly #pullTime: number;
  readonly #pods = new Map<string, StartedPod | undefined>();
  readonly #stop = new AbortController();

  /** `pullTime` is how long each pod takes to get its image. */
  constructor(api: ApiClient, pullTime = 0) {
    this.#pullTime = pullTime;
    this.#api = api;
    setMaxListeners(0, this.#stop.signal);
  }

  async start(): Promise<void> {
    const nodes = { resource: { apiVersion: "v1", plural: "nodes" } };
    await this.#api.create(nodes, { metadata: { name: NODE } }, z.unknown());
    const onChange = (pod: Pod, type: string): void => this.#see(pod, type === "DELETED");
    const onList = (pods: Pod[]): void => {
      const present = new Set(pods.map((pod) => pod.metadata.uid));
      for (const uid of this.#pods.keys()) if (!present.has(uid)) this.#pods.delete(uid);
      for (const pod of pods) this.#see(pod, false);
    };
    const watch = { target: { resource: PODS }, schema: podSchema, timeout: 5 * MINUTE, onList, onChange };
    void listAndWatch(this.#api, watch, this.#stop.signal);
  }

  stop(): void {
    this.#stop.abort();
  }

  running(namespace: string): StartedPod[] {
    return [...this.#pods.values()].flatMap((pod) => (pod?.namespace === namespace ? [pod] : []));
  }

  #see(pod: Pod, deleted: boolean): void {
    const { uid, namespace, name, deletionTimestamp } = pod.metadata;
    if (deleted || deletionTimestamp) this.#pods.delete(uid);
    if (deleted) return;
    if (deletionTimestamp) {
      const options = { gracePeriodSeconds: 0, preconditions: { uid } };
      void this.#persist(() => unless([409], this.#api.delete({ resource: PODS, namespace, name }, options)));
    } else if (!this.#pods.has(uid)) {
      this.#pods.set(uid, undefined);
      void this.#run(pod);
    }
  }

  async #run({ metadata, spec }: Pod): Promise<void> {
    const { uid, namespace, name, labels } = metadata;
    const api = this.#api;
    const target = { resource: PODS, namespace, name };
    const step = <T>(work: () => Promise<T>, blocked?: Set<string>): Promise<T | undefined> =>
      this.#persist(
        work,
        () => !this.#pods.has(uid),
        () => blocked?.has(namespace) ?? false,
      );

    const binding = { metadata: { name, uid }, target: { name: NODE } };
    await step(
      () => unless([409], api.create({ ...target, subresource: "binding" }, binding, z.unknown())),
      this.unschedulable,
    );
    const files = await step(() => readFiles(api, namespace, spec));
    await sleep(this.#pullTime, this.#stop.signal);
    const variables = await step(() => readVariables(api, namespace, spec), this.pulling);
    const started = { namespace, name, labels, config: { ...files, ...variables } };
    const ready = !this.crashes.get(namespace)?.(started);
    const patch = [
      { op: "test" as const, path: "/metadata/uid", value: uid },
      { op: "add" as const, path: "/status", value: runningStatus(spec, ready) },
    ];
    await step(() => api.patch({ ...target, subresource: "status" }, patch, z.unknown()));
    if (this.#pods.has(uid)) this.#pods.set(uid, { ...started, ready });
  }

  /** Retries as a kubelet does, until it works or the pod is gone. */
  async #persist<T>(
    work: () => Promise<T>,
    gone = () => false,
    blocked = () => false,
  ): Promise<T | undefined> {
    const { signal } = this.#stop;
    while (!signal.aborted && !gone()) {
      try {
        if (!blocked()) return await work();
      } catch (error) {
        if (hasStatus(error, 404)) return undefined;
      }
      await sleep(RETRY, signal);
    }
    return undefined;
  }
}

function runningStatus(spec: V1PodSpec, ready: boolean): object {
  const now = new Date().toISOString();
  const status = ({ name, image, restartPolicy }: V1Container, init: boolean): object => {
    const ended = { terminated: { exitCode: 0, startedAt: now, finishedAt: now } };
    const state = init && restartPolicy !== "Always" ? ended : { running: { startedAt: now } };
    return { name, image, imageID: image, ready, restartCount: 0, state };
  };
  return {
    phase: "Running",
    startTime: now,
    conditions: ["PodScheduled", "Initialized", "Ready"].map((type) => ({
      type,
      status: type !== "Ready" || ready ? "True" : "False",
      lastTransitionTime: now,
    })),
    initContainerStatuses: spec.initContainers?.map((container) => status(container, true)),
    containerStatuses: spec.containers.map((container) => status(container, false)),
  };
}
