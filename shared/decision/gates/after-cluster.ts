import { needsFix, type State } from "../../record/state.ts";
import { queuesOf, valuesOf } from "../queues.ts";
import type { Gate } from "./gate.ts";

type Reason = "AwaitingCluster" | "CannotCompare";

/** The cluster for which a workload's change to a source waits, if it does. */
export function awaitedCluster({ change: { gate } }: State, source: string): string | undefined {
  return gate?.other === source ? gate.cluster : undefined;
}

/** The same values have to pass in another cluster first. The source's record asks that one, once for all its consumers. */
export const afterCluster: Gate<Record<never, never>, Reason> = {
  settings: {},
  read: () => ({}),
  reasons: {
    AwaitingCluster: { words: "… changed, and waits for §" },
    CannotCompare: { words: "… changed, and waits for §", warning: true },
  },
  check(facts, owed) {
    // One that is broken has nothing to lose.
    if (needsFix(facts.state)) return undefined;
    for (const dependency of owed.filter((each) => each.afterCluster && facts.changed.includes(each))) {
      const { source, afterCluster: cluster } = dependency;
      const queue = queuesOf(facts, owed, dependency).find(({ name }) => name === source);
      const after = queue?.after?.cluster === cluster ? queue?.after : undefined;
      const isOpen = queue?.unseen
        ? !queue.unreadable && !awaitedCluster(facts.state, source)
        : valuesOf(facts, dependency).every((value) => after?.cleared.includes(value));
      if (isOpen) continue;
      const on = [`cluster ${cluster}`, after?.why].filter(Boolean).join(", ");
      return {
        reason: after?.trouble ? "CannotCompare" : "AwaitingCluster",
        on,
        other: source,
        cluster,
      };
    }
    return undefined;
  },
};
