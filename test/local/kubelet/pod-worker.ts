import { isDeepStrictEqual } from "node:util";
import type { V1PodSpec } from "@kubernetes/client-node";
import * as z from "zod";
import { unless } from "../../../shared/kube/api-error.ts";
import type { ApiClient } from "../../../shared/kube/client.ts";
import { metadataSchema } from "../../../shared/kube/metadata.ts";
import { PODS, type Target } from "../../../shared/kube/resources.ts";
import { SECOND } from "../../../shared/time.ts";
import { sourcesOf } from "./pod-config.ts";
import { PodRuntime } from "./pod-runtime.ts";
import type { Script, StartedPod } from "./script.ts";
import type { SourceCache } from "./source-cache.ts";

export const NODE = "stand-in";
/** Containers get this even after a forced deletion, which removes their pod from the API server at once. */
const SHORTEST_GRACE = 2 * SECOND;

export const podSchema = z.object({
  metadata: metadataSchema.extend({ deletionGracePeriodSeconds: z.number().default(0) }),
  spec: z.custom<V1PodSpec>(),
});
export type Pod = z.infer<typeof podSchema>;

/** Takes one pod from its binding to its removal, and keeps the API server informed. */
export class PodWorker {
  /** It is there once the pod is on the node. */
  runtime: PodRuntime | undefined;
  /** The pod, while the API server knows it as running. */
  started: StartedPod | undefined;
  /** Nothing is left of the pod, on the node or in the API server. */
  done = false;
  pod: Pod;
  readonly #api: ApiClient;
  readonly #cache: SourceCache;
  readonly #script: Script;
  readonly #target: Target;
  #removed = false;
  #upToDate = false;
  #reported: object | undefined;
  #last: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;

  constructor(pod: Pod, api: ApiClient, cache: SourceCache, script: Script) {
    this.pod = pod;
    this.#api = api;
    this.#cache = cache;
    this.#script = script;
    this.#target = { resource: PODS, namespace: pod.metadata.namespace, name: pod.metadata.name };
  }

  /** Whether a pass would find nothing to do. */
  get idle(): boolean {
    return this.#upToDate && this.runtime?.idle === true;
  }

  /** Takes the pod's latest version. `removed` says that the API server has it no more. */
  update(pod: Pod, removed: boolean): void {
    const edits = ({ metadata }: Pod): object => [metadata.annotations, metadata.labels];
    if (!isDeepStrictEqual(edits(pod), edits(this.pod))) this.runtime?.refresh();
    this.pod = pod;
    this.#removed ||= removed;
    void this.sync();
  }

  /** Resolves after a whole pass that began after the call. What fails in a pass is tried again in the next. */
  sync(): Promise<void> {
    this.#next ??= this.#last.then(() => {
      this.#next = undefined;
      return this.#pass().catch(() => {});
    });
    this.#last = this.#next;
    return this.#next;
  }

  async #pass(): Promise<void> {
    const { uid, deletionTimestamp, deletionGracePeriodSeconds } = this.pod.metadata;
    const deleted = this.#removed || deletionTimestamp !== undefined;
    this.#upToDate = false;
    if (!deleted) this.runtime ??= await this.#bind();
    const { runtime } = this;
    if (runtime) {
      if (deleted) runtime.delete(Math.max(deletionGracePeriodSeconds * SECOND, SHORTEST_GRACE));
      await runtime.advance();
      const { phase } = runtime;
      if (!this.#removed) await this.#report(runtime.status());
      this.started = phase === "Running" ? runtime.view : undefined;
      this.#upToDate = true;
      if (!runtime.cleanedUp) return;
      this.#cache.release(uid);
    }
    if (!deleted) return;
    // With no grace left, only a finalizer keeps it, or a removal that a crash of the API server cut in half.
    if (!this.#removed && (deletionGracePeriodSeconds !== 0 || this.pod.metadata.finalizers.length === 0))
      await unless([409], this.#api.delete(this.#target, { gracePeriodSeconds: 0, preconditions: { uid } }));
    this.done = this.#removed;
  }

  async #bind(): Promise<PodRuntime | undefined> {
    const { uid, namespace, name, labels } = this.pod.metadata;
    const { spec } = this.pod;
    if (this.#script.unschedulable.has(namespace)) return undefined;
    const binding = { metadata: { name, uid }, target: { name: NODE } };
    await unless([409], this.#api.create({ ...this.#target, subresource: "binding" }, binding, z.unknown()));
    this.#cache.hold(uid, namespace, sourcesOf(spec));
    return new PodRuntime({ namespace, name, labels }, spec, this.#script, (source) =>
      this.#cache.read(namespace, source),
    );
  }

  async #report(status: object): Promise<void> {
    if (isDeepStrictEqual(status, this.#reported)) return;
    const patch = [
      { op: "test" as const, path: "/metadata/uid", value: this.pod.metadata.uid },
      { op: "add" as const, path: "/status", value: status },
    ];
    const options = { query: { fieldManager: "kubelet" } };
    await this.#api.patch({ ...this.#target, subresource: "status" }, patch, z.unknown(), options);
    this.#reported = status;
  }
}
