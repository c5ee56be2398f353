import * as z from "zod";
import { metadataSchema, type StringMap, stringMap } from "../kube/metadata.ts";
import { isIndexLabel } from "./index-labels.ts";
import { isStateLabel, REQUESTS, type StoredLabels } from "./ownership.ts";

// WorkloadRecord v1alpha1, which docs/records.md describes. Its own labels are a copy of the workload's.

/** Milliseconds here, and RFC 3339 in the cluster. */
const time = z.codec(z.iso.datetime(), z.number(), {
  decode: Date.parse,
  encode: (at) => new Date(at).toISOString(),
});
const map = z.custom<StringMap>((value) => value !== null && stringMap.safeParse(value).success);

export const changeSchema = z.object({
  source: z.string(),
  /** Such as `password, +user, -host`. */
  keys: z.string().optional(),
  /** The user, according to an audit feed. */
  actor: z.string().optional(),
  manager: z.string().optional(),
});

const dependencySchema = z.object({
  source: z.string(),
  basis: z.string(),
  /** The baseline's. For an ignored source, that of its content as it was last seen. */
  digest: z.string(),
  keyCount: z.number(),
  ignored: z.boolean().optional(),
  /** Which keys `digest` covers, and the digest of each. Both are left out where there is no room. */
  selection: z.array(z.string()).optional(),
  keys: map.optional(),
  /** When the source was first found missing, and the pod template's fingerprint then. */
  absence: z.object({ since: time, template: z.string() }).optional(),
  /** The change that the pods are still to get. `added` has every key that has been there since the baseline. */
  owed: changeSchema
    .omit({ source: true })
    .extend({ digest: z.string(), added: z.array(z.string()) })
    .optional(),
});

const rollSchema = z.object({
  at: time,
  reason: z.string(),
  /** The pods kept running. */
  reload: z.boolean().optional(),
  changes: z.array(changeSchema),
  /** When the first of them was made. */
  changedAt: time.optional(),
  approvedBy: z.string().optional(),
  outcome: z.string().optional(),
});

export const recordStatusSchema = z.object({
  state: z.string(),
  reason: z.string(),
  detail: z.string().optional(),
  since: time,
  /** The workload's resource version when this was written, so that an older look overwrites no newer one. */
  workloadVersion: z.string(),
  /** The same for each source. It shows whether `state` is about a source's present content. */
  sourceVersions: map.optional(),
  /** The pod template's fingerprint, and the time of the roll that it names. */
  template: z.string(),
  templateRolledAt: time.optional(),
  dependencies: z.array(dependencySchema),
  /** The last ten, latest first. */
  rolls: z.array(rollSchema),
  /** How often in a row the workload's labels had to be put back, and when last. */
  relabels: z.object({ count: z.number(), at: time }).optional(),
});

/** A status that cannot be read counts as none, and is written anew. */
export const recordSchema = z.object({
  metadata: metadataSchema,
  status: recordStatusSchema.optional().catch(undefined),
});

export type WorkloadRecord = z.infer<typeof recordSchema>;
export type RecordStatus = z.infer<typeof recordStatusSchema>;
export type RecordedDependency = z.infer<typeof dependencySchema>;
export type RecordedChange = z.infer<typeof changeSchema>;
export type RecordedRoll = z.infer<typeof rollSchema>;

/**
 * The labels that hold the state: the workload's wherever they are intact, and else the record's. A marker that is
 * absent means something, so the record's markers count only where the workload has `wiped` all that was ours.
 */
export function withRecord(
  { labels, foreign }: StoredLabels,
  recorded: StringMap = {},
): StoredLabels & { restored: string[]; wiped: boolean } {
  const isOwn = (key: string): boolean => key in labels && !(key in foreign);
  const wiped = !Object.keys(labels).some((key) => !REQUESTS.includes(key) && isOwn(key));
  const restored = Object.entries(recorded).filter(
    ([key]) => isStateLabel(key) && !isOwn(key) && (wiped || isIndexLabel(key)),
  );
  const keys = restored.map(([key]) => key);
  return {
    labels: { ...labels, ...Object.fromEntries(restored) },
    foreign: Object.fromEntries(Object.entries(foreign).filter(([key]) => !keys.includes(key))),
    restored: keys,
    wiped: wiped && keys.length > 0,
  };
}
