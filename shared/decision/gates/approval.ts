import * as z from "zod";
import { ask } from "../questions.ts";
import { contentOf } from "../situation.ts";
import type { Gate } from "./gate.ts";

/** An annotation or a label, on a workload or its namespace. */
const APPROVAL = "reroll.dev/approval";

const settings = {
  approval: z.boolean(),
  /** The workload says `auto`, whatever its namespace says. */
  approvalWaived: z.boolean().optional(),
};
const isManual = (word: string): boolean | undefined =>
  ["manual", "auto"].includes(word) ? word === "manual" : undefined;

export const approval: Gate<typeof settings, "AwaitingApproval"> = {
  settings,
  read(annotations) {
    const stated = annotations.values(APPROVAL, isManual, "counts as manual. Write manual or auto", true);
    const manual = stated.includes(true);
    return { approval: manual, ...(stated.length > 0 && !manual && { approvalWaived: true }) };
  },
  reasons: { AwaitingApproval: { words: "… changed, and awaits reroll approve", perContent: true } },
  check(situation, owed) {
    const { pacing, state } = situation;
    const needed =
      pacing.approval || (!pacing.approvalWaived && ask(situation, { evidence: "namespace" })?.approval);
    return needed && state.approved !== contentOf(owed) ? { reason: "AwaitingApproval" } : undefined;
  },
};
