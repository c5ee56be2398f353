import type { Metadata } from "../kube/metadata.ts";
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
import { FORMAT } from "../sources/digest.ts";
import { SECOND } from "../time.ts";
import { decodeHealth } from "./health-label.ts";
import { isIndexLabel } from "./index-labels.ts";
import { type StoredLabels, storedLabels } from "./ownership.ts";
import {
  type Baseline,
  type Change,
  type ClosedGate,
  type HeldSlot,
  NONE,
  type Pending,
  type Rollout,
  type Slot,
  type State,
  type SyncRequest,
} from "./state.ts";

// Label format 1, which docs/internals/label-format.md describes. A label that cannot be read counts as absent.

export const SLOT_WORDS = { Taken: "first", Retaken: "retry", Failed: "failed" } as const;

const base36 = (text = ""): number => Number.parseInt(text, 36);

export function decodeBaseline(text = ""): Baseline | undefined {
  const [, basis, digest, keyCount, doubt] =
    /^([^.]+)\.([0-9a-f]{32})-(\d+)(?:-([0-9a-z]+))?$/.exec(text) ?? [];
  const doubtBefore = doubt ? base36(doubt) * SECOND : undefined;
  return basis && digest ? { basis, digest, keyCount: Number(keyCount), doubtBefore } : undefined;
}

function decodePending(text = ""): Pending | undefined {
  const [, since, settlingSince, causes, settle] =
    /^(\d{1,14})\.(\d{1,14})\.(\w+)\.([0-9a-z]{1,6})$/.exec(text) ?? [];
  if (!causes) return undefined;
  return { since: Number(since), settlingSince: Number(settlingSince), causes, settle: base36(settle) };
}

function decodeGate(text = ""): ClosedGate | undefined {
  const [, reason, content, template, at, until, other = "0"] =
    /^(\w+)\.(\w+)\.(\w+)\.([0-9a-z]{1,8})\.([0-9a-z]{1,8})\.(\w+)$/.exec(text) ?? [];
  if (!reason || !content || !template) return undefined;
  const times = { at: base36(at) * SECOND, until: base36(until) * SECOND || null };
  return { reason, content, template, ...times, other: other === "0" ? null : other };
}

function decodeChange(missing: string | undefined, pending?: Pending, gate?: ClosedGate): Change {
  if (missing) return { phase: "Held", missing, pending };
  if (!pending) return NONE;
  return gate ? { phase: "Gated", pending, gate } : { phase: "Settling", pending };
}

function decodeRollout(text = ""): Rollout {
  const [, by, at, template, causes] = /^(\w+)\.(\d+)\.(\w+)\.(\w+)$/.exec(text) ?? [];
  if (!by || !template || !causes) return NONE;
  return { phase: by === "revert" ? "Reverted" : "Running", by, at: Number(at), template, causes };
}

function decodeSync(text = ""): SyncRequest | undefined {
  const [, word, at] = /^(force|check)\.(\d{1,14})$/.exec(text) ?? [];
  return word ? { force: word === "force", at: Number(at) } : undefined;
}

function decodeSlot(text = ""): Slot {
  const [, word, at, causes] = /^(\w+)\.(\d{1,14})\.(\w+)$/.exec(text) ?? [];
  const phase = (Object.keys(SLOT_WORDS) as HeldSlot["phase"][]).find((each) => SLOT_WORDS[each] === word);
  return phase && causes ? { phase, at: Number(at), causes } : NONE;
}

/**
 * Another manager's labels are no state of ours: they come from live YAML that was exported to Git. Placeholders and
 * links are left out too, since each step makes them anew.
 */
export function decodeState({ labels, foreign }: StoredLabels): State {
  const own = (key: string): string | undefined => (key in foreign ? undefined : labels[key]);
  const baselines = Object.keys(labels).flatMap((key) => {
    const baseline = isIndexLabel(key) && decodeBaseline(own(key));
    return baseline ? [[key, baseline] as const] : [];
  });
  const history = /^[0-9a-z]{1,2}(\.[0-9a-z]{1,9})+$/.exec(own(HISTORY) ?? "")?.[0];
  const [strikes = 0, ...recentRolls] = history?.split(".").map(base36) ?? [];
  const [causes, nodes] = own(CACHED)?.split(".") ?? [];
  return {
    baselines: new Map(baselines),
    change: decodeChange(own(HELD), decodePending(own(PENDING)), decodeGate(own(WAITING))),
    rollout: decodeRollout(own(ROLLING)),
    health: decodeHealth(own(HEALTH)),
    slot: decodeSlot(own(IN_FLIGHT)),
    nodeCopies: { immutable: own(IMMUTABLE), cached: causes && nodes ? { causes, nodes } : undefined },
    approved: own(APPROVED),
    resumed: own(RESUMED),
    sync: decodeSync(own(SYNC)),
    recentRolls,
    strikes,
    links: {},
  };
}

export function stateOf(metadata: Metadata): State {
  return decodeState(storedLabels(metadata));
}

/** Only an index label states its format. Others hold words that users choose, such as a Rollout named `v2-api`. */
export function isNewerFormat({ labels }: StoredLabels): boolean {
  return Object.entries(labels).some(
    ([key, value]) => isIndexLabel(key) && Number(/^v(\d+)-/.exec(value)?.[1]) > FORMAT,
  );
}
