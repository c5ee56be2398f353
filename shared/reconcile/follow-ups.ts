import pMap from "p-map";
import type { Decision } from "../decision/decide.ts";
import type { Observation } from "../facts/observe.ts";
import type { Reads } from "../facts/reads.ts";
import { canonical } from "../fingerprint.ts";
import type { State } from "../record/state.ts";
import { SECOND } from "../time.ts";
import type { Stored } from "./commit.ts";
import type { Context } from "./context.ts";
import type { RerollEvent } from "./event.ts";
import { type Due, eventAbout, inTrace, NOTIFICATION_DUE, WORKLOAD_CHANGED } from "./event.ts";
import { concernsQueues, queueEvents, withNewAuthor } from "./queue-events.ts";

const CONCURRENCY = 8;
const SOON = 5 * SECOND;
/** A timer that is this near may be the very one that has just fired, by a clock that is a little ahead. */
const SKEW = 2 * SECOND;

/** A source that changed while the record was being written may have found no consumer, or nothing to do. */
async function missedChange(reads: Reads, observation: Observation, { next }: Decision): Promise<boolean> {
  const { snapshot, subject, index, sources } = observation;
  const relied = ({ baselines, change, proof }: State): string =>
    canonical([baselines, change, proof.former]);
  const isIndexed = index.every((label) => label in (subject.record?.metadata.labels ?? {}));
  if (isIndexed && relied(snapshot.state) === relied(next)) return false;
  const { namespace } = subject.workload;
  return (
    await pMap(sources, (source) => reads.moved(namespace, source), { concurrency: CONCURRENCY })
  ).includes(true);
}

/** What is due after a decision has been stored. Call it after the last write of the pass. */
export async function followUps(
  context: Context,
  reads: Reads,
  trigger: RerollEvent,
  observation: Observation,
  decision: Decision,
  { status, written }: Stored,
): Promise<Due[]> {
  const { now, state } = observation.snapshot;
  const { workload, record } = observation.subject;
  const comesSoon = status?.due !== undefined && status.due <= now + SOON;
  const at = written && !comesSoon && (await missedChange(reads, observation, decision)) ? now : status?.due;
  const due = (event: Due["event"], time: number | undefined, earlier: number | undefined): Due[] =>
    time === undefined ? [] : [{ event, at: time, repeated: time === earlier && time > now + SKEW }];
  const states = concernsQueues(state, decision.next, trigger) ? [state, decision.next] : [];
  const all = [
    ...due(eventAbout(WORKLOAD_CHANGED, workload), at, record?.status?.due),
    ...due(
      eventAbout(NOTIFICATION_DUE, workload),
      status?.outbox?.notBefore,
      record?.status?.outbox?.notBefore,
    ),
    ...queueEvents(context, workload.namespace, states, written ? withNewAuthor(record?.status, status) : []),
  ];
  return all.map((each) => ({ ...each, event: inTrace(each.event, observation.traces[0], trigger) }));
}
