import * as z from "zod";
import { stringMap } from "../kube/metadata.ts";
import { freezeSchema } from "../policy/freeze.ts";
import type { OptIn } from "../policy/policy.ts";
import { reloadSchema } from "../policy/reload-setting.ts";
import { changeSchema } from "../record/record.ts";
import { requestsSchema } from "../record/requests.ts";
import { copiesSchema, hasSchema, stateSchema } from "../record/state.ts";
import { BLOCKERS, VERDICTS } from "../workloads/progress.ts";
import { STAGES } from "../workloads/reload-mark.ts";

// What a decision may know. It is plain JSON with no source value in it, and these schemas also read it back from
// a journal. So a field that is added must be optional. Times are in milliseconds.

/** Up to the last moment that `Date` can hold. */
export const time = z.number().min(0).max(8.64e15);
const strings = z.array(z.string());

const workloadSchema = z.object({
  deleting: z.boolean(),
  createdAt: time,
  /** The fingerprint of the pod template. */
  template: z.string(),
  /** What the pod template says of the last roll. It is `copied` if another field manager wrote that. */
  lastRoll: z
    .object({ at: time, configHash: z.string(), cause: strings, copied: z.boolean().optional() })
    .nullable(),
  /** Pods of an older template remain, or the controller has not yet said otherwise. */
  olderPods: z.boolean(),
  /** That, or pods are not yet available. */
  rolloutUnderWay: z.boolean(),
  blocker: z.enum(BLOCKERS).nullable(),
  /** An Argo Rollout's `spec.restartAt`. */
  restartAt: time.optional(),
  /** Its pod is gone from its node before a roll makes another. */
  stopsFirst: z.boolean().optional(),
  /** All of its pods stop before the first new one starts. */
  recreates: z.boolean().optional(),
  /** A container has a readiness probe. */
  probed: z.boolean().optional(),
  /** Only where it asks for reloads: how many pods may be down, and how long their probes take to look, and to fail. */
  reloads: z.object({ budget: z.number(), period: z.number(), window: z.number() }).optional(),
  /** Its controller replaces no pod while any is not ready. */
  ordered: z.boolean().optional(),
  /** It is a CronJob whose `concurrencyPolicy` allows one Job at a time. */
  oneJobAtATime: z.boolean().optional(),
  /** What its controller says of the rollout, as Argo does. */
  verdict: z.enum(VERDICTS).optional(),
  /** Its controller has seen the present template, and says that no pod has that yet. */
  noneUpdated: z.boolean().optional(),
  /** Only where it has asked for pins, and can have them. */
  pins: z
    .object({
      /** How many pods of its present template get a source live that should be pinned. */
      unpinned: z.number(),
      /** Its present template is an earlier one, and the one before differs from it only by a roll. */
      undoesRoll: z.boolean(),
      /** Its present template is that of the release before the last, which was made at this time. */
      undoesReleaseOf: time.optional(),
      /** The UID of its present revision. */
      revision: z.string().optional(),
      /** It lost a roll's annotations by being replaced as a whole, as `kubectl replace` does, and not by a rollback. */
      replaced: z.boolean().optional(),
    })
    .optional(),
  /** It came to depend on its sources through an install or a later opt-in, which must restart nothing. */
  optedInLate: z.boolean().optional(),
});

const dependencySchema = z.object({
  /** Such as `secret/db`. */
  source: z.string(),
  basis: z.string(),
  digest: z.string(),
  /** The consumed keys that are present, each with a short keyed digest of its own. */
  keys: stringMap,
  /** For a shared source, the same as its copies in all namespaces have them. */
  sharedKeys: stringMap.optional(),
  /** Those of them that parse, and what is wrong with the ones that no longer do or are out of date. Time alone mends a flaw at `due`. */
  wellFormed: stringMap.optional(),
  flaws: z.array(z.object({ key: z.string(), problem: z.string(), due: time.optional() })).optional(),
  ignored: z.boolean(),
  /** What a new pod would lack, such as `secret/db:password`. */
  missing: strings,
  /** The second in which a consumed key was last written. `null` when the source does not tell. */
  writtenAt: time.nullable(),
  /** It has keys that no field manager owns. */
  undated: z.boolean().optional(),
  /** The second of the source's last edit that has a date, whatever that was to. */
  editedAt: time.optional(),
  /** It consumes keys by name, and all are there. So no removal can have changed it. */
  fixedKeys: z.boolean().optional(),
  /** But server-side apply has written one of those, and can hide a write. */
  applied: z.boolean().optional(),
  /** When the source was read, its resource version or `none`, and a digest of all that is in it. */
  seenAt: time,
  version: z.string(),
  whole: z.string().optional(),
  /** According to the watch, one write took the source from one version to the other, no earlier than `at`. It had this resource `version`, even if it was a deletion. */
  step: z.object({ from: z.string(), to: z.string(), at: time, version: z.number() }).optional(),
  /** The oldest version that is known to have this content, as have all after it, and how that version was. */
  origin: z
    .object({
      version: z.string(),
      writtenAt: time.nullable(),
      editedAt: time.optional(),
      whole: z.string(),
      /** The version just before, if the API server remembers it. That had other content, or is `none`. */
      previous: z.string().optional(),
      /** Pods could get other content just before, from that version or from an earlier source of this name. */
      replacedOther: z.boolean().optional(),
      /** The write between the two has a date, which is `writtenAt`. */
      dated: z.boolean().optional(),
    })
    .optional(),
  /** Where it has been made anew since the last look: the digests of the immutable versions in between, whether any had other content than the present one, and whether the API server has `forgotten` some. */
  remade: z
    .object({ immutable: strings, hadOther: z.boolean().optional(), forgotten: z.boolean().optional() })
    .optional(),
  /** The `reroll.dev/waves` and `reroll.dev/max-in-flight` that apply to the source. */
  waves: z.string().optional(),
  maxInFlight: z.string().optional(),
  /** The cluster that its change has to pass first. */
  afterCluster: z.string().optional(),
  /** The cap that it shares with its copies in other namespaces. */
  sharedCap: z.number().optional(),
  freeze: freezeSchema.optional(),
  /** Since when that freeze has been kept, although it is gone from the source. */
  freezeKeptAt: time.optional(),
  /** What the present revision's pin of it holds. Absent where there is none, or a pod of that revision does without. */
  pin: hasSchema.optional(),
  /** There was one at the last look. */
  wasPinned: z.boolean().optional(),
  /** The app reads its files again by itself, whenever the kubelet has refreshed them. */
  watched: z.boolean().optional(),
  /** Only for a workload that asks for reloads: why its change takes a restart all the same. */
  restartsBecause: z.string().optional(),
  /** Every pod started with this content, whatever the baseline says. */
  delivered: z.boolean().optional(),
  /** When the source was created, if it is immutable. */
  immutableSince: time.optional(),
  /** When the source was created. Absent while it is missing. */
  createdAt: time.optional(),
  /** A pod cannot start without the source. */
  required: z.boolean().optional(),
  /** An annotation names it, so any pod may read it. */
  declared: z.boolean().optional(),
  /** The source is missing, and no container refers to it. That alone is no change. */
  gone: z.boolean().optional(),
  /** The Helm release that writes the source, as `NAMESPACE/NAME`. */
  release: z.string().optional(),
  /** By how many of Argo CD's sync waves the source comes before the workload. */
  wavesAhead: z.number().optional(),
  /** Who changed it: the user according to an audit feed, and the field manager. */
  actor: z.string().optional(),
  manager: z.string().optional(),
  /** Several users may have, so none is named. */
  disputed: z.boolean().optional(),
  /** The ID that follows its change. */
  trace: z.string().optional(),

  // The rest comes from the workload's record.

  /** The keys that differ from the baseline. */
  changes: z.object({ added: strings, changed: strings, removed: strings }).optional(),
  /** The same as values, for waves and halts. */
  values: strings.optional(),
  /** By when the source had got the baseline's content, the last time that it had that. */
  unchangedSince: time.optional(),
  /** The record was written under a key that has been lost. */
  rekeyed: z.boolean().optional(),
});

const podSchema = z.object({
  name: z.string(),
  uid: z.string(),
  /** Its resource version. */
  version: z.number(),
  /** It comes from the workload's present template. */
  current: z.boolean(),
  scheduled: z.boolean(),
  node: z.string().optional(),
  ready: z.boolean(),
  /** It is being deleted. */
  leaving: z.boolean().optional(),
  /** reroll must not remove it. */
  spared: z.boolean().optional(),
  createdAt: time,
  /** It has read nothing before this time. */
  madeAt: time,
  /** When each of its containers last started. Whole seconds, like `createdAt`. */
  starts: z.array(time),
  restarted: z.boolean().optional(),
  /** How long its kubelet takes to refresh a mounted file, if that is longer than usual. */
  kubeletDelay: z.number().optional(),
  /** By source, where dates do not tell: whether it could read that before the write which gave it the present content. */
  placed: z.record(z.string(), z.enum(["before", "after"])).optional(),
  /** When its last reload was done. */
  reloadedBy: time.optional(),
  /** That was by a signal or for an app that watches, so nothing says that it took the files. */
  sent: z.boolean().optional(),
  /** By source: how it reads that, and what the pin holds that it names. `files` are those that a reload reaches. It has `starts` of its own where not every container reads it. */
  uses: z.record(
    z.string(),
    z.object({
      live: z.enum(["variables", "files", "both"]).optional(),
      pin: hasSchema.optional(),
      /** What its node may have given it, of a source that is missing, or that no record follows for it. */
      copy: hasSchema.optional(),
      starts: z.array(time).optional(),
    }),
  ),
});

const podHealthSchema = z.object({
  name: z.string(),
  uid: z.string(),
  current: z.boolean(),
  createdAt: time,
  state: z.enum(["unstarted", "unready", "ready", "terminating"]),
  /** The last second in which it was made, a container started, or its readiness changed. Or when its grace period ends. */
  since: time,
  /** Of the container that has exited most often: how often, and how it last did. */
  exits: z.object({ count: z.number(), code: z.number(), outOfMemory: z.boolean() }).optional(),
  restarts: z.number().optional(),
  /** A container is still within its startup probe. */
  starting: z.boolean().optional(),
  /** What keeps it from starting, in words, and whether a value can cause that. */
  obstacle: z.object({ said: z.string(), byValue: z.boolean() }).optional(),
  unscheduled: z.boolean().optional(),
  /** How far it has got with the last reload that reached it. */
  reloaded: z
    .object({
      id: z.string(),
      stage: z.enum(STAGES),
      at: time,
      code: z.number(),
      certain: z.boolean(),
      first: time,
      tries: z.number(),
    })
    .optional(),
});

/** This workload's ticket in a SourceRecord. That is `unseen` by a command which may not read it. */
const placeSchema = z.object({
  ticket: z.object({ after: time, only: z.string().optional() }).optional(),
  unseen: z.boolean().optional(),
});

export const NO_COPY_SIGNS = { suspected: [], cached: [], unproven: [] };

/** Inputs that cost further reads, so they are fetched only when a decision asks. `null` is "none to be had". */
const evidenceSchema = z.object({
  pods: z.array(podSchema).nullable(),
  /** What only pods of an earlier revision read, each with those pods. */
  formerDependencies: z.array(dependencySchema.extend({ pods: z.array(podSchema) })),
  /** How the pods do. */
  health: z.array(podHealthSchema).nullable(),
  /** The namespace's pods that are on a node and name one of the sources asked about. `own` ones are this workload's. */
  holders: z
    .array(
      z.object({
        sources: strings,
        node: z.string(),
        own: z.boolean(),
        terminating: z.boolean(),
        starts: z.array(time),
        /** By source at first sight: what the API server's history says of its node's copy. */
        copies: z.record(z.string(), hasSchema).optional(),
      }),
    )
    .nullable(),
  /** What in the namespace suggests that a node keeps an earlier source by the name of one that was asked about. */
  copySigns: z
    .object({
      /** Those that may have replaced an immutable one, and of which no record tells the rest. */
      suspected: strings,
      /** What other workloads' records have of them. */
      cached: z.array(copiesSchema),
      unproven: z.array(copiesSchema),
    })
    .default(NO_COPY_SIGNS),
  /** The freezes of the namespace and of the whole cluster, and what of those reroll may not read. */
  namespace: freezeSchema.extend({
    cluster: freezeSchema,
    caps: placeSchema,
    unreadable: z.string().optional(),
  }),
  /** What the SourceRecords of the sources that were asked about say. */
  queues: z.array(
    placeSchema.extend({
      name: z.string(),
      /** The source has no other consumer. */
      alone: z.boolean().optional(),
      /** The values of its present change. */
      values: strings.optional(),
      halts: z.array(z.object({ values: strings, why: z.string(), ended: z.boolean().optional() })),
      /** Who has halted the present value before the upgrade. */
      inherited: z.string().optional(),
      /** What an earlier cluster has said. */
      after: z
        .object({
          cluster: z.string(),
          cleared: strings,
          why: z.string().optional(),
          trouble: z.boolean().optional(),
        })
        .optional(),
      freeze: freezeSchema.optional(),
      /** When somebody last ran `reroll unfreeze`. */
      thawedAt: time.optional(),
      /** When somebody last ran `reroll resume`. */
      resumedAt: time.optional(),
      unreadable: z.string().optional(),
    }),
  ),
  /** What Prometheus says of the pods that are soaking. `null` for a command, which does not ask it. */
  checks: z
    .object({
      unanswered: z.string().optional(),
      /** How often it has scraped them in the soak. Absent if it scrapes neither them nor the pods before. */
      scrapes: z.number().optional(),
      /** The checks and alerts whose trouble was there before the roll. */
      excused: strings.optional(),
      /** The trouble that was not there before the roll. One sample shows in a query for its `range`. What is `early` may yet turn out to be none. */
      found: z.array(
        z.object({
          name: z.string(),
          value: z.string().optional(),
          range: z.number().optional(),
          early: z.enum(["pending", "lingering"]).optional(),
        }),
      ),
    })
    .nullable(),
  /** The workloads of `reroll.dev/after` that share the change. */
  upstreams: z.array(
    z.object({
      workload: z.string(),
      /** It has the change, and is healthy. */
      ready: z.boolean(),
      /** The workloads by which it waits for this one in turn, if it does. */
      cycle: strings.nullable(),
      /** When it is next to be looked at. */
      due: time.optional(),
    }),
  ),
  /** Those of the Helm releases asked about that are pending, each with the time when it began. */
  releases: z.array(z.object({ release: z.string(), startedAt: time })).nullable(),
  /** Those of the pending ones that have yet to write a change to the pod template, or to one of the workload's sources. */
  releasesWriting: strings,
  /** The names of a CronJob's unfinished Jobs, each without the CronJob's own name at its start. */
  jobs: strings.nullable(),
  /** The template annotations that undo the open roll, if it can be undone. */
  rollbackTarget: z.record(z.string(), z.string()).nullable(),
  /** Those of the sources asked about that have last good values, and the annotations of a revision that has just those. */
  undoTarget: z.object({ sources: strings, annotations: stringMap.optional() }),
  /** What reroll lacks for a reload, in words. */
  reloadAccess: z.string().nullable(),
  /** The API server has refused the roll. No decision asks for this. */
  refused: z.boolean(),
  /** The settings were read too early to roll by, and the host has no room to read them again. No decision asks for this. */
  early: z.boolean(),
});

/** All but the gates' own settings, which they add to `pacing`. */
export const inputsSchema = z.object({
  now: time,
  settle: z.number(),
  state: stateSchema,
  /** Those that have not been dealt with yet. */
  requests: requestsSchema,
  /** Whether the state is stored in a record already, or the record is one that only a newer reroll can read. */
  record: z.enum(["none", "stored", "newer"]),
  /** What the last roll was for, while that is being followed. */
  lastChanges: z.array(changeSchema).optional(),
  keyCreatedAt: time,
  optIn: z.object({ enabled: z.boolean().nullable(), rule: z.string() }).transform((optIn) => optIn as OptIn),
  workload: workloadSchema,
  /** Empty unless the workload is opted in. */
  dependencies: z.array(dependencySchema),
  /** Required sources and keys that are missing, but which the workload does not track. */
  missingUntracked: strings,
  pacing: z.object({
    strategy: z.string(),
    progressDeadline: z.number(),
    /** How long new pods must stay up. */
    soak: z.number().min(0),
    /** The names of the checks that its soak has to pass. */
    checks: strings.optional(),
    /** A failed roll is to be undone. */
    rollsBack: z.boolean().optional(),
    reload: reloadSchema.optional(),
    /** The longest that the kubelet takes to refresh a mounted file. */
    kubeletDelay: z.number().min(0).optional(),
    /** Its pods. */
    desired: z.number(),
    existing: z.number(),
    available: z.number(),
  }),
  evidence: evidenceSchema.partial(),
});

export type Inputs<Settings = unknown> = z.infer<typeof inputsSchema> & { pacing: Settings };
export type WorkloadFacts = z.infer<typeof workloadSchema>;
export type DependencyFacts = z.infer<typeof dependencySchema>;
export type PodEvidence = z.infer<typeof podSchema>;
export type PodHealth = z.infer<typeof podHealthSchema>;
export type AllEvidence = z.infer<typeof evidenceSchema>;
