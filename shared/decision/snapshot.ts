import * as z from "zod";
import { type AllEvidence, factsSchema } from "./facts.ts";
import { GATE_SETTINGS } from "./gates/index.ts";
import { STRATEGIES } from "./strategies/index.ts";

const pacingSchema = factsSchema.shape.pacing.extend({
  ...GATE_SETTINGS,
  strategy: z.enum(STRATEGIES.map(({ name }) => name)),
});

/** The facts with every gate's settings, as `decide` takes them and the journal has them. */
export const snapshotSchema = factsSchema.extend({
  /** Without it, nothing but settling keeps a roll waiting. */
  pacing: pacingSchema.optional(),
});

export type Snapshot = z.infer<typeof snapshotSchema>;
/** The workload's settings, completed from its spec and the installation. */
export type Pacing = z.infer<typeof pacingSchema>;
export type Evidence = Pick<AllEvidence, "pods" | "lastRollAt" | "relabels" | "admissionAltersTemplate">;
export type PacingEvidence = Pick<AllEvidence, "namespace" | "queues" | "upstreams" | "fullPool">;
