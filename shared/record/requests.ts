import * as z from "zod";
import { time } from "./time.ts";

const names = z.array(z.string());

/** A freeze, or with `frozen: false` its end. It stands until the next replaces it. `by` is the user's own word. */
export const freezeOrderSchema = z.object({
  frozen: z.boolean(),
  until: time.optional(),
  reason: z.string().optional(),
  by: z.string().optional(),
  at: time,
});

/** What people can ask for. */
export const requestsSchema = z.object({
  freeze: freezeOrderSchema.optional(),
  /** Let the waiting roll go ahead, if it is still for this `content`. `by` is the user's own word. */
  approval: z.object({ content: z.string(), by: z.string().optional(), at: time }).optional(),
  /** Forget that its roll for these sources has failed. */
  resume: z.object({ sources: names, at: time }).optional(),
  /** Forget that nodes may have old copies of these sources. */
  vouch: z.object({ sources: names, at: time }).optional(),
  /** Go back to the last good values of these sources. */
  undo: z.object({ sources: names, by: z.string().optional(), at: time }).optional(),
  /** Look at the workload now or, with `force`, roll it. */
  sync: z.object({ force: z.boolean(), at: time }).optional(),
});

export type Requests = z.infer<typeof requestsSchema>;
export type FreezeOrder = z.infer<typeof freezeOrderSchema>;
