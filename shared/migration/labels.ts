import { fingerprint } from "../fingerprint.ts";
import { type Metadata, owns, type StringMap } from "../kube/metadata.ts";
import { FIELD_MANAGER } from "../names.ts";
import { isIndexLabel } from "../record/index-labels.ts";
import type { Requests } from "../record/requests.ts";
import {
  type Baseline,
  type Change,
  failureSchema,
  type Health,
  INHERITED,
  NONE,
  type Rollout,
  type Slot,
  type State,
  UNJUDGED,
} from "../record/state.ts";
import { SECOND } from "../time.ts";

// Label format 1, in which version 0.1 kept a workload's state on the workload. A label that cannot be read counts as absent.

const PREFIX = "reroll.dev/";
/** Anybody could write these. */
const REQUESTS = ["approved", "resumed", "sync"].map((name) => PREFIX + name);
const MARKERS = [
  "pending",
  "rolling",
  "health",
  "held",
  "waiting",
  "in-flight",
  "history",
  "rollout",
  "immutable",
  "cached",
].map((name) => PREFIX + name);
/** The field manager of an approval was this and the user's name. */
const APPROVER = "reroll-command:";

const STRATEGIES: StringMap = { roll: "rollout", revert: "rollout", job: "run-job" };
const SLOTS = { first: "Taken", retry: "Retaken", failed: "Failed" } as const;
const HEALTH = { starting: "Starting", paused: "Paused", soaking: "Soaking", failed: "Failed" } as const;

const base36 = (text = ""): number => Number.parseInt(text, 36) || 0;
const lookUp = <T>(table: Record<string, T>, word = ""): T | undefined =>
  Object.hasOwn(table, word) ? table[word] : undefined;

export function isOldLabel(key: string): boolean {
  return isIndexLabel(key) || MARKERS.includes(key) || REQUESTS.includes(key);
}

function managersOf({ managedFields }: Metadata, key: string): string[] {
  return managedFields
    .filter((entry) => owns(entry, "metadata", "labels", key))
    .map(({ manager }) => manager);
}

/** The labels that reroll put on a workload. Another manager's come from live YAML that was exported to Git, and are no state. */
export function oldLabelsOn(metadata: Metadata): StringMap {
  const isOurs = (key: string): boolean => {
    const managers = managersOf(metadata, key);
    return REQUESTS.includes(key) || managers.length === 0 || managers.includes(FIELD_MANAGER);
  };
  return Object.fromEntries(
    Object.entries(metadata.labels).filter(([key]) => isOldLabel(key) && isOurs(key)),
  );
}

/** Whether these labels hold any state, as opposed to having been wiped. */
export function holdsState(labels: StringMap): boolean {
  return Object.keys(labels).some((key) => !REQUESTS.includes(key));
}

/** `BASIS.DIGEST-KEYS`, perhaps with `-DOUBT`. */
export function decodeBaseline(text = ""): (Baseline & { doubtBefore: number | undefined }) | undefined {
  const [, basis, digest, keyCount, doubt] =
    /^([^.]+)\.([0-9a-f]{32})-(\d+)(?:-([0-9a-z]{1,8}))?$/.exec(text) ?? [];
  const doubtBefore = base36(doubt) * SECOND || undefined;
  return basis && digest ? { basis, digest, keyCount: Number(keyCount), doubtBefore } : undefined;
}

/** Four hex digits for each source, or `all` for more than seven. */
function decodeCauses(text: string | undefined, sources: string[]): string[] {
  const tags: string[] = text?.match(/.{4}/g) ?? [];
  return sources.filter((source) => text === "all" || tags.includes(fingerprint(source, 4)));
}

/** `pending` is `SINCE.SETTLING_SINCE.CAUSES.SETTLE`, and `waiting` is `REASON.CONTENT.TEMPLATE.FOUND.UNTIL.OTHER`. */
function decodeChange(label: (name: string) => string, sources: string[]): Change {
  const [, since, settlingSince, causes, settle] =
    /^(\d{1,14})\.(\d{1,14})\.(\w+)\.([0-9a-z]{1,6})$/.exec(label("pending")) ?? [];
  const pending = causes
    ? {
        since: Number(since),
        settlingSince: Number(settlingSince),
        causes: decodeCauses(causes, sources),
        settle: base36(settle),
      }
    : undefined;
  if (label("held")) return { phase: "Held", missing: label("held"), pending };
  const [, reason, content, template, , until, other] =
    /^(\w+)\.(\w+)\.(\w+)\.([0-9a-z]{1,8})\.([0-9a-z]{1,8})\.(\w+)$/.exec(label("waiting")) ?? [];
  if (!pending) return NONE;
  if (!reason || !content || !template) return { phase: "Settling", pending };
  return {
    phase: "Gated",
    pending: { ...pending, template },
    gate: {
      reason,
      content,
      until: base36(until) * SECOND || undefined,
      other: reason === "Halted" ? INHERITED : other === "0" ? undefined : other,
    },
  };
}

/** `BY.AT.TEMPLATE.CAUSES`. The first release took this label off before the roll gave up its slot. */
function decodeRollout(text: string, slot: Slot, sources: string[]): Rollout {
  const [, by, at, template, causes] = /^(\w+)\.(\d{1,14})\.(\w+)\.(\w+)$/.exec(text) ?? [];
  if (by && template)
    return {
      phase: by === "revert" ? "Reverted" : "Running",
      by: lookUp(STRATEGIES, by) ?? by,
      at: Number(at),
      template,
      causes: decodeCauses(causes, sources),
    };
  if (slot.phase === "None") return NONE;
  return {
    phase: "Running",
    by: "rollout",
    at: slot.at,
    template: "",
    causes: slot.causes.length > 0 ? slot.causes : sources,
  };
}

/** `PHASE.AT.CAUSES`. */
function decodeSlot(text: string, sources: string[]): Slot {
  const [, word, at, causes] = /^(\w+)\.(\d{1,14})\.(\w+)$/.exec(text) ?? [];
  const phase = lookUp(SLOTS, word);
  return phase ? { phase, at: Number(at), causes: decodeCauses(causes, sources) } : NONE;
}

/** `PHASE.TIME-SOAK.DOWN-BROKEN-CRASHING-FAILED`, and for a failure `.KIND.COUNT-TOTAL-CODE-EXCUSED`. */
function decodeHealth(text: string): Health {
  const [word, times = "", counts = "", cause, details = ""] = text.split(".");
  const phase = lookUp(HEALTH, word);
  const kind = failureSchema.shape.kind.safeParse(cause).data;
  if (!phase || (phase === "Failed") !== Boolean(kind) || /[0-9a-z]{9}/i.test(text)) return UNJUDGED;
  const [time = 0, soak = 0] = times.split("-").map(base36);
  const [down = 0, broken = 0, crashing = 0, failed] = counts.split("-").map(base36);
  const [count = 0, total = 0, exitCode = 0, excused] = details.split("-").map(base36);
  return {
    phase,
    time: time * SECOND,
    soak: soak * SECOND,
    before: { down, broken, crashing, failed: Boolean(failed) },
    failure: kind && { kind, count, total, exitCode, excused: Boolean(excused) },
  };
}

/** What the labels say beside the baselines. They name sources by a hash, so `sources` has to list all that they can mean. */
export function decodeLabels(
  labels: StringMap,
  sources: string[],
  workload: Metadata | undefined,
): {
  regions: Omit<State, "baselines" | "timelines" | "brought" | "proof" | "template" | "lastRollAt">;
  requests: Requests;
  via: string | undefined;
} {
  const label = (name: string): string => labels[PREFIX + name] ?? "";
  const slot = decodeSlot(label("in-flight"), sources);
  const history = /^[0-9a-z]{1,2}(\.[0-9a-z]{1,9})+$/.exec(label("history"))?.[0];
  const [strikes = 0, ...recentRolls] = history?.split(".").map(base36) ?? [];
  const [immutable = [], cached = []] = ["immutable", "cached"].map((name) =>
    decodeCauses(label(name).split(".")[0], sources),
  );
  const change = decodeChange(label, sources);
  const at = change.pending?.since ?? 1;
  const [manager] = workload ? managersOf(workload, `${PREFIX}approved`) : [];
  const [, sync, syncAt] = /^(force|check)\.(\d{1,14})$/.exec(label("sync")) ?? [];
  return {
    regions: {
      change,
      rollout: decodeRollout(label("rolling"), slot, sources),
      health: decodeHealth(label("health")),
      slot,
      kept: [],
      passed: [],
      // The nodes are named by a hash too, so any node counts.
      nodeCopies: {
        ...(immutable.length > 0 && { immutable }),
        ...(cached.length > 0 && { cached: { causes: cached } }),
      },
      recentRolls,
      strikes,
    },
    requests: {
      ...(label("approved") && {
        approval: { content: label("approved"), by: manager?.replace(APPROVER, ""), at },
      }),
      ...(label("resumed") && { resume: { sources: decodeCauses(label("resumed"), sources), at } }),
      ...(sync && { sync: { force: sync === "force", at: Number(syncAt) } }),
    },
    via: label("rollout") || undefined,
  };
}
