import { awaitedCluster } from "../decision/gates/after-cluster.ts";
import type { SourceChange, SourceStatus } from "../record/source-record.ts";
import { describeCulprit, SHARED, UNHEALTHY } from "../record/source-record.ts";
import { ABSORB, halts } from "../record/state.ts";
import { conflicts, overlaps } from "../record/values.ts";
import type { Situation } from "./admit.ts";
import type { Consumer } from "./consumer.ts";
import { haltOn } from "./halts.ts";
import { identify, ONE_WRITE } from "./identity.ts";

const MOST_CHANGES = 10;

type Changes = Pick<SourceStatus, "change" | "history">;

/** How a consumer stands with a source. `undefined` where nothing is unfinished. */
export function standingOf(
  { owes, has, slot, turn, gotCopy, state }: Consumer,
  source: string,
): "queued" | "gated" | "failed" | "rolling" | undefined {
  const { change, rollout, health } = state;
  if (owes.length > 0) return turn || change.phase === "Settling" ? "queued" : "gated";
  // `reroll resume` clears a failed workload's slot, but the workload is still failed.
  const isUnsound = has.length > 0 && (health.failure !== undefined || rollout.phase === "Reverted");
  const isOpen =
    rollout.phase !== "None" && rollout.causes.includes(source) && (rollout.by === ABSORB || isUnsound);
  if (!slot && !isOpen)
    return has.length > 0 && (gotCopy || state.kept.includes(source)) ? "gated" : undefined;
  if (health.failure || (slot && halts(slot))) return "failed";
  return rollout.phase === "Running" ? "rolling" : "gated";
}

/** The consumers that a change concerns. */
export function concerned(
  consumers: Consumer[],
  source: string,
  { since, values }: Pick<SourceChange, "since" | "values">,
): Consumer[] {
  return consumers.filter(
    (each) => standingOf(each, source) || (each.gotAt >= since - ONE_WRITE && overlaps(each.has, values)),
  );
}

/** A source's present change with how far it has got, and those before it. */
export function nextChanges(
  { queue, consumers, tally, halts }: Omit<Situation, "promoted">,
  { change: before, history }: Changes,
): Changes {
  const identity = identify(consumers, before);
  const { source } = queue;
  if (!identity || !source) return { change: undefined, history };
  const isSame = identity.since === before?.since && !conflicts(identity.values, before.values);
  const all = concerned(consumers, source, identity);
  const asked = halts.find(
    ({ asked, ended, values }) => asked && !ended && overlaps(values, identity.values),
  );
  if (isSame && all.length === 0 && before.state === "done" && !asked) return { change: before, history };

  const standings = all.map((each) => standingOf(each, source));
  const [done = 0, rolling = 0, queued = 0, failed = 0] = [undefined, "rolling", "queued", "failed"].map(
    (standing) => standings.filter((each) => each === standing).length,
  );
  const holding = all.map((each) => haltOn(each, halts)).find(Boolean) ?? asked;
  const halt = holding ?? halts.find(({ ended, values }) => !ended && overlaps(values, identity.values));
  const gates = all.map(({ state }) => state.change.gate);
  const fromAfar = gates.find((gate) => gate?.reason === "Halted" && gate.other === SHARED + queue.name);
  const flawed = gates.find((gate) => gate?.reason === "Malformed" && gate.other === source);
  const setting = all.find(({ turn }) => turn?.queue === queue.name)?.turn?.waves;
  const [slowest] = all
    .flatMap(({ owes }) => (setting ? owes : []))
    .map((value) => tally.waveOf(value, setting))
    .sort((a, b) => a.wave - b.wave || b.waves - a.waves);
  const earlier = isSame ? before : { wave: 1, waves: 1 };
  const { wave, waves } = slowest ?? {
    wave: done + rolling + failed === all.length ? earlier.waves : earlier.wave,
    waves: earlier.waves,
  };
  const state =
    ((holding || fromAfar) && "halted") ||
    (failed > 0 && "failed") ||
    (rolling + queued > 0 && "rolling") ||
    (done < all.length && "waiting") ||
    (done > 0 ? "done" : "withdrawn");
  const change: SourceChange = {
    ...identity,
    ...{ state, total: all.length, done, rolling, queued, failed, wave, waves },
    haltedBy: halt ? describeCulprit(halt, queue.namespace) : fromAfar?.on?.replace(UNHEALTHY, ""),
    cause: halt?.cause ?? flawed?.on,
    waitsFor: all.map((each) => awaitedCluster(each.state, source)).find(Boolean),
  };
  // A value that nobody got, as in a burst of edits, is no part of the history.
  if (isSame || !before || before.done + before.rolling + before.failed === 0) return { change, history };
  const wasOpen = before.state === "rolling" || before.state === "waiting";
  const ended: SourceChange = {
    ...before,
    values: [],
    told: [],
    state: wasOpen ? "superseded" : before.state,
  };
  return { change, history: [ended, ...history].slice(0, MOST_CHANGES) };
}

/** How a change stands, in words. */
export function describeProgress({
  state,
  done,
  total,
  wave,
  waves,
  failed,
  haltedBy,
  cause,
  waitsFor,
}: SourceChange): string {
  const count = `${done} of ${total} consumers are done`;
  const why = cause ? ` (${cause})` : "";
  return {
    rolling: `${count}, in wave ${wave} of ${waves}`,
    waiting: `${count}, and the rest ${waitsFor ? `wait for cluster ${waitsFor}` : `wait or keep their older values${why}`}`,
    halted: `${count}. It is halted by ${haltedBy}${why}`,
    failed: `${count}, and ${failed} failed${why}`,
    done: count,
    withdrawn: "it was taken back before any consumer got it",
    superseded: `${count}. A newer value took its place`,
  }[state];
}
