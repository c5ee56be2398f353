import { awaitedCluster } from "../decision/gates/after-cluster.ts";
import { fingerprint } from "../fingerprint.ts";
import type { SourceChange, SourceStatus } from "../record/source-record.ts";
import { describeCulprit, SHARED, UNHEALTHY } from "../record/source-record.ts";
import { ABSORB, halts } from "../record/state.ts";
import { conflicts, overlaps } from "../record/values.ts";
import { SECOND } from "../time.ts";
import type { Situation } from "./admit.ts";
import type { Consumer } from "./consumer.ts";
import { presentValues } from "./consumer.ts";
import { haltOn } from "./halts.ts";

const MOST_CHANGES = 10;
const MOST_VALUES = 200;
const MOST_KEYS = 20;
/** The consumers of one write find it within this time of one another. */
export const ONE_WRITE = 2 * SECOND;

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

function onlyAuthor(changes: Pick<SourceChange, "actor">[]): string | undefined {
  const [first, ...others] = new Set(changes.map(({ actor }) => actor));
  return others.length === 0 ? first : undefined;
}

/** The change that the consumers' latest values belong to: the one `before`, or a new one. */
function identify(
  consumers: Consumer[],
  before: SourceChange | undefined,
):
  | Pick<
      SourceChange,
      "id" | "since" | "values" | "keys" | "actor" | "manager" | "trace" | "told" | "promoted"
    >
  | undefined {
  const present = presentValues(consumers);
  const from = before?.since ?? Math.max(0, ...present.values()) - ONE_WRITE;
  const fresh = [...present].filter(([value, at]) => at >= from && !before?.values.includes(value));
  if (fresh.length === 0) {
    // An audit record can come after the change was found.
    const waiting = consumers.flatMap(
      ({ owes, change }) => (before && overlaps(owes, before.values) && change) || [],
    );
    const isStillNamed = consumers.some(({ change }) => change?.actor === before?.actor);
    return before && (waiting.length > 0 || !isStillNamed)
      ? { ...before, actor: onlyAuthor(waiting) }
      : before;
  }
  const [added, times] = [fresh.map(([value]) => value), fresh.map(([, at]) => at)];
  const same =
    before && Math.max(...times) <= before.since + ONE_WRITE && !conflicts(before.values, added)
      ? before
      : undefined;
  const owed = new Set(consumers.flatMap(({ owes }) => owes));
  const carried = [...present.keys()].filter((value) => owed.has(value));
  const values = [...new Set([...(same?.values ?? []), ...added, ...carried])].sort().slice(0, MOST_VALUES);
  const told = consumers
    .filter(({ owes, has }) => overlaps([...owes, ...has], added))
    .flatMap(({ change }) => change ?? []);
  const keys = new Set([same, ...told].flatMap((each) => each?.keys?.split(", ") ?? []));
  return {
    id: fingerprint(values, 10),
    since: same?.since ?? Math.min(...times),
    values,
    keys: [...keys].sort().slice(0, MOST_KEYS).join(", ") || undefined,
    actor: told.length > 0 ? onlyAuthor(told) : same?.actor,
    manager: told.find(({ manager }) => manager)?.manager ?? same?.manager,
    trace: same?.trace ?? told.find(({ trace }) => trace)?.trace,
    told: same?.told ?? [],
    promoted: same?.promoted,
  };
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
