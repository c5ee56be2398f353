import { fingerprint } from "../fingerprint.ts";
import { SECOND } from "../time.ts";

const GATE_REASONS = [
  "Halted",
  "Frozen",
  "AwaitingApproval",
  "InvalidWindow",
  "OutsideWindow",
  "CoolingDown",
  "Delayed",
  "Suspended",
  "JobRunning",
  "Flapping",
  "Cycle",
  "After",
  "Queued",
  "Capped",
] as const;
export type GateReason = (typeof GATE_REASONS)[number];

/** The value of `reroll.dev/waiting`: a gate keeps a pending roll back. */
export interface Waiting {
  reason: GateReason;
  /** Stands for the values that are waiting. An approval names it. */
  content: string;
  /** The pod template's fingerprint and the second, when that content was first found waiting. */
  template: string;
  at: number;
  /** The second by which the gate opens, if time alone opens it. */
  until: number | null;
  /** The `tagOf` the workload that it waits for. */
  other: string | null;
}

/** The value of `reroll.dev/in-flight`: a roll that counts against a cap, until the workload is healthy. */
export interface Flight {
  /** `retry` is the roll after a failed one. */
  state: "first" | "retry" | "failed";
  at: number;
  /** The sources with `reroll.dev/max-in-flight` that it was for. */
  causes: string;
}

/** The value of `reroll.dev/history`. */
export interface History {
  /** How many rolls in a row the circuit breaker has found too frequent. */
  strikes: number;
  /** The last few rolls, latest first. */
  rolls: number[];
}

export const NO_CAUSES = "none";

export function tagOf(text: string): string {
  return fingerprint(text, 6);
}

export function formatWaiting({ reason, content, template, at, until, other }: Waiting): string {
  const seconds = [Math.floor(at / SECOND), Math.ceil((until ?? 0) / SECOND)].map((each) =>
    each.toString(36),
  );
  return [reason, content, template, ...seconds, other ?? "0"].join(".");
}

export function parseWaiting(value: string | undefined): Waiting | undefined {
  const [, word, content, template, at = "", until = "", other = "0"] =
    /^(\w+)\.(\w+)\.(\w+)\.([0-9a-z]{1,8})\.([0-9a-z]{1,8})\.(\w+)$/.exec(value ?? "") ?? [];
  const reason = GATE_REASONS.find((each) => each === word);
  if (!reason || !content || !template) return undefined;
  const time = (text: string): number => Number.parseInt(text, 36) * SECOND;
  return {
    reason,
    content,
    template,
    at: time(at),
    until: time(until) || null,
    other: other === "0" ? null : other,
  };
}

export function formatFlight({ state, at, causes }: Flight): string {
  return `${state}.${at}.${causes}`;
}

export function parseFlight(value: string | undefined): Flight | undefined {
  const [, state, at, causes] = /^(\w+)\.(\d{1,14})\.(\w+)$/.exec(value ?? "") ?? [];
  if (state !== "first" && state !== "retry" && state !== "failed") return undefined;
  return causes ? { state, at: Number(at), causes } : undefined;
}

export function formatHistory({ strikes, rolls }: History): string {
  return [strikes, ...rolls].map((each) => each.toString(36)).join(".");
}

export function parseHistory(value: string | undefined): History | undefined {
  if (!value || !/^[0-9a-z]{1,2}(\.[0-9a-z]{1,9})+$/.test(value)) return undefined;
  const [strikes = 0, ...rolls] = value.split(".").map((part) => Number.parseInt(part, 36));
  return { strikes, rolls };
}
