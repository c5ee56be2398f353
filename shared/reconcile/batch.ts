import { LONGEST_WAIT } from "../decision/settle.ts";
import { SECOND } from "../time.ts";
import { type Context, hasOneQueue } from "./context.ts";
import type { RerollEvent } from "./event.ts";
import { Lanes } from "./lanes.ts";
import { type Batch, runRound } from "./round.ts";
import { Agenda, type Task } from "./tasks.ts";

const LONGEST_WAIT_WHEN_STOPPING = 3 * SECOND;

export type BatchResult = Pick<Batch, "unfinished" | "pending">;

/**
 * The one loop. It works through each namespace's tasks in rounds, and sees short waits through. One workload's failure
 * is its own: it is returned, and the others go on.
 *
 * @example
 * const { unfinished } = await runBatch(context, event, [{ job: "list", kind, namespace: "shop" }]);
 */
export async function runBatch(context: Context, event: RerollEvent, tasks: Task[]): Promise<BatchResult> {
  const { api, stopping } = context;
  const [agenda, lanes] = [new Agenda(hasOneQueue(context)), new Lanes()];
  const batch: Batch = {
    context,
    event,
    agenda,
    lanes,
    sightings: new Map(),
    unfinished: [],
    pending: new Set(),
  };
  for (const task of tasks) agenda.add(task);

  for (let deadline = Number.POSITIVE_INFINITY; ; ) {
    const now = api.now();
    for (const lane of agenda.lanesDue(now))
      if (lanes.isOpen(lane)) lanes.run(lane, runRound(batch, lane, agenda.take(lane, now)));
    const next = agenda.nextDue(now);
    if (lanes.idle) {
      deadline = Math.min(deadline, now + (stopping.aborted ? LONGEST_WAIT_WHEN_STOPPING : LONGEST_WAIT));
      if (next > deadline)
        return { unfinished: [...batch.unfinished, ...agenda.remaining], pending: batch.pending };
    }
    if (lanes.resting) context.onRest(event);
    await lanes.change(Math.min(next - now, LONGEST_WAIT), stopping.aborted ? undefined : stopping);
  }
}
