import * as z from "zod";
import { time } from "./time.ts";

/** The `digest` of a span in which the content changed at an unknown moment. */
export const MIXED = "mixed";

/** A stretch of time in which a dependency had one content. It begins where the one before ends. */
const spanSchema = z.object({
  until: time,
  digest: z.string(),
  /** Nobody saw it meanwhile, so it may also have had another. */
  unseen: z.boolean().optional(),
  /** The source's versions at both ends, or at its start alone. If one write led from the first to the second, it had no other. */
  step: z.string().optional(),
  /** The source's version. Dates do not tell whether a pod of this span came before the write that made it. */
  undated: z.string().optional(),
  /** reroll was following the source by then and has missed that write, or has found a pod from before it. */
  missed: z.boolean().optional(),
  /** Nothing speaks for another content, whenever a pod started. It is only not proven. */
  unlikely: z.boolean().optional(),
  /** It began with the write of this resource version, or later. */
  after: z.number().optional(),
  /** The source was missing, and no container can start without it. */
  absent: z.boolean().optional(),
  /** Of the pods for which the times leave it open, these may have read it then. The others had yet to read it. */
  suspects: z.array(z.string()).optional(),
});

/** The contents that a dependency has had, as far back as a pod may still have one. */
export const timelineSchema = z.object({
  /** Oldest first. From the end of the last, it has had `digest`. */
  past: z.array(spanSchema),
  digest: z.string(),
  /** By when it last changed. */
  since: time,
  /** The source's version by which it last changed. */
  origin: z.string().optional(),
  /** When a reload of it last began. */
  reloadedAt: time.optional(),
  /** While an optional source is missing: each container that started earlier is accounted for. */
  checkedUntil: time.optional(),
  /** It is missing, and was immutable when it was last seen. */
  wasImmutable: z.boolean().optional(),
  /** When the source was last read, and how it was. `version` is empty if that is not known. */
  seenAt: time,
  version: z.string(),
  keyCount: z.number(),
  writtenAt: time,
  whole: z.string().optional(),
  absent: z.boolean().optional(),
  immutable: z.boolean().optional(),
});

export type Span = z.infer<typeof spanSchema>;
export type Timeline = z.infer<typeof timelineSchema>;

/** Up to when a dependency is known to have had this content, which it no longer has. */
export function lastedUntil({ past }: Timeline, content: string | undefined): number {
  return past.findLast(({ digest, unseen }) => digest === content && !unseen)?.until ?? 0;
}

/** The timeline of a baseline that was stored without one. */
export function onTrust(
  { digest, keyCount }: Pick<Timeline, "digest" | "keyCount">,
  past: Span[] = [],
): Timeline {
  return { past, digest, keyCount, since: 0, seenAt: 0, version: "", writtenAt: 0 };
}
