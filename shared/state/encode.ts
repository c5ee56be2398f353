import { canonical } from "../fingerprint.ts";
import type { StringMap } from "../kube/metadata.ts";
import {
  APPROVED,
  CACHED,
  HEALTH,
  HELD,
  HISTORY,
  IMMUTABLE,
  IN_FLIGHT,
  PENDING,
  RESUMED,
  ROLLING,
  SYNC,
  WAITING,
} from "../names.ts";
import { SECOND } from "../time.ts";
import { decodeBaseline, SLOT_WORDS } from "./decode.ts";
import { encodeHealth } from "./health-label.ts";
import { isIndexLabel } from "./index-labels.ts";
import type { StoredLabels } from "./ownership.ts";
import type { Baseline, Placeholder, State, SyncRequest } from "./state.ts";

/** What it takes to store a state on a workload. */
export interface LabelWrite {
  /** The whole set of reroll's labels. Those that are not in it are removed. */
  labels: StringMap;
  /** They differ from the stored ones. */
  changes: boolean;
  /** It adds an index label or overwrites another writer's label: the writes that can become a fight. */
  relabels: boolean;
}

const dotted = (...parts: (string | number)[]): string => parts.join(".");
const base36 = (value: number): string => value.toString(36);

/**
 * A write that changes nothing takes no field from its manager. So a baseline that another manager's label has
 * already is spelled with a leading zero, and the label becomes ours. Ours keeps the spelling that it has.
 */
function encodeBaseline(key: string, baseline: Baseline | Placeholder, stored: StoredLabels): string {
  if (baseline.digest === undefined) return dotted(baseline.basis, baseline.why);
  const { basis, digest, keyCount, doubtBefore } = baseline;
  const present = stored.labels[key];
  const same = present !== undefined && canonical(decodeBaseline(present) ?? {}) === canonical(baseline);
  if (same && !(key in stored.foreign)) return present;
  const rest = doubtBefore ? `${keyCount}-${base36(doubtBefore / SECOND)}` : keyCount;
  const text = `${basis}.${digest}-${rest}`;
  return text === present ? `${basis}.${digest}-0${rest}` : text;
}

export function encodeSync({ force, at }: SyncRequest): string {
  return dotted(force ? "force" : "check", at);
}

function encodeMarkers(state: State): Record<string, string | false | undefined> {
  const { change, rollout, slot, nodeCopies, recentRolls } = state;
  const { pending, gate } = change;
  const { cached } = nodeCopies;
  return {
    [PENDING]:
      pending && dotted(pending.since, pending.settlingSince, pending.causes, base36(pending.settle)),
    [WAITING]:
      gate &&
      dotted(
        gate.reason,
        gate.content,
        gate.template,
        base36(Math.floor(gate.at / SECOND)),
        base36(Math.ceil((gate.until ?? 0) / SECOND)),
        gate.other ?? 0,
      ),
    [HELD]: change.phase === "Held" && change.missing,
    [APPROVED]: state.approved,
    [RESUMED]: state.resumed,
    [SYNC]: state.sync && encodeSync(state.sync),
    [ROLLING]:
      rollout.phase !== "None" &&
      dotted(
        rollout.phase === "Reverted" ? "revert" : rollout.by,
        rollout.at,
        rollout.template,
        rollout.causes,
      ),
    [HEALTH]: encodeHealth(state.health),
    [IN_FLIGHT]: slot.phase !== "None" && dotted(SLOT_WORDS[slot.phase], slot.at, slot.causes),
    [HISTORY]: recentRolls.length > 0 && dotted(...[state.strikes, ...recentRolls].map(base36)),
    [IMMUTABLE]: nodeCopies.immutable,
    [CACHED]: cached && dotted(cached.causes, cached.nodes),
  };
}

export function encodeState(state: State, stored: StoredLabels): LabelWrite {
  const labels: StringMap = {};
  for (const [key, baseline] of state.baselines) labels[key] = encodeBaseline(key, baseline, stored);
  for (const [key, text] of Object.entries({ ...state.links, ...encodeMarkers(state) }))
    if (text) labels[key] = text;
  return {
    labels,
    changes: canonical(labels) !== canonical(stored.labels),
    relabels:
      Object.keys(labels).some((key) => isIndexLabel(key) && !(key in stored.labels)) ||
      Object.keys(stored.foreign).some((key) => labels[key] !== stored.labels[key]),
  };
}
