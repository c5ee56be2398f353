import * as z from "zod";
import { splitList } from "../../policy/annotations.ts";
import { tagOf } from "../../state/causes.ts";
import { needsFix } from "../../state/state.ts";
import { ask } from "../questions.ts";
import { sourcesOf } from "../situation.ts";
import type { Gate } from "./gate.ts";

export const AFTER = "reroll.dev/after";

/** Each entry is like `deployment/api`. */
const settings = { after: z.array(z.string()) };

export const order: Gate<typeof settings, "Cycle" | "After"> = {
  settings,
  read: (annotations) => ({ after: [...new Set(splitList(annotations.text(AFTER) ?? ""))] }),
  reasons: {
    Cycle: { words: `… changed, but ${AFTER} goes round in a cycle: §`, warning: true },
    After: { words: "… changed, and waits for § to have it and be healthy" },
  },
  check(situation, owed) {
    // A broken workload waits for nobody: those before it are halted until it has the fix.
    if (situation.pacing.after.length === 0 || needsFix(situation.state)) return undefined;
    const unready = ask(situation, { evidence: "upstreams", sources: sourcesOf(owed) }).filter(
      ({ ready }) => !ready,
    );
    const first = unready.find(({ cycle }) => cycle) ?? unready[0];
    if (!first) return undefined;
    const on = first.cycle?.join(" → ") ?? first.workload;
    return { reason: first.cycle ? "Cycle" : "After", on, other: tagOf(first.workload) };
  },
};
