import * as z from "zod";
import type { Metadata, StringMap } from "../kube/metadata.ts";
import { stringMap } from "../kube/metadata.ts";
import { indexLabel, isIndexLabel } from "../record/index-labels.ts";
import {
  dependencySchema,
  type Memory,
  RECORD_FORMAT,
  type RecordedDependency,
  regionsOf,
  rollSchema,
  type WorkloadRecord,
} from "../record/record.ts";
import { ABSORB, UNTRACKED } from "../record/state.ts";
import { time } from "../record/time.ts";
import { MIXED, onTrust } from "../record/timeline.ts";
import { type SourceRef, sourceId } from "../sources/source.ts";
import { decodeBaseline, decodeLabels, holdsState, isOldLabel, oldLabelsOn } from "./labels.ts";

/** A record's status in format 1. Its state was in its labels, which were a copy of the workload's. */
const oldStatusSchema = z.object({
  state: z.string(),
  reason: z.string(),
  detail: z.string().optional(),
  since: time,
  workloadVersion: z.string(),
  sourceVersions: stringMap,
  template: z.string(),
  templateRolledAt: time,
  dependencies: z.array(dependencySchema),
  rolls: z.array(rollSchema),
});

/** The workload whose memory is wanted. With less of it, a cause that only it could name is left out. */
export interface Owner {
  metadata: Metadata;
  sources?: SourceRef[];
  /** Its pod template's fingerprint, and the time of the roll that the template names. */
  template?: string;
  rolledAt?: number | undefined;
}

/** The workload's own labels decided wherever they were intact. The record's markers counted only after a wipe. */
function labelsInForce(own: StringMap, recorded: StringMap): StringMap {
  const restored = Object.entries(recorded).filter(([key]) =>
    holdsState(own) ? isIndexLabel(key) : isOldLabel(key),
  );
  return { ...Object.fromEntries(restored), ...own };
}

/** By index label, the source. Only a shortened label does not tell it by itself. */
function sourcesByLabel(
  labels: StringMap,
  known: SourceRef[],
  recorded: RecordedDependency[],
): Map<string, string> {
  const plain = Object.keys(labels).filter((key) => isIndexLabel(key) && !key.includes("_"));
  const refs = recorded.flatMap(({ source }): SourceRef[] => {
    const [word, first = "", second] = source.split("/");
    const kind = (["Secret", "ConfigMap", "SecretProviderClass"] as const).find(
      (each) => each.toLowerCase() === word,
    );
    return kind ? [{ kind, name: second ?? first, from: second && first }] : [];
  });
  return new Map([
    ...plain.map((key) => [key, key.replace(".reroll.dev/", "/")] as const),
    ...[...refs, ...known].map((ref) => [indexLabel(ref), sourceId(ref)] as const),
  ]);
}

function migrate(record: WorkloadRecord | undefined, owner: Owner | undefined): Memory | undefined {
  const old = oldStatusSchema.safeParse(record?.otherStatus).data;
  const own = owner ? oldLabelsOn(owner.metadata) : {};
  if (!old && !holdsState(own)) return undefined;
  const labels = labelsInForce(own, (old && record?.metadata.labels) ?? {});
  const sources = sourcesByLabel(labels, owner?.sources ?? [], old?.dependencies ?? []);

  const { regions, requests, via } = decodeLabels(labels, [...new Set(sources.values())], owner?.metadata);
  const dependencies = new Map(old?.dependencies.map((entry) => [entry.source, entry]));
  for (const [label, source] of sources) {
    const [baseline, entry] = [decodeBaseline(labels[label]), dependencies.get(source)];
    // An entry that is behind its label is of other content.
    const fits = entry && !entry.ignored && entry.digest === baseline?.digest;
    if (!baseline) continue;
    const { doubtBefore, ...plain } = baseline;
    // Pods that started earlier were possibly stale at first sight, and those from before an open roll are older.
    const { rollout } = regions;
    const isRolling = rollout.phase !== "None" && rollout.by !== ABSORB && rollout.causes.includes(source);
    const doubt = doubtBefore ? [{ digest: plain.digest, until: doubtBefore, unseen: true }] : [];
    const timeline = onTrust(plain, isRolling ? [{ digest: MIXED, until: rollout.at }] : doubt);
    const reloadedAt = isRolling && rollout.by === "reload" ? rollout.at : undefined;
    dependencies.set(source, {
      ...(fits ? entry : { source, ...plain }),
      timeline: { ...timeline, reloadedAt },
    });
  }
  // Labels were written together with their roll. The record came after it, and can be behind.
  const lastRollAt = Math.max(
    old?.templateRolledAt ?? 0,
    old?.rolls[0]?.at ?? 0,
    holdsState(own) ? (owner?.rolledAt ?? 0) : 0,
  );
  const { templateRolledAt: _, ...kept } = old ?? { templateRolledAt: 0 };
  return {
    spec: { ...requests, ...record?.spec },
    status: {
      format: RECORD_FORMAT,
      state: "unknown",
      reason: "Unknown",
      since: 0,
      conditions: [],
      workloadVersion: "",
      template: owner?.template ?? "",
      rolls: [],
      ...kept,
      ...regionsOf({ ...UNTRACKED, ...regions, lastRollAt }),
      via,
      dependencies: [...dependencies.values()],
    },
  };
}

/** What reroll remembers of a workload, in today's format: from its record, or else from what version 0.1 left. */
export function memoryOf(record: WorkloadRecord | undefined, owner?: Owner): Memory | undefined {
  return record?.status ? { spec: record.spec, status: record.status } : migrate(record, owner);
}
