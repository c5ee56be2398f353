import * as z from "zod";
import { parseBoolean } from "../../policy/annotations.ts";
import { ask } from "../questions.ts";
import type { Gate } from "./gate.ts";

/** An annotation or a label, on a workload or its namespace. */
export const FROZEN = "reroll.dev/frozen";

const settings = { frozen: z.boolean() };

export const freeze: Gate<typeof settings, "Frozen"> = {
  settings,
  read(annotations) {
    const label = annotations.labels[FROZEN];
    const stated = annotations.value(FROZEN, parseBoolean, 'counts as "true". Write "true" or "false"', true);
    return { frozen: Boolean(stated || (label && parseBoolean(label) !== false)) };
  },
  reasons: { Frozen: { words: "… changed, but § is frozen" } },
  check(situation) {
    if (situation.pacing.frozen) return { reason: "Frozen", on: "the workload" };
    return ask(situation, { evidence: "namespace" })?.frozen
      ? { reason: "Frozen", on: "its namespace" }
      : undefined;
  },
};
