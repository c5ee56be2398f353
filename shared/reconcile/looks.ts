import type { Step } from "../decision/step-result.ts";
import { type WorkloadRef, workloadId } from "../workloads/workload.ts";

interface Look {
  /** The `tick` before its workload was read. */
  readAt: number;
  /** Its step, or `undefined` if it came to none. */
  done: Promise<Step | undefined>;
}

const idOf = (ref: WorkloadRef): string => `${ref.namespace}/${workloadId(ref)}`;

/**
 * The workloads that this process is reconciling just now. A request that wants one of them waits, and can then take
 * that look's word, or one further look serves all that waited. It only saves reads: the write is conditional anyway.
 */
export class Looks {
  readonly #current = new Map<string, Look>();
  #ticks = 0;

  /** A number that is greater than each earlier one. */
  tick(): number {
    return ++this.#ticks;
  }

  at(ref: WorkloadRef): Look | undefined {
    return this.#current.get(idOf(ref));
  }

  /** Notes a look, and gives the function that ends it. */
  begin(ref: WorkloadRef, readAt: number): (step?: Step) => void {
    let resolve: (step: Step | undefined) => void;
    const done = new Promise<Step | undefined>((settle) => {
      resolve = settle;
    });
    this.#current.set(idOf(ref), { readAt, done });
    return (step) => {
      this.#current.delete(idOf(ref));
      resolve(step);
    };
  }
}
