import type { Gate } from "./gate.ts";

/** A CronJob's own spec says that it may start no Job now. */
export const cronJob: Gate<Record<never, never>, "Suspended" | "JobRunning"> = {
  settings: {},
  read: () => ({}),
  reasons: {
    Suspended: { words: "… changed, but the CronJob is suspended" },
    JobRunning: { words: "… changed, but a Job is running, and the CronJob forbids a second" },
  },
  check: ({ workload: { blocker } }) =>
    blocker === "Suspended" || blocker === "JobRunning" ? { reason: blocker } : undefined,
};
