import * as z from "zod";
import type { FreezeOrder } from "../record/requests.ts";
import type { AnnotationReader } from "./annotation-reader.ts";
import { parseBoolean } from "./annotations.ts";

// A freeze is written alike on a workload, a namespace and a source. The cluster's is on reroll's own namespace.

/** `frozen` and `until` each freeze by themselves, as an annotation or as a label. */
export type FreezeKeys = Record<"frozen" | "until" | "reason", string>;

const keysOf = (frozen: string): FreezeKeys => ({
  frozen,
  until: `${frozen}-until`,
  reason: `${frozen}-reason`,
});
export const OWN_FREEZE = keysOf("reroll.dev/frozen");
export const CLUSTER_FREEZE = keysOf("reroll.dev/cluster-frozen");

export const freezeSchema = z.object({
  frozen: z.boolean(),
  frozenUntil: z.number().min(0).max(8.64e15).optional(),
  frozenReason: z.string().optional(),
});
export type Freeze = z.infer<typeof freezeSchema>;

export const LONGEST_REASON = 200;
const rfc3339 = z.iso.datetime({ offset: true });

/** Reads RFC 3339, or `20261231T180000Z`, since a label can have no colon. */
export function parseTime(text: string): number | undefined {
  const full = text.toUpperCase().replace(/^(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\dZ)$/, "$1-$2-$3:$4:$5");
  return rfc3339.safeParse(full).success ? Math.max(0, Date.parse(full)) : undefined;
}

/** Whatever is mistyped freezes with no end. */
export function readFreeze(reader: AnnotationReader, keys = OWN_FREEZE): Freeze {
  const stated = reader.values(keys.frozen, parseBoolean, 'counts as "true". Write "true" or "false"', true);
  const ends = reader.values(
    keys.until,
    parseTime,
    "counts as a freeze with no end. Write a time such as 2030-01-02T08:00:00Z, or in a label 20300102T080000Z",
    Number.POSITIVE_INFINITY,
  );
  const end = Math.max(0, ...ends);
  const frozen = stated.includes(true) || !Number.isFinite(end);
  const reason = reader.text(keys.reason)?.slice(0, LONGEST_REASON);
  return {
    frozen,
    ...(!frozen && end > 0 && { frozenUntil: end }),
    ...((frozen || end > 0) && reason && { frozenReason: reason }),
  };
}

/** When a freeze ends: never, or at 0 if there is none. */
export function thawsAt(freeze: Freeze | undefined): number {
  return freeze?.frozen ? Number.POSITIVE_INFINITY : (freeze?.frozenUntil ?? 0);
}

/** Of two freezes, the one that ends last. */
export function longer(one: Freeze, other: Freeze): Freeze {
  return thawsAt(other) > thawsAt(one) ? other : one;
}

/** What `reroll freeze` has written into a record. */
export function freezeOf(order: FreezeOrder | undefined): Freeze {
  if (!order?.frozen) return { frozen: false };
  return {
    frozen: !order.until,
    ...(order.until && { frozenUntil: order.until }),
    ...(order.reason && { frozenReason: order.reason.slice(0, LONGEST_REASON) }),
  };
}
