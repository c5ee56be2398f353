import * as z from "zod";
import { stringMap } from "../kube/metadata.ts";
import type { Baseline } from "../record/state.ts";
import { time } from "../record/time.ts";
import { decodeBaseline } from "./labels.ts";

// Journal format 1, in which a snapshot had the state as labels. It is shown as it was recorded, and not decided again.

const names = z.array(z.string());

const dependencySchema = z.looseObject({
  source: z.string(),
  label: z.string(),
  basis: z.string(),
  digest: z.string(),
  keys: stringMap,
  ignored: z.boolean(),
  gone: z.boolean().optional(),
  delivered: z.boolean().optional(),
  actor: z.string().optional(),
  remembered: z.object({ digest: z.string(), keyCount: z.number() }).optional(),
  changes: z.object({ added: names, changed: names, removed: names }).optional(),
});

/** The whole snapshot, with the baselines that its labels stand for. */
export const oldSnapshotSchema = z
  .looseObject({
    now: time,
    workload: z.looseObject({ labels: stringMap, foreign: stringMap }),
    record: z.looseObject({ labels: stringMap }).optional(),
    dependencies: z.array(dependencySchema),
  })
  .transform((snapshot) => {
    const { workload, record, dependencies } = snapshot;
    const baselines: Record<string, Baseline> = {};
    for (const { source, label, basis, remembered } of dependencies) {
      const own = label in workload.foreign ? undefined : workload.labels[label];
      const baseline = decodeBaseline(own ?? record?.labels[label]);
      if (baseline?.basis === basis) baselines[source] = baseline;
      else if (remembered) baselines[source] = { basis, ...remembered };
    }
    return { ...snapshot, state: { baselines } };
  });

/** The words for the reasons that no decision has any more. */
const OLD_REASONS = new Map([
  ["Deferred", "… keeps changing"],
  ["Restored", "its labels were put back from its record"],
  ["AdmissionAltersTemplate", "an admission policy would change its template"],
  ["BackingOff", "another writer keeps removing its labels"],
]);

export const oldDecisionSchema = z
  .object({
    action: z.string(),
    reason: z.string(),
    sources: names,
    until: time.nullish(),
    on: z.string().optional(),
    pod: z.object({ name: z.string() }).optional(),
  })
  .transform(({ pod, on, until, ...decision }) => ({
    ...decision,
    on: on ?? pod?.name,
    until: until || undefined,
    words: OLD_REASONS.get(decision.reason),
  }));
