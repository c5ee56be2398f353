import { MINUTE, SECOND } from "../../../shared/time.ts";
import type { Values } from "./pod-config.ts";

export interface StartedPod {
  namespace: string;
  name: string;
  labels: Record<string, string>;
  /** What its containers read when they last started: variables by name, and files by `VOLUME/PATH`. */
  config: Values;
  /** The files that its containers would find now, by absolute path. */
  files: Values;
  ready: boolean;
}

/** In milliseconds. */
export interface Timings {
  /** From filling a pod's volumes until its image is there. */
  pull: number;
  /** Between two refreshes of a pod's mounted files. */
  refresh: number;
  /** From a write to a pod's annotations until the refresh that this causes. */
  lag: number;
  /** From the start of a container that crashes until its exit. */
  crash: number;
  /** Before a container's second restart. */
  backOff: number;
  /** From a pod's deletion until its containers have ended, if its grace period allows. */
  stop: number;
  /**
   * From reporting that a pod has ended until letting go of its sources. A DaemonSet replaces the pod in that time,
   * and the new one may then keep the node's copy of an immutable source.
   */
  cleanUp: number;
}

/** `refresh` and `backOff` are the kubelet's own. The others vary on a real node, and are short for the tests' sake. */
export const TIMINGS: Timings = {
  pull: 0,
  refresh: MINUTE,
  lag: 0,
  crash: SECOND,
  backOff: 10 * SECOND,
  stop: 20,
  cleanUp: 0,
};

export type PodFilter = (pod: StartedPod) => boolean;

/** What the stand-in cannot learn from a pod's spec, and a test or a demo says by namespace. */
export class Script {
  /** Pods in these namespaces stay unscheduled. */
  readonly unschedulable = new Set<string>();
  /** Pods in these namespaces get their volumes, and then wait for their image. */
  readonly pulling = new Set<string>();
  /** Which pods' programs exit with an error soon after each start. */
  readonly crashes = new Map<string, PodFilter>();
  /** Which pods' programs fail their readiness probe. A container that has no probe is ready all the same. */
  readonly failsProbe = new Map<string, PodFilter>();
  /** Which pods' programs ignore SIGTERM, and so run to the end of their grace period. */
  readonly lingers = new Map<string, PodFilter>();
  readonly timings = new Map<string, Partial<Timings>>();
}
