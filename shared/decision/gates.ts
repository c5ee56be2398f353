import { type GateReason, tagOf } from "../labels/pacing.ts";
import { APPROVED } from "../names.ts";
import { inFlightLimit, windowMistake } from "../pacing/settings.ts";
import { nextOpening, parseWindows } from "../policy/window.ts";
import { breakerEnd } from "./breaker.ts";
import { type Comparison, contentOf, sourcesOf } from "./compare.ts";
import { type Inspection, inspect } from "./decision.ts";
import { owedSince } from "./settle.ts";
import type { DependencyState, Pacing, Pool } from "./snapshot.ts";

/** Why a roll may not happen now. */
export interface Closed {
  reason: GateReason;
  until?: number;
  /** What it waits for, in words. */
  on?: string;
  /** The tag of the workload that it waits for. */
  other?: string | null;
}

type Gate = (state: Comparison, pacing: Pacing, owed: DependencyState[]) => Closed | Inspection | undefined;

const NAMESPACE_POOL = "namespace";
export const INSTALLATION_POOL = "installation";

export function installationPools(
  caps: Partial<Pick<Pacing, "maxInFlight" | "maxInFlightPerNamespace">>,
): Pool[] {
  return [
    { name: NAMESPACE_POOL, limit: caps.maxInFlightPerNamespace ?? -1 },
    { name: INSTALLATION_POOL, limit: caps.maxInFlight ?? -1 },
  ].filter(({ limit }) => limit >= 0);
}

/** The caps that a roll for `owed` counts against. */
export function poolsOf({ evidence }: Comparison, pacing: Pacing, owed: DependencyState[]): Pool[] {
  const ofSources = (evidence.queues ?? []).flatMap(({ source, consumers }) => {
    const text = owed.find((dependency) => dependency.source === source)?.maxInFlight;
    return text ? [{ name: source, limit: inFlightLimit(text, consumers) ?? 1 }] : [];
  });
  return [...ofSources, ...installationPools(pacing)];
}

/** A workload that has the bad value already is not kept from the next. */
const halted: Gate = ({ evidence, flight, waiting }, _pacing, owed) => {
  const sources = sourcesOf(owed.filter((dependency) => dependency.maxInFlight));
  if (sources.length === 0) return undefined;
  if (!evidence.queues) return inspect({ evidence: "queues", sources });
  if (flight) return undefined;
  const culprit = evidence.queues.flatMap((queue) => queue.flights).find(({ state }) => state === "failed");
  if (culprit) return { reason: "Halted", on: culprit.workload, other: culprit.tag };
  const stands = waiting?.content === contentOf(owed) && evidence.queues.every((queue) => queue.culpritGone);
  return stands ? { reason: "Halted", on: "a workload that is gone", other: waiting.other } : undefined;
};

const frozen: Gate = ({ evidence }, pacing) => {
  if (pacing.frozen) return { reason: "Frozen", on: "the workload" };
  if (evidence.namespace === undefined) return inspect("namespace");
  return evidence.namespace?.frozen ? { reason: "Frozen", on: "its namespace" } : undefined;
};

const cronJob: Gate = ({ workload: { blocker } }) =>
  blocker === "Suspended" || blocker === "JobRunning" ? { reason: blocker } : undefined;

const approval: Gate = ({ workload }, pacing, owed) =>
  pacing.approval && workload.labels[APPROVED] !== contentOf(owed)
    ? { reason: "AwaitingApproval" }
    : undefined;

/** The window, the cooldown and the delay, all of which give way to the deadline. */
const schedule: Gate = (state, pacing, owed) => {
  const { now, pending, history, workload, evidence } = state;
  const deadline = owedSince(state, owed) + (pacing.deadline ?? Number.POSITIVE_INFINITY);
  if (now >= deadline) return undefined;

  const lastRoll = Math.max(history?.rolls[0] ?? 0, workload.lastRoll?.at ?? 0);
  const delayed = pacing.delay ? (pending?.since ?? now) + pacing.delay : 0;
  const cooled = Math.max(now, delayed, pacing.cooldown ? lastRoll + pacing.cooldown : 0);
  const text = pacing.window ?? evidence.namespace?.window;
  const windows = text ? parseWindows(text) : undefined;
  if (typeof windows === "string")
    return { reason: "InvalidWindow", on: windowMistake(text ?? "")?.replace(/\.$/, ""), until: deadline };
  const due = windows ? nextOpening(windows, cooled) : cooled;
  if (due <= now) return undefined;
  const until = Math.min(due, deadline);
  if (due > cooled) return { reason: "OutsideWindow", on: text ?? "", until };
  return { reason: due === delayed ? "Delayed" : "CoolingDown", until };
};

const breaker: Gate = ({ history, now }, { circuitBreaker }) => {
  const until = breakerEnd(history);
  return circuitBreaker && now < until ? { reason: "Flapping", until } : undefined;
};

/** A broken workload waits for nobody: those before it are halted until it has the fix. */
const after: Gate = ({ evidence, flight }, pacing, owed) => {
  if (pacing.after.length === 0 || (flight && flight.state !== "first")) return undefined;
  if (!evidence.upstreams) return inspect({ evidence: "upstreams", sources: sourcesOf(owed) });
  const unready = evidence.upstreams.filter(({ ready }) => !ready);
  const first = unready.find(({ cycle }) => cycle) ?? unready[0];
  if (!first) return undefined;
  const on = first.cycle?.join(" → ") ?? first.workload;
  return { reason: first.cycle ? "Cycle" : "After", on, other: tagOf(first.workload) };
};

/** The labels show most full queues. The Leases, which alone are safe from races, show the rest. */
const slot: Gate = (state, pacing, owed) => {
  const { evidence, flight } = state;
  const pools = poolsOf(state, pacing, owed);
  if (pools.length === 0) return undefined;
  const full = pools.find(({ name, limit }) => {
    const others = evidence.queues?.find(({ source }) => source === name)?.flights ?? [];
    const fixGoesFirst = !flight && others.some((each) => each.state === "retry");
    return fixGoesFirst || others.filter((each) => each.state !== "failed").length >= limit;
  });
  if (!full && evidence.fullPool === undefined) return inspect({ evidence: "fullPool", pools });
  const name = full?.name ?? evidence.fullPool;
  if (!name) return undefined;
  if (name === NAMESPACE_POOL) return { reason: "Capped", on: "--max-in-flight-per-namespace" };
  return name === INSTALLATION_POOL
    ? { reason: "Capped", on: "--max-in-flight" }
    : { reason: "Queued", on: name };
};

/** An approval comes before the window, so that it can be given by day. */
const GATES = [halted, frozen, approval, cronJob, schedule, breaker, after, slot];

/** The first gate that is closed to a roll for `owed`. */
export const closedGate: Gate = (state, pacing, owed) => {
  for (const gate of GATES) {
    const closed = gate(state, pacing, owed);
    if (closed) return closed;
  }
  return undefined;
};
