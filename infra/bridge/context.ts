import type { Context } from "../../shared/reconcile/context.ts";
import type { ConsumerIndex } from "./consumer-index.ts";
import type { EventQueue } from "./queue.ts";
import type { Reminders } from "./reminders.ts";

export interface WatchOptions {
  watchTimeout: number;
  /** Send changes that no index label asks for. A dry run writes no labels. */
  forwardAll?: boolean;
}

/** What all of a bridge's watches share. */
export interface BridgeContext extends Pick<Context, "api" | "log" | "metrics" | "kinds"> {
  options: Context["options"] & WatchOptions;
  queue: EventQueue;
  index: ConsumerIndex;
  reminders: Reminders;
  /** Whether each namespace opts in, as far as the watches tell. */
  optedIn: Map<string, boolean>;
  signal: AbortSignal;
}
