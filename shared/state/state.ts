import type { StringMap } from "../kube/metadata.ts";

/**
 * All that reroll remembers of one workload. The regions move side by side, since a new change can wait while an
 * earlier roll runs. Times are in milliseconds, and each `causes` names some sources, as `packCauses` writes them.
 */
export interface State {
  /** By index label. */
  baselines: Map<string, Baseline | Placeholder>;
  change: Change;
  rollout: Rollout;
  health: Health;
  slot: Slot;
  nodeCopies: NodeCopies;
  /** The waiting content that somebody has approved. */
  approved: string | undefined;
  /** The sources whose halt somebody has asked to end. The next step does that. */
  resumed: string | undefined;
  /** What `reroll sync` has asked for, where it could not do that itself. The next step does it. */
  sync: SyncRequest | undefined;
  /** The times of the last few rolls, latest first. */
  recentRolls: number[];
  /** How many rolls in a row the circuit breaker has found too frequent. */
  strikes: number;
  /** Further labels, by which an event finds the workload. */
  links: StringMap;
}

export interface SyncRequest {
  force: boolean;
  at: number;
}

/** What the pods last got of one dependency. */
export interface Baseline {
  basis: string;
  digest: string;
  /** How many consumed keys there were. A drop shows a removal, which `managedFields` does not date. */
  keyCount: number;
  /** It was recorded at first sight, and pods that started before this second may not have it. */
  doubtBefore?: number | undefined;
}

/** Keeps a dependency in the index while it has no baseline. */
export interface Placeholder {
  basis: string;
  digest?: undefined;
  why: "missing" | "ignored" | "held";
}

/** What the pods are still to get. While it is `Held`, `missing` is a fingerprint of what new pods would lack. */
export type Change =
  | { phase: "None"; pending?: undefined; gate?: undefined }
  | { phase: "Settling"; pending: Pending; gate?: undefined }
  | { phase: "Gated"; pending: Pending; gate: ClosedGate }
  | { phase: "Held"; missing: string; pending?: Pending | undefined; gate?: undefined };

/** A roll that is owed. */
export interface Pending {
  since: number;
  /** When the limit on settling began to run: `since`, or the end of a hold. */
  settlingSince: number;
  /** The `--settle` in force, so that a look-up can tell until when. */
  settle: number;
  causes: string;
}

export interface ClosedGate {
  reason: string;
  /** Stands for the values that are waiting. An approval names it. */
  content: string;
  /** The pod template's fingerprint and the second, when that content was first found waiting. */
  template: string;
  at: number;
  /** The second by which the gate opens, if time alone opens it. */
  until: number | null;
  /** The `tagOf` the workload that it waits for, or one of the two words below. */
  other: string | null;
}

/** A gate's `other` for a halt that belongs to a value, and for the halt or the cap of a shared source. */
export const BY_VALUE = "value";
export const SHARED = "shared";

/** The replacement of the older pods. `Stale` is stored as `Running`, and found anew by each step. */
export type Rollout = { phase: "None" } | OpenRollout;

export interface OpenRollout {
  phase: "Running" | "Stale" | "Reverted";
  /** A strategy's marker, or `absorb` where somebody else's rollout carries the change. */
  by: string;
  at: number;
  /** The fingerprint of the pod template as it was found then, before any roll of ours. */
  template: string;
  causes: string;
}

/** The marker of somebody else's rollout that carries the change. It is followed like one of ours. */
export const ABSORB = "absorb";

/** How the pods of the open rollout do. */
export interface Health {
  /** While it is `Paused`, the rollout is not meant to go on, and no deadline runs. */
  phase: "Starting" | "Paused" | "Soaking" | "Failed";
  /** The second in which a pause ended or will end or, once all pods are up, in which the soak ends. 0 is none. */
  time: number;
  /** The soak in force, so that a look-up can tell until when. */
  soak: number;
  before: Before;
  failure?: Failure | undefined;
}

/** How the workload was before the roll. No value is to blame for that. */
export interface Before {
  /** How many pods it lacked. */
  down: number;
  /** Those of them that had started, and those of these that kept exiting. */
  broken: number;
  crashing: number;
  /** The roll before had failed, so this one is to mend it. */
  failed: boolean;
}

export const FAILURE_KINDS = [
  "exit",
  "oom",
  "unready",
  "waiting",
  "stuck",
  "blocked",
  "stalled",
  "aborted",
  "refused",
  "nokill",
] as const;

export interface Failure {
  kind: (typeof FAILURE_KINDS)[number];
  /** How many pods it concerns, and of how many new ones. */
  count: number;
  total: number;
  /** Or the HTTP status of a refused reload. */
  exitCode: number;
  /** It says nothing about the value, and so halts nobody. */
  excused: boolean;
}

/** A roll's place under a cap, which it keeps until the workload is healthy. */
export type Slot = { phase: "None" } | HeldSlot;

export interface HeldSlot {
  /** `Retaken` is for the roll after a failed one. */
  phase: "Taken" | "Retaken" | "Failed";
  at: number;
  /** The capped sources that it was for. */
  causes: string;
}

export interface NodeCopies {
  /** The sources that were immutable at their baseline. */
  immutable?: string | undefined;
  /** The replaced ones of which these nodes may keep the old copy. `nodes` is written as `causes` is. */
  cached?: { causes: string; nodes: string } | undefined;
}

export const NONE = { phase: "None" } as const;

/** With no open rollout, or at the start of one on a sound workload. It takes no label. */
export const UNJUDGED: Health = {
  phase: "Starting",
  time: 0,
  soak: 0,
  before: { down: 0, broken: 0, crashing: 0, failed: false },
};

/** The state of a workload that reroll does not track. */
export const UNTRACKED: State = {
  baselines: new Map(),
  change: NONE,
  rollout: NONE,
  health: UNJUDGED,
  slot: NONE,
  nodeCopies: {},
  approved: undefined,
  resumed: undefined,
  sync: undefined,
  recentRolls: [],
  strikes: 0,
  links: {},
};

/** Whether the last roll has failed, or is the fix for one that had and has not passed yet. */
export function needsFix({ health, slot }: State): boolean {
  return (
    health.phase === "Failed" || health.before.failed || slot.phase === "Failed" || slot.phase === "Retaken"
  );
}
