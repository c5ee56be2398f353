import { afterCluster } from "../decision/gates/after-cluster.ts";
import type { Options } from "../facts/cluster.ts";
import { canonical } from "../fingerprint.ts";
import { lastRolled, type RecordStatus } from "../record/record.ts";
import { INSTALLATION, SHARED } from "../record/source-record.ts";
import type { QueueRef } from "../record/source-store.ts";
import type { State } from "../record/state.ts";
import { ABSORB } from "../record/state.ts";
import type { Context } from "./context.ts";
import type { Due, RerollEvent } from "./event.ts";
import { CHANGE_DUE } from "./event.ts";

/** Whether a decision leaves something that a schedule has to see. That a change has begun to settle is not worth its calls. */
export function concernsQueues(before: State, after: State, trigger: RerollEvent): boolean {
  // Nothing else looks at a workload that waits for its turn, so each look makes sure that its schedule is alive.
  const { turn, reason = "" } = after.change.gate ?? {};
  if ((turn || reason in afterCluster.reasons) && trigger.type !== CHANGE_DUE) return true;
  const seen = ({
    change: { phase, gate, values },
    slot,
    brought,
    rollout,
    health,
    kept,
    nodeCopies,
  }: State): string =>
    canonical([
      phase === "Gated" || phase === "Held" ? [phase, gate?.reason, gate?.turn, values] : null,
      [slot, brought, rollout.phase, health.failure, kept, nodeCopies.cached?.causes],
    ]);
  const hasSettled = before.change.phase === "Settling" && after.change.phase === "None";
  return seen(before) !== seen(after) || hasSettled;
}

/** The sources of which a late audit record has changed the author of a change that was known already. */
export function withNewAuthor(before: RecordStatus | undefined, after: RecordStatus | undefined): string[] {
  if (!before || !after) return [];
  const lastChange = (
    { dependencies, rolls }: RecordStatus,
    source: string,
  ): [string | undefined, string | undefined] => {
    const { owed, digest } = dependencies.find((each) => each.source === source) ?? {};
    return [owed?.digest ?? digest, (owed ?? lastRolled(rolls, source))?.actor];
  };
  return after.dependencies
    .map(({ source }) => source)
    .filter((source) => {
      const [[digest, actor], [digestNow, actorNow]] = [
        lastChange(before, source),
        lastChange(after, source),
      ];
      return digest === digestNow && actor !== actorNow;
    });
}

/** An event for each SourceRecord that a workload in any of these states has a part in, and for those of `more` sources. */
export function queueEvents(
  { api, options }: Pick<Context, "api" | "options">,
  namespace: string,
  states: State[],
  more: string[] = [],
): Due[] {
  if (options.dryRun) return [];
  const sources = states.flatMap(({ change, slot, rollout, kept, nodeCopies }) => [
    ...kept,
    ...(nodeCopies.cached?.causes ?? []),
    ...Object.keys(change.values ?? {}),
    ...(slot.phase === "None" ? [] : slot.causes),
    ...(rollout.phase === "Reverted" || (rollout.phase !== "None" && rollout.by === ABSORB)
      ? rollout.causes
      : []),
  ]);
  const usesCaps = states.some(
    ({ slot, change }) => slot.phase !== "None" || change.gate?.turn?.queue === INSTALLATION,
  );
  const refs = queuesFor(options, namespace, [...sources, ...more, ...(usesCaps ? [INSTALLATION] : [])]);
  return refs.map((data) => ({ event: { type: CHANGE_DUE, data }, at: api.now() }));
}

/** The SourceRecords of some sources of a namespace and, if `INSTALLATION` is among those, that of any caps. */
export function queuesFor(options: Options, namespace: string, sources: string[]): QueueRef[] {
  const { keyNamespace, sharedSources, maxInFlight, maxInFlightPerNamespace } = options;
  return [...new Set(sources)].flatMap((source) => {
    if (source === INSTALLATION)
      return maxInFlight || maxInFlightPerNamespace ? { namespace: keyNamespace, source } : [];
    const isShared = sharedSources?.some((each) => each.source === source);
    return [
      { namespace, source },
      ...(isShared ? [{ namespace: keyNamespace, source: SHARED + source }] : []),
    ];
  });
}
