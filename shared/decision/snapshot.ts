import type { OptIn } from "../policy/policy.ts";
import type { StringMap } from "../kube/metadata.ts";
import type { Flight } from "../labels/pacing.ts";
import type { PacingSettings, Schedule, Strategy } from "../pacing/settings.ts";
import type { Blocker } from "../workloads/progress.ts";

/** All that `decide` knows. Plain JSON with no source value in it. Times are in milliseconds. */
export interface Snapshot {
  now: number;
  settle: number;
  /** The sources moved under two writes in a row, so a further roll is left pending. */
  deferred: boolean;
  /** A user asks for a roll, whether or not anything changed. */
  forced: boolean;
  keyCreatedAt: number;
  optIn: OptIn;
  workload: WorkloadState;
  /** Empty unless the workload is opted in. */
  dependencies: DependencyState[];
  /** Required sources and keys that are missing, but which the workload does not track. */
  missingUntracked: string[];
  /** Without it, nothing but settling keeps a roll waiting. */
  pacing?: Pacing | undefined;
  /** Further labels to carry, by which an event finds the workload. */
  signposts?: StringMap | undefined;
  evidence: Partial<Evidence & PacingEvidence>;
}

/** The workload's settings, completed from its spec and the installation. */
export interface Pacing extends PacingSettings {
  progressDeadline: number;
  circuitBreaker: boolean;
  strategy: Strategy;
  maxInFlight: number | null;
  maxInFlightPerNamespace: number | null;
  /** Its pods. */
  desired: number;
  existing: number;
  available: number;
}

export interface WorkloadState {
  deleting: boolean;
  /** Our state labels. */
  labels: StringMap;
  /** Those of `labels` that another field manager wrote, with its name. */
  foreign: StringMap;
  /** The fingerprint of the pod template. */
  template: string;
  /** What the pod template says of our last roll. */
  lastRoll: { at: number; configHash: string } | null;
  /** Pods of an older template remain, or the controller has not yet said otherwise. */
  olderPods: boolean;
  /** That, or pods are not yet available. */
  rolloutUnderWay: boolean;
  blocker: Blocker | null;
  /** An Argo Rollout's `spec.restartAt`. */
  restartAt?: number | undefined;
  /** Its pod is gone from its node before a roll makes another. */
  stopsFirst?: boolean | undefined;
}

export interface DependencyState {
  /** Such as `secret/db`. */
  source: string;
  label: string;
  basis: string;
  digest: string;
  /** The consumed keys that are present, each with a short keyed digest of its own. */
  keys: StringMap;
  ignored: boolean;
  /** What a new pod would lack, such as `secret/db:password`. */
  missing: string[];
  /** The second in which a consumed key was last written. `null` when the source does not tell. */
  writtenAt: number | null;
  /** When this request first saw the source's present version. */
  seenAt: number;
  /** When it last saw an earlier one. */
  earlierSeenAt: number | null;
  /** The source's `reroll.dev/max-in-flight`, such as `2` or `25%`. */
  maxInFlight?: string | undefined;
  /** Every pod started with this content, whatever the baseline says. */
  delivered?: boolean | undefined;
  /** When the source was created, if it is immutable. */
  immutableSince?: number | undefined;
}

/** Facts that cost further reads, so they are fetched only when `decide` asks. `null` is "none to be had". */
export interface Evidence {
  pods: PodEvidence[] | null;
  /** Our last roll according to the workload's Events, which outlive a reverted template. */
  lastRollAt: number | null;
  /** How often in a row we had to write these index labels, and when last. */
  relabels: { count: number; at: number } | null;
  /** Admission would alter the pod template on a write of labels alone. */
  admissionAltersTemplate: boolean;
  /** The pods of the whole namespace that name one of the sources asked about. */
  holders: Holder[] | null;
}

/** A pod on a node that names a source, and so makes that node keep its copy of an immutable one. */
export interface Holder {
  sources: string[];
  node: string;
  /** It is one of this workload's. */
  own: boolean;
  terminating: boolean;
  starts: number[];
}

/** The same, for the gates. */
export interface PacingEvidence {
  namespace: Schedule | null;
  /** One for each source that was asked about. */
  queues: Queue[];
  /** The workloads of `reroll.dev/after` that share the change. */
  upstreams: Upstream[];
  /** The first of the pools asked about in which no slot is free. */
  fullPool: string | null;
}

/** The consumers of a source that has `reroll.dev/max-in-flight`. */
export interface Queue {
  source: string;
  consumers: number;
  /** The other consumers that have rolled for it, and are not healthy yet. `tag` stands for the UID. */
  flights: { workload: string; tag: string; state: Flight["state"] }[];
  /** The workload that halted this one has since been deleted, or has opted out. */
  culpritGone: boolean;
}

export interface Upstream {
  workload: string;
  /** It has the change, and is healthy. */
  ready: boolean;
  /** The workloads by which it waits for this one in turn, if it does. */
  cycle: string[] | null;
}

/** A set of rolls of which only `limit` may be in flight: a source's, `namespace` or `installation`. */
export interface Pool {
  name: string;
  limit: number;
}

export interface PodEvidence {
  /** It comes from the workload's present template. */
  current: boolean;
  scheduled: boolean;
  createdAt: number;
  /** When each of its containers last started. Whole seconds, like `createdAt`. */
  starts: number[];
  /** Only for a workload that rolls by eviction. */
  evictable?: { name: string; uid: string; ready: boolean } | undefined;
}
