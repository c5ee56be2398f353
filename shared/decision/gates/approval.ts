import * as z from "zod";
import { contentOf } from "../situation.ts";
import type { Gate } from "./gate.ts";

const APPROVAL = "reroll.dev/approval";

const settings = { approval: z.boolean() };
const isManual = (word: string): boolean | undefined =>
  ["manual", "auto"].includes(word) ? word === "manual" : undefined;

export const approval: Gate<typeof settings, "AwaitingApproval"> = {
  settings,
  read: (annotations) => ({
    approval: annotations.value(APPROVAL, isManual, "counts as manual. Write manual or auto", true) ?? false,
  }),
  reasons: { AwaitingApproval: { words: "… changed, and awaits reroll approve", perContent: true } },
  check: ({ pacing, state }, owed) =>
    pacing.approval && state.approved !== contentOf(owed) ? { reason: "AwaitingApproval" } : undefined,
};
