import type * as z from "zod";
import type { AnnotationReader } from "../../policy/annotation-reader.ts";
import type { Turn } from "../../record/state.ts";
import type { Facts } from "../facts.ts";
import type { DependencyFacts } from "../inputs.ts";

export type SettingsOf<Shape extends z.ZodRawShape> = keyof Shape extends never
  ? object
  : z.infer<z.ZodObject<Shape>>;

/** What the installation's flags and Reloader's annotations say to the gates. */
export interface GateDefaults {
  /** How many rolls may be in flight at once. Unless it is above 0, there is no cap. */
  maxInFlight?: number | undefined;
  maxInFlightPerNamespace?: number | undefined;
  /** On unless `false`. */
  circuitBreaker?: boolean | undefined;
  /** Milliseconds from the first change to the roll. */
  delay?: number | undefined;
}

export interface GateWording {
  /** `…` stands for the sources, and `§` for what it waits on. */
  words: string;
  /** Its Event is a Warning. */
  warning?: true;
  /** New content is reported again. */
  perContent?: true;
  /** New content is not even noted, so that a flapping source causes no writes. */
  quiet?: true;
  /** No event need tell when it opens, so it is looked at again, less and less often. */
  polled?: true;
}

/** Why a roll may not happen now. */
export interface Closed<Reason extends string> {
  reason: Reason;
  /** When time will open the gate. */
  until?: number;
  /** What it waits for, in words. */
  on?: string;
  /** Stands for what it waits for. When that changes, the wait is reported again. */
  other?: string | undefined;
  cluster?: string | undefined;
  /** For a roll that waits for its turn. */
  turn?: Turn;
  /** When it is worth a look. */
  due?: number | undefined;
}

/** A reason for a roll to wait. A new one is a file like the others, and a line in index.ts. */
export interface Gate<Shape extends z.ZodRawShape, Reason extends string> {
  /** Its fields in a snapshot's `pacing`. A new one must be optional, or older journals cannot be read. */
  settings: Shape;
  /** Where a setting that guards against a roll is mistyped, it errs towards not rolling. */
  read(annotations: AnnotationReader, defaults: GateDefaults): SettingsOf<Shape>;
  reasons: Record<Reason, GateWording>;
  check(facts: Facts<SettingsOf<Shape>>, owed: DependencyFacts[]): Closed<Reason> | undefined;
}
