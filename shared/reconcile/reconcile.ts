import type { Decision } from "../decision/decide.ts";
import { factsOf } from "../decision/facts.ts";
import { decideWithEvidence } from "../facts/evidence.ts";
import { describeKept } from "../facts/kept-brakes.ts";
import { firstMistakes, OverLimit } from "../facts/limits.ts";
import { predecessors } from "../facts/neighbours.ts";
import { type Observation, observe } from "../facts/observe.ts";
import type { Reads } from "../facts/reads.ts";
import { checkReload } from "../facts/reload-check.ts";
import { readSubject } from "../facts/subject.ts";
import type { Tracked } from "../facts/tracked.ts";
import { hasStatus, isLostRace } from "../kube/api-error.ts";
import { sourceId } from "../sources/source.ts";
import { pollAt } from "../time.ts";
import { traceIn } from "../trace.ts";
import { type Acted, act } from "./act.ts";
import { commit, type Stored } from "./commit.ts";
import type { Context } from "./context.ts";
import { type Due, eventAbout, type RerollEvent, SOURCE_CHANGED, WORKLOAD_CHANGED } from "./event.ts";
import { followUps } from "./follow-ups.ts";
import { keepPins } from "./keep-pins.ts";
import { afterRefusal, afterRefusedRecord, refusalOf } from "./refusals.ts";
import { journalFailure, report, sendEvents, warnAbout } from "./report.ts";

/** One workload's pass, once its pod template has been seen to. */
export interface Pass {
  decision: Decision;
  /** Does the rest, which can wait for the other workloads' patches. It resolves to what is due. */
  finish(): Promise<Due[]>;
}

/** The pass has come upon a change that calls for a roll. A freeze from just before that change may be missing from what it has read. */
export class ReadAgain extends Error {}

/**
 * Read, decide, act: for one workload. It and `finish` reject with a lost race if somebody else wrote first. Unless this is
 * `again`, it can reject with `ReadAgain`.
 */
export async function reconcile(
  context: Context,
  reads: Reads,
  trigger: RerollEvent,
  tracked: Tracked,
  { forced = false, again = false } = {},
): Promise<Pass | undefined> {
  const observation = await read(context, reads, trigger, tracked);
  if (!observation) return undefined;
  const { snapshot } = observation;
  const interlude = whilePodIsMissing(observation);
  if (interlude) return interlude;
  if (forced) snapshot.requests.sync = { force: true, at: snapshot.now };

  let decided = await decideWithEvidence(context, reads, observation);
  if (decided.action === "roll" && !forced && !again && !wasKnown(observation, decided)) {
    // A host that limits its calls could run out in the second reading each time. There, the record carries the change over.
    if (context.admits(Number.POSITIVE_INFINITY)) throw new ReadAgain();
    snapshot.evidence.early = true;
    decided = await decideWithEvidence(context, reads, observation);
  }
  const acted = await actOn(context, reads, trigger, observation, decided);
  if (!acted) return undefined;
  const { decision } = acted;
  const store = (): Promise<Stored | undefined> =>
    commit(context, reads, observation, acted).catch(async (error: unknown) => {
      journalFailure(context, trigger, observation, decision, error);
      // A quota, or a namespace that is being deleted, would refuse a quick retry too.
      if (isLostRace(error) || !hasStatus(error, 400, 403, 422) || error.lacksPermission) throw error;
      await warnAbout(
        context,
        tracked.workload,
        "RecordRefused",
        `reroll cannot write its record, and restarts nothing until it can. ${error.message}`,
      );
      return undefined;
    });

  // A roll of the template has committed with its patch. Its Event comes before its record, so that a crash loses neither.
  // Any other decision commits with its record.
  const inTemplate = acted.patched || decision.caughtUp;
  const committed = inTemplate ? undefined : await store();
  const finish = async (): Promise<Due[]> => {
    if (!acted.refused && (inTemplate || committed)) await sendEvents(context, observation, decision);
    const stored = inTemplate ? await store() : committed;
    if (!stored) return afterRefusedRecord(trigger, observation, decision);
    if (!acted.refused) report(context, trigger, observation, decision, stored.milestones);
    if (stored.status && !inTemplate) await keepPins(context, reads, trigger, observation, decision);
    return followUps(context, reads, trigger, observation, decision, stored);
  };
  return { decision, finish };
}

/** Whether the event or the record shows that a cause of a roll was there before the pass read any setting. */
function wasKnown({ subject, snapshot }: Observation, { sources }: Decision): boolean {
  const recorded = subject.memory?.status.sourceVersions;
  const waiting = snapshot.state.change.pending?.causes ?? [];
  return snapshot.dependencies
    .filter(({ source }) => sources.includes(source))
    .some(
      ({ source, version, step }) =>
        waiting.includes(source) || [step?.to, recorded?.[source]].includes(version),
    );
}

/**
 * What an operator's pods consume is known only from them. While the only one that reads a source is being replaced, a
 * decision would forget that source. So none is made until the pod is back, or overdue.
 */
function whilePodIsMissing({ subject: { workload, record }, snapshot }: Observation): Pass | undefined {
  const { now, state, pacing, dependencies } = snapshot;
  const since = record?.status?.due ?? 0;
  const isShort =
    workload.kind.ownsPods && pacing.existing < pacing.desired && now < since + pacing.progressDeadline;
  const sources = Object.keys(state.baselines).filter(
    (source) => !dependencies.some((each) => each.source === source),
  );
  if (!isShort || sources.length === 0) return undefined;
  return {
    decision: { action: "skip", reason: "Rolling", sources, next: state, effects: [] },
    finish: async () => [
      { event: eventAbout(WORKLOAD_CHANGED, workload), at: Math.ceil(pollAt(now, since)) },
    ],
  };
}

/** Reads the workload's sources, and reports the mistakes in its settings. */
async function read(
  context: Context,
  reads: Reads,
  trigger: RerollEvent,
  tracked: Tracked,
): Promise<Observation | undefined> {
  const { workload, record } = tracked;
  const { type, data } = trigger;
  const trace = traceIn(trigger.traceparent);
  const phase = record?.status?.change?.phase;
  // The gates will probably need the workload's namespace and reroll's own. Start the one call that reads both.
  if (phase || type === SOURCE_CHANGED) reads.namespaces.withHome(workload.namespace).catch(() => undefined);
  const from = data.namespace === workload.namespace ? undefined : data.namespace;
  try {
    const observation = await observe(context, reads, await readSubject(context, reads, tracked), {
      trace,
      news:
        type === SOURCE_CHANGED
          ? // Who writes in another namespace is not for this one to know.
            {
              source: sourceId({ ...data, from }),
              writes: (!from && data.writes) || [],
              step: data.step,
              trace,
            }
          : undefined,
    });
    const { snapshot, mistakes, subject, contents } = observation;
    if (snapshot.optIn.enabled && snapshot.pacing.after.length > 0)
      mistakes.push(...(await predecessors(context, reads, subject)).mistakes);
    for (const mistake of firstMistakes(mistakes))
      await warnAbout(context, workload, "InvalidAnnotation", mistake);
    observation.reload = await checkReload(context, reads, observation);
    if (observation.reload?.problem)
      await warnAbout(
        context,
        workload,
        "CannotReload",
        `A change restarts the pods in place of a reload, since ${observation.reload.problem}.`,
      );
    for (const kept of snapshot.optIn.enabled ? firstMistakes(describeKept(subject.brakes, contents)) : [])
      await warnAbout(context, workload, "SettingKept", kept);
    return observation;
  } catch (error) {
    if (!(error instanceof OverLimit)) throw error;
    await warnAbout(context, workload, "OverLimit", error.message);
    return undefined;
  }
}

/** Where the cluster says no, that is new evidence, and it decides again. Resolves to `undefined` if the workload has gone. */
async function actOn(
  context: Context,
  reads: Reads,
  trigger: RerollEvent,
  observation: Observation,
  decision: Decision,
): Promise<Acted | undefined> {
  const { snapshot, subject } = observation;
  try {
    return await act(context, reads, observation, decision);
  } catch (error) {
    journalFailure(context, trigger, observation, decision, error);
    if (hasStatus(error, 404)) return undefined;
    const refusal = refusalOf(subject.workload, decision, error);
    if (!refusal) throw error;
    await warnAbout(context, subject.workload, refusal.reason, refusal.message);
    if (decision.action !== "roll")
      return {
        decision: afterRefusal(factsOf(snapshot), decision),
        workload: subject.workload,
        refused: true,
      };
    snapshot.evidence.refused = true;
    return actOn(context, reads, trigger, observation, await decideWithEvidence(context, reads, observation));
  }
}
