import { ask } from "../questions.ts";
import { contentOf, sourcesOf } from "../situation.ts";
import type { Gate } from "./gate.ts";

/** Another consumer of a source with `reroll.dev/max-in-flight` has failed on its value. */
export const halt: Gate<Record<never, never>, "Halted"> = {
  settings: {},
  read: () => ({}),
  reasons: {
    Halted: { words: "… changed, but its rollout is halted, since § did not get healthy", warning: true },
  },
  check(situation, owed) {
    const sources = sourcesOf(owed.filter((dependency) => dependency.maxInFlight));
    if (sources.length === 0) return undefined;
    const queues = ask(situation, { evidence: "queues", sources });
    const { slot, change } = situation.state;
    // A workload that has the bad value already is not kept from the next.
    if (slot.phase !== "None") return undefined;
    const culprit = queues.flatMap((queue) => queue.flights).find(({ state }) => state === "failed");
    if (culprit) return { reason: "Halted", on: culprit.workload, other: culprit.tag };
    const stands = change.gate?.content === contentOf(owed) && queues.every((queue) => queue.culpritGone);
    return stands
      ? { reason: "Halted", on: "a workload that is gone", other: change.gate?.other }
      : undefined;
  },
};
