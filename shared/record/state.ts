import * as z from "zod";
import type { Requests } from "./requests.ts";
import { time } from "./time.ts";
import { timelineSchema } from "./timeline.ts";

// What a decision remembers of one workload. The regions move side by side, since a new change can wait while an earlier
// roll runs. Each `causes` lists sources, such as `secret/db`. Durations are in milliseconds.

const names = z.array(z.string());
const none = z.object({ phase: z.literal("None") });

/** What the pods last got of one dependency. */
export const baselineSchema = z.object({
  basis: z.string(),
  digest: z.string(),
  /** How many consumed keys there were. A drop shows a removal, which `managedFields` does not date. */
  keyCount: z.number(),
  /** The keys that parsed, each with its digest. Absent where none has a format. */
  wellFormed: z.record(z.string(), z.string()).optional(),
});

/** What a pod has of a dependency. It is `unknown` after a write that may have passed it by, and `unproven` where nothing shows either way. */
export const hasSchema = z.enum(["present", "older", "unknown", "unproven"]);

/** How the pods stand while nothing is owed or under way. */
const proofSchema = z.object({
  has: hasSchema,
  /** Since when the pods have been watched for this. 0 if they need not be. */
  since: time,
  /** How many pods lack the present content of `causes`, or may, and how many there are. */
  causes: names,
  count: z.number(),
  total: z.number(),
  /** All of those are terminating. */
  leaving: z.boolean().optional(),
  /** All of those were told to reload, and nothing confirms that they did. */
  sent: z.boolean().optional(),
  /** Until then, mounted files may hold a content that the source has had in between. */
  refreshedBy: time.optional(),
  /** The pods of a new template have yet to start. */
  starting: z.boolean().optional(),
  /** The sources that only pods of an earlier revision read. */
  former: names.optional(),
});

/** A roll that is owed. */
const pendingSchema = z.object({
  since: time,
  causes: names,
  /** When the limit on settling began to run: `since`, or the end of a hold. */
  settlingSince: time,
  /** The settle time in force, so that a look-up can tell until when. */
  settle: z.number(),
  /** The pod template's fingerprint as reroll knew it before the latest change. */
  template: z.string().optional(),
});

const waveSchema = z.enum(["first", "last"]);

/** What a schedule has to know of a roll that waits for its turn. */
const turnSchema = z.object({
  /** The queues that it has to pass, in order, and the one that it is at. */
  queues: names,
  queue: z.string(),
  /** The `waves` and the `max-in-flight` of that source. */
  waves: z.string().optional(),
  cap: z.string().optional(),
  wave: waveSchema.optional(),
  /** The higher, the more a bad value would hurt. */
  risk: z.number(),
  /** Its roll cannot show that a value is good, so nobody waits for it. */
  unjudged: z.boolean().optional(),
});

/** The gate at which a roll waits. */
const gateSchema = z.object({
  reason: z.string(),
  /** What it waits for, in words. */
  on: z.string().optional(),
  /** Stands for the values that are waiting. An approval names it. */
  content: z.string(),
  /** When the gate opens, if time alone opens it. */
  until: time.optional(),
  /** Stands for what it waits for, such as a workload, a Helm release or the SourceRecord with a halt. */
  other: z.string().optional(),
  /** The cluster in which the change to the source `other` has to pass first. */
  cluster: z.string().optional(),
  turn: turnSchema.optional(),
  /** How many values have come and gone while it waited. */
  missed: z.number().optional(),
});

/** A gate's `other` for a halt from before the upgrade that no SourceRecord has taken over yet. */
export const INHERITED = "inherited";

/** What the pods are still to get. */
const changeSchema = z.object({
  phase: z.enum(["None", "Settling", "Gated", "Held"]),
  pending: pendingSchema.optional(),
  gate: gateSchema.optional(),
  /** While it is `Held`: a fingerprint of what new pods would lack. */
  missing: z.string().optional(),
  /** By source, the values that the pods lack. */
  values: z.record(z.string(), names).optional(),
});

/** The replacement of the older pods. */
const openRolloutSchema = z.object({
  phase: z.enum(["Running", "Stale", "Reverted"]),
  /** A strategy's name, or `ABSORB`. */
  by: z.string(),
  at: time,
  /** The fingerprint of the pod template as it was found then, before any roll of ours. */
  template: z.string(),
  causes: names,
  /** The pods that had the values already, by the start of their UIDs. They are not evicted. */
  skipped: names.optional(),
  /** The pods from before this time are to be evicted, whatever they have. */
  forcedAt: time.optional(),
  /** It was forced during a freeze, so none holds it up. */
  passesFreeze: z.boolean().optional(),
  /** An Argo Rollout has been given its `restartAt`. */
  restarted: z.boolean().optional(),
});

/** Somebody else's rollout carries the change. It is followed like one of ours. */
export const ABSORB = "absorb";

export const failureSchema = z.object({
  kind: z.enum([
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
    "unreached",
    "check",
  ]),
  /** How many pods it concerns, and of how many new ones. */
  count: z.number(),
  total: z.number(),
  /** Or the HTTP status of a refused reload. */
  exitCode: z.number(),
  /** It says nothing about the value, and so halts nobody. */
  excused: z.boolean(),
  /** What the scheduler or the kubelet said, or which check failed with what number. */
  detail: z.string().optional(),
});

/** How the checks of a soak stand. */
const checksSchema = z.object({
  /** Those that have found trouble at each look `since` then, when the pods had been scraped so often. */
  suspects: z.array(z.object({ name: z.string(), since: time, scrapes: z.number() })),
  /** Why the soak goes on beyond its time, in words. */
  open: z.string().optional(),
  /** That is because Prometheus does not answer. */
  unanswered: z.boolean().optional(),
  /** Why a bad value may pass them, in words. */
  blind: z.string().optional(),
});

/** How the pods of the open rollout do. */
const healthSchema = z.object({
  /** While it is `Paused`, the rollout is not meant to go on, and no deadline runs. */
  phase: z.enum(["Starting", "Paused", "Soaking", "Failed"]),
  /** The second in which a pause ended or will end or, once all pods are up, in which the soak ends. */
  time,
  /** The soak in force, so that a look-up can tell until when. */
  soak: z.number(),
  /** How the workload was before the roll. No value is to blame for that. */
  before: z.object({
    /** How many pods it lacked, how many of those had started, and how many of these kept exiting. */
    down: z.number(),
    broken: z.number(),
    crashing: z.number(),
    /** The roll before had failed, so this one is to mend it. */
    failed: z.boolean(),
    /** The most restarts of a pod that was up. */
    restarts: z.number().optional(),
    /** For a roll with checks: when it was so, and how the pods' names began. */
    checked: z.object({ at: time, pods: names }).optional(),
  }),
  failure: failureSchema.optional(),
  /** What keeps a new pod from starting, in the words of the scheduler or the kubelet. */
  obstacle: z.string().optional(),
  /** What is frozen, if that is why it is paused. */
  frozen: z.string().optional(),
  checks: checksSchema.optional(),
});

/** A roll's place in its waves and under any cap, which it keeps until the workload is healthy. */
const heldSlotSchema = z.object({
  /** `Retaken` is for the roll after a failed one. */
  phase: z.enum(["Taken", "Retaken", "Failed", "Undone"]),
  at: time,
  causes: names,
  /** Nothing is judging it now, so nobody waits for it. */
  idle: z.boolean().optional(),
  /** How many newer values have come before it could pass. */
  repeats: z.number().optional(),
  wave: waveSchema.optional(),
});

/** The values that the last roll or release brought of one source. */
const broughtSchema = z.object({ values: names, at: time, soaked: z.boolean().optional() });

/** With no `nodes`, it is about any node. */
export const copiesSchema = z.object({ causes: names, nodes: names.optional() });

const nodeCopiesSchema = z.object({
  /** The sources that were immutable at their baseline. */
  immutable: names.optional(),
  /** The replaced ones of which these nodes may keep the old copy. */
  cached: copiesSchema.optional(),
  /** Those that these nodes had before reroll came, and that may have replaced another. */
  unproven: copiesSchema.optional(),
});

export const stateSchema = z.object({
  /** By source. */
  baselines: z.record(z.string(), baselineSchema),
  timelines: z.record(z.string(), timelineSchema),
  /** The fingerprint of the pod template as it was last seen. Empty for a workload that has never been seen. */
  template: z.string(),
  change: changeSchema,
  rollout: z.discriminatedUnion("phase", [none, openRolloutSchema]),
  health: healthSchema,
  slot: z.discriminatedUnion("phase", [none, heldSlotSchema]),
  /** By source. */
  brought: z.record(z.string(), broughtSchema),
  /** With pins: the sources whose older values are to stay, and the UIDs of the revisions that have run well, latest first. */
  kept: names,
  passed: names,
  nodeCopies: nodeCopiesSchema,
  proof: proofSchema,
  /** The latest restart that has been recorded. A pod template that names a later one is ahead of the state. */
  lastRollAt: time,
  /** The times of the last few rolls, latest first. */
  recentRolls: z.array(time),
  /** How many rolls in a row the circuit breaker has found too frequent. */
  strikes: z.number(),
});

export type State = z.infer<typeof stateSchema>;
export type Baseline = z.infer<typeof baselineSchema>;
export type Has = z.infer<typeof hasSchema>;
export type Proof = State["proof"];
export type Copies = z.infer<typeof copiesSchema>;
export type Change = State["change"];
export type Pending = z.infer<typeof pendingSchema>;
export type Rollout = State["rollout"];
export type OpenRollout = z.infer<typeof openRolloutSchema>;
export type Health = State["health"];
export type Failure = z.infer<typeof failureSchema>;
export type Checks = z.infer<typeof checksSchema>;
export type Turn = z.infer<typeof turnSchema>;
export type Slot = State["slot"];
export type HeldSlot = z.infer<typeof heldSlotSchema>;

export const NONE = { phase: "None" } as const;

/** With no open rollout, or at the start of one on a sound workload. */
export const UNJUDGED: Health = {
  phase: "Starting",
  time: 0,
  soak: 0,
  before: { down: 0, broken: 0, crashing: 0, failed: false },
};

export const PROVEN: Proof = { has: "present", since: 0, causes: [], count: 0, total: 0 };

/** The state of a workload that reroll does not track. */
export const UNTRACKED: State = {
  baselines: {},
  timelines: {},
  template: "",
  change: NONE,
  rollout: NONE,
  health: UNJUDGED,
  slot: NONE,
  brought: {},
  kept: [],
  passed: [],
  nodeCopies: {},
  proof: PROVEN,
  lastRollAt: 0,
  recentRolls: [],
  strikes: 0,
};

/** Whether the last roll has failed, or is the fix for one that had and has not passed yet. */
export function needsFix({ health, slot }: State): boolean {
  return (
    health.phase === "Failed" || health.before.failed || slot.phase === "Failed" || slot.phase === "Retaken"
  );
}

/** Whether a roll has failed on its values, or has been undone. Either halts them. */
export function halts(slot: Slot): slot is HeldSlot & { phase: "Failed" | "Undone" } {
  return slot.phase === "Failed" || slot.phase === "Undone";
}

/** The state once the requests to resume and to vouch have taken effect. */
export function resumed(state: State, { resume, vouch }: Requests): State {
  if (!resume && !vouch) return state;
  const { slot, nodeCopies } = state;
  const isNamed = (source: string): boolean => resume?.sources.includes(source) ?? false;
  const rest = (copies: Copies | undefined): Copies | undefined => {
    const causes = copies?.causes.filter((source) => !vouch?.sources.includes(source)) ?? [];
    return causes.length > 0 ? { ...copies, causes } : undefined;
  };
  return {
    ...state,
    slot: halts(slot) && slot.causes.some(isNamed) ? NONE : slot,
    nodeCopies: { ...nodeCopies, cached: rest(nodeCopies.cached), unproven: rest(nodeCopies.unproven) },
  };
}

/** The sources whose older values stay after a roll for `causes`. Of several that were taken back together, any may have been the bad one. */
export function keptAfterRoll({ kept, rollout }: State, causes: string[]): string[] {
  const together =
    rollout.phase === "Reverted" && rollout.causes.some((each) => causes.includes(each))
      ? rollout.causes
      : [];
  return kept.filter((source) => !causes.includes(source) && !together.includes(source));
}

/** Whether the change waits because its values are known to be bad, or have yet to pass in an earlier cluster. */
export function areValuesWithheld({ change: { gate } }: State): boolean {
  return ["Halted", "Malformed", "AwaitingCluster", "CannotCompare"].includes(gate?.reason ?? "");
}
